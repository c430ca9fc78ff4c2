// Opens a queue pair for each message, and frees it once nothing in the network refers to it. Not thread-safe.
#pragma once

#include "engine/cluster/network/packet/path_finder.h"
#include "engine/cluster/network/packet/wiring.h"
#include "engine/core/slot_pool.h"

namespace orrery::cluster::packet {

class QueuePairs {
 public:
  QueuePairs(const Scenario& scenario, PathFinder& paths, Wiring& wiring)
      : transport_(scenario.transport), seed_(scenario.seed), paths_(paths), wiring_(wiring) {}

  // Invalidates references to queue pairs, but not to their hops.
  absl::StatusOr<uint32_t> Open(const Message& message, Nanos now, double pace_ns);

  QueuePair& operator[](uint32_t id) { return pairs_[id]; }

  // Nothing in the network may refer to it.
  void Close(uint32_t id);

  void Restart() { opened_ = 0; }

  void set_failure_time(Picos time) { failure_time_ = time; }

  // Gives a queue pair new routes if a link has gone down since it got its own.
  absl::Status Reroute(uint32_t id, Picos now);

 private:
  absl::Status Route(uint32_t id, Picos now);
  void StartController(QueuePair& pair);

  const Transport& transport_;
  uint64_t seed_;
  PathFinder& paths_;
  Wiring& wiring_;
  SlotPool<QueuePair> pairs_;
  uint64_t opened_ = 0;
  Picos failure_time_ = kForever;
};

}  // namespace orrery::cluster::packet
