// Finds the routes of a message, before or after a link has gone down, and what follows from their length.
// Not thread-safe.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/packet/queue_pair.h"
#include "engine/cluster/routing/ecmp_router.h"

namespace orrery::cluster::packet {

// Of a pair's first path, whichever one a message then takes.
struct PathSize {
  Picos round_trip = 0;     // its latency both ways, and one payload's time on each link
  double bytes_per_ps = 0;  // of the slowest link
  Bytes window = 0;         // their product
};

class PathFinder {
 public:
  PathFinder(const Scenario& scenario, Router& router);

  absl::StatusOr<PathSize> Measure(NodeId source, NodeId destination, bool after_failure);

  // The longest round trip and the largest window between ranks. Above 256 ranks it tries a sample of the sources.
  const PathSize& Largest();

  // Makes at most one route for each packet.
  absl::Status Find(const QueuePair& pair, uint32_t id, bool after_failure, Routes& routes);

 private:
  absl::Status Route(const FlowLabel& label, bool after_failure);

  const Scenario& scenario_;
  Router& router_;
  std::optional<EcmpRouter> router_after_failure_;
  std::optional<PathSize> largest_;
  std::vector<LinkId> path_;
};

}  // namespace orrery::cluster::packet
