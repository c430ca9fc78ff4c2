#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "engine/cluster/config/scenario.h"

namespace orrery::cluster {

class ChunkedRun;

// Each rank's queues, one or more for each dimension, which limit how many phases it runs there at once.
class ChunkQueues {
 public:
  struct Waiter {
    int64_t priority;
    ChunkedRun* run;
    uint32_t chunk;
  };

  struct Queue {
    uint32_t running = 0;
    std::vector<Waiter> waiting;  // highest priority first, then in order of arrival

    void Join(const Waiter& waiter) {
      waiting.insert(std::ranges::upper_bound(waiting, waiter.priority, std::greater(), &Waiter::priority), waiter);
    }
  };

  explicit ChunkQueues(const Scenario& scenario)
      : queues_per_rank_(scenario.logical_dimensions.size() * scenario.system.queues_per_dimension),
        slots_((uint64_t{scenario.system.active_chunks} - 1) / scenario.system.queues_per_dimension + 1),
        queues_(scenario.system.active_chunks == kAllChunks ? 0 : scenario.workload.world() * queues_per_rank_) {}

  // If false, nothing ever waits, and At() must not be called.
  bool limited() const { return !queues_.empty(); }

  Queue& At(Rank rank, uint32_t queue) { return queues_[rank * queues_per_rank_ + queue]; }

  // Gives a free slot to the first waiter, if there are both.
  std::optional<Waiter> Admit(Queue& queue) const {
    if (queue.running >= slots_ || queue.waiting.empty()) return std::nullopt;
    ++queue.running;
    const Waiter first = queue.waiting.front();
    queue.waiting.erase(queue.waiting.begin());
    return first;
  }

 private:
  size_t queues_per_rank_;
  uint64_t slots_;
  std::vector<Queue> queues_;
};

}  // namespace orrery::cluster
