// How long operations take that need no network.
#pragma once

#include <vector>

#include "engine/cluster/config/scenario.h"

namespace orrery::cluster {

// The rate in FLOP/s at which the roofline model runs an operation; 0 if it keeps its recorded time.
double RooflineRate(const System& system, const Op& op);

// Not thread-safe.
class OpTiming {
 public:
  explicit OpTiming(const Scenario& scenario);

  // False for the operations that go to the network.
  bool IsLocal(const Op& op) const {
    if (op.kind == OpKind::kSend || op.kind == OpKind::kReceive) return scenario_.system.replay_only;
    if (op.kind != OpKind::kCollective) return true;
    return scenario_.system.replay_only || (replays_broadcasts_ && op.collective == CollectiveKind::kBroadcast);
  }

  // When a local operation that starts `now` ends. A memory access books its server, so call it once, in time order.
  Nanos End(Rank rank, const Op& op, Nanos now);

 private:
  Nanos DeviceTime(const Op& op) const;
  Nanos EndOfAccess(Rank rank, const Op& op, Nanos now);

  const Scenario& scenario_;
  bool replays_broadcasts_ = false;
  std::vector<Nanos> server_free_at_;
};

}  // namespace orrery::cluster
