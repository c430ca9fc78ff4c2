// All communication of a simulation. On the packet network, parts of the fabric that share nothing run apart. Each then
// has its own quiet moments, so its bursts recur whatever the others are doing. Not thread-safe.
#pragma once

#include <algorithm>
#include <deque>
#include <span>
#include <vector>

#include "engine/cluster/traffic/partition.h"
#include "engine/cluster/traffic/traffic.h"

namespace orrery::cluster {

// The methods are those of Traffic. Tickets are unique across parts.
class FabricTraffic {
 public:
  FabricTraffic(const Scenario& scenario, Router& router, EventBudget& budget, int threads);

  const Partition& partition() const { return partition_; }
  Ticket next_ticket(uint32_t part) const { return parts_[part].next_ticket(); }

  void Start(uint32_t part, Nanos now, const Request& request) {
    parts_[part].Start(now, request);
    next_times_[part] = parts_[part].NextTime();
  }

  Nanos NextTime() const { return std::ranges::min(next_times_); }

  // Advances one part; others may be due at the same time.
  std::span<const Completion> Advance(Nanos now) {
    const auto part = std::ranges::find(next_times_, now) - next_times_.begin();
    const std::span<const Completion> completions = parts_[part].Advance(now);
    next_times_[part] = parts_[part].NextTime();
    return completions;
  }

  Nanos last_event_time() const;
  double PartialWork() const;
  uint64_t messages_sent() const;
  const FinishedBursts& finished() const { return finished_; }

 private:
  ThreadPool threads_;
  Partition partition_;
  FinishedBursts finished_;
  std::deque<Traffic> parts_;
  std::vector<Nanos> next_times_;
};

}  // namespace orrery::cluster
