#pragma once

#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/cluster/config/collective_model.h"
#include "engine/core/event_queue.h"

namespace orrery::cluster {

// Shares each rank's links among the exchanges that it has in progress, as the flow network would: every stream gets
// the same rate, unless its exchange needs less. Not thread-safe.
class Ports {
 public:
  explicit Ports(uint32_t world) : ports_(size_t{world} * kPortCount) {}

  // Starts one rank's part of the transfer `owner`. Returns how many times Advance() will report it.
  uint32_t Start(Nanos now, Rank rank, const Cost& cost, uint32_t owner);

  Nanos NextTime() const { return due_.NextTime(); }

  // `now` is NextTime(). Appends the owner of each part that ends.
  void Advance(Nanos now, std::vector<uint32_t>& ended);

 private:
  struct Use {
    double left_ns = 0;  // at full speed
    double demand = 0;   // the share of the port that full speed takes
    double speed = 1;
    float streams = 1;
    uint32_t owner = 0;
  };
  struct Port {
    absl::InlinedVector<Use, 1> uses;
    Nanos counted_at = 0;
    Nanos wakes_at = kNever;
  };

  static void Count(Port& port, Nanos now);
  void Share(uint32_t id, Nanos now);

  std::vector<Port> ports_;
  EventQueue<uint32_t> due_;
};

}  // namespace orrery::cluster
