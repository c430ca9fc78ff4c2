#include "engine/cluster/routing/router.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace orrery::cluster {

absl::Status Router::SlowDown(NodeId a, NodeId b, double factor) {
  for (const auto& [from, to] : {std::pair(a, b), std::pair(b, a)}) {
    const std::vector<LinkId> leaving = LinksFrom(from);
    const auto found = std::ranges::find(leaving, to, [&](LinkId link) { return links_[link].to; });
    if (found != leaving.end()) {
      links_[*found].bytes_per_ns /= factor;
      links_[*found].slowdown *= factor;
      continue;
    }
    if (leaving.empty()) return BadInput("slow link ", a, "-", b, ": the network has no node ", from);
    constexpr size_t kMostShown = 16;
    std::vector<NodeId> neighbours;
    neighbours.reserve(leaving.size());
    for (const LinkId link : leaving) neighbours.push_back(links_[link].to);
    std::ranges::sort(neighbours);
    neighbours.resize(std::min(neighbours.size(), kMostShown));
    return BadInput("slow link ", a, "-", b, ": the network has no such link; node ", from, " is wired to ",
                    absl::StrJoin(neighbours, ", "), leaving.size() > kMostShown ? " and others" : "");
  }
  return absl::OkStatus();
}

}  // namespace orrery::cluster
