#include "engine/cluster/fabric/trunks.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"

namespace orrery::cluster {

std::vector<NodeId> FirstTwins(const Fabric& fabric, Spreading spreading) {
  std::vector<NodeId> first(fabric.node_count());
  std::iota(first.begin(), first.end(), 0);
  std::vector<bool> placed = fabric.is_switch;
  placed.flip();
  std::vector<std::vector<NodeId>> below(fabric.node_count());
  // Three tiers are the most that anyone builds, and a torus has no twins at any depth.
  constexpr int kMostTiers = 5;
  for (int tier = 1; tier <= (spreading.upper_tiers ? kMostTiers : 1); ++tier) {
    std::vector<NodeId> switches;
    for (const Cable& cable : fabric.cables) {
      if (placed[cable.a] == placed[cable.b]) continue;
      const auto [lower, upper] = placed[cable.a] ? std::pair(cable.a, cable.b) : std::pair(cable.b, cable.a);
      if (below[upper].empty()) switches.push_back(upper);
      below[upper].push_back(first[lower]);
    }
    std::ranges::sort(switches);
    absl::flat_hash_map<std::vector<NodeId>, NodeId> first_above;
    for (const NodeId node : switches) {
      placed[node] = true;
      if (tier == 1 && !spreading.first_tier) continue;
      std::vector<NodeId>& nodes = below[node];
      std::ranges::sort(nodes);
      nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
      first[node] = first_above.try_emplace(std::move(nodes), node).first->second;
    }
  }
  return first;
}

std::vector<Cable> Trunks(const Fabric& fabric, const std::vector<NodeId>& first_twins) {
  std::vector<bool> has_twin(fabric.node_count());
  for (NodeId node = 0; node < fabric.node_count(); ++node) {
    if (first_twins[node] != node) has_twin[node] = has_twin[first_twins[node]] = true;
  }
  std::vector<Cable> trunks;
  trunks.reserve(fabric.cables.size());
  absl::flat_hash_map<std::pair<NodeId, NodeId>, size_t> trunk_between;
  for (Cable cable : fabric.cables) {
    cable.a = first_twins[cable.a];
    cable.b = first_twins[cable.b];
    if (cable.a == cable.b) continue;
    size_t index = trunks.size();
    if (has_twin[cable.a] || has_twin[cable.b]) {
      index = trunk_between.try_emplace(std::minmax(cable.a, cable.b), index).first->second;
    }
    if (index == trunks.size()) {
      trunks.push_back(cable);
      continue;
    }
    Cable& trunk = trunks[index];
    trunk.bits_per_second += cable.bits_per_second;
    trunk.delay_ns = std::max(trunk.delay_ns, cable.delay_ns);
    trunk.error_rate = std::max(trunk.error_rate, cable.error_rate);
  }
  return trunks;
}

}  // namespace orrery::cluster
