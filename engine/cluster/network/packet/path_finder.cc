#include "engine/cluster/network/packet/path_finder.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"

namespace orrery::cluster::packet {

PathFinder::PathFinder(const Scenario& scenario, Router& router) : scenario_(scenario), router_(router) {
  if (const std::optional<LinkDown>& down = scenario.transport.faults.link_down) {
    router_after_failure_.emplace(*scenario.fabric, std::pair(down->a, down->b), scenario.seed);
  }
}

absl::Status PathFinder::Route(const FlowLabel& label, bool after_failure) {
  if (!after_failure) return router_.Route(label, path_);
  absl::Status routed = router_after_failure_->Route(label, path_);
  if (routed.ok()) return routed;
  const LinkDown& down = *scenario_.transport.faults.link_down;
  return At(absl::StrCat("after LINK_DOWN cuts link ", down.a, "-", down.b), routed);
}

absl::StatusOr<PathSize> PathFinder::Measure(NodeId source, NodeId destination, bool after_failure) {
  path_.clear();
  RETURN_IF_ERROR(Route({source, destination, kFirstPath}, after_failure));
  double round_trip_ns = 0;
  double bytes_per_ns = std::numeric_limits<double>::infinity();
  for (const LinkId id : path_) {
    const Link& link = router_.links()[id];
    const double payload_ns = static_cast<double>(scenario_.transport.payload) / link.bytes_per_ns;
    round_trip_ns += 2 * link.latency_ns;
    round_trip_ns += scenario_.conventions.whole_ns_packets && payload_ns >= 1 ? std::floor(payload_ns) : payload_ns;
    bytes_per_ns = std::min(bytes_per_ns, link.bytes_per_ns);
  }
  return PathSize{std::llround(std::clamp(round_trip_ns * kPicosPerNano, 1.0, 0x1p52)), bytes_per_ns / kPicosPerNano,
                  static_cast<Bytes>(std::clamp(round_trip_ns * bytes_per_ns, 1.0, 0x1p52))};
}

const PathSize& PathFinder::Largest() {
  if (largest_) return *largest_;
  constexpr uint64_t kMostPairs = 1 << 16;
  const uint64_t world = scenario_.workload.world();
  const uint64_t stride = (world * world + kMostPairs - 1) / kMostPairs;
  PathSize largest{1, 0, 1};
  // Searches start from the destination, so few of those and many sources is the cheap way round.
  for (uint64_t destination = 0; destination < world; destination += stride) {
    for (NodeId source = 0; source < world; ++source) {
      if (source == destination) continue;
      const PathSize size = Measure(source, static_cast<NodeId>(destination), false).value_or(PathSize{});
      largest.round_trip = std::max(largest.round_trip, size.round_trip);
      largest.window = std::max(largest.window, size.window);
    }
  }
  return largest_.emplace(largest);
}

absl::Status PathFinder::Find(const QueuePair& pair, uint32_t id, bool after_failure, Routes& routes) {
  constexpr uint32_t kMostSprayedRoutes = 256;
  const uint32_t most = scenario_.transport.switching.sprays ? std::min(pair.sender.packets, kMostSprayedRoutes) : 1;
  FlowLabel label{pair.message.source, pair.message.destination, pair.message.source_port, kDestinationPort};
  routes.hops.clear();
  routes.avoid_failure = after_failure;
  for (; label.turn < most; ++label.turn) {
    path_.clear();
    RETURN_IF_ERROR(Route(label, after_failure));
    RETURN_IF_ERROR(Route(label.Reversed(), after_failure));
    routes.hops_each = static_cast<uint32_t>(path_.size());
    const auto first = std::span(routes.hops).first(label.turn > 0 ? path_.size() : 0);
    if (std::ranges::equal(first, path_, {}, &Hop::link)) break;
    for (const LinkId link : path_) routes.hops.push_back({link, id});
  }
  return absl::OkStatus();
}

}  // namespace orrery::cluster::packet
