#include "engine/cluster/traffic/partition.h"

#include <algorithm>
#include <set>

#include "engine/core/union_find.h"

namespace orrery::cluster {
namespace {

// Ranks times cables: there is one search of the fabric for each rank.
constexpr uint64_t kLargestSearch = 50'000'000;
constexpr uint32_t kNobody = UINT32_MAX;

// Ranks that send to each other: a group, or a pair.
using Clique = std::vector<Rank>;

// Unites the cliques whose shortest routes share a switch or a cable between hosts.
class RouteOverlap {
 public:
  RouteOverlap(const Fabric& fabric, size_t cliques)
      : fabric_(fabric),
        neighbours_(fabric.node_count()),
        leaders_(cliques),
        users_(fabric.node_count() + fabric.cables.size(), kNobody),
        visits_(fabric.node_count()) {
    for (uint32_t id = 0; id < fabric.cables.size(); ++id) {
      const Cable& cable = fabric.cables[id];
      neighbours_[cable.a].push_back({cable.b, id});
      neighbours_[cable.b].push_back({cable.a, id});
    }
  }

  void SetDestination(Rank destination) {
    distances_.assign(fabric_.node_count(), kNobody);
    distances_[destination] = 0;
    std::vector<NodeId> reached = {destination};
    for (size_t next = 0; next < reached.size(); ++next) {
      for (const auto [node, cable] : neighbours_[reached[next]]) {
        if (distances_[node] != kNobody) continue;
        distances_[node] = distances_[reached[next]] + 1;
        if (fabric_.is_switch[node]) reached.push_back(node);
      }
    }
  }

  // Follows every shortest route from `sources` to the destination.
  void Trace(uint32_t clique, std::vector<NodeId> sources) {
    ++visit_;
    while (!sources.empty()) {
      const NodeId at = sources.back();
      sources.pop_back();
      if (distances_[at] == 0 || distances_[at] == kNobody) continue;
      for (const auto [node, cable] : neighbours_[at]) {
        if (distances_[node] + 1 != distances_[at]) continue;
        if (!fabric_.is_switch[node]) {
          if (distances_[node] == 0) Use(clique, fabric_.node_count() + cable);
        } else if (std::exchange(visits_[node], visit_) != visit_) {
          Use(clique, node);
          sources.push_back(node);
        }
      }
    }
  }

  // `place` is a node, or the count of nodes plus a cable.
  void Use(uint32_t clique, size_t place) {
    const uint32_t earlier = std::exchange(users_[place], clique);
    if (earlier != kNobody) leaders_.Unite(earlier, clique);
  }

  uint32_t LeaderOf(uint32_t clique) { return leaders_.Find(clique); }

 private:
  struct Neighbour {
    NodeId node;
    uint32_t cable;
  };

  const Fabric& fabric_;
  std::vector<std::vector<Neighbour>> neighbours_;
  UnionFind leaders_;
  std::vector<uint32_t> users_;
  std::vector<uint32_t> distances_;
  std::vector<uint64_t> visits_;
  uint64_t visit_ = 0;
};

// For each clique, a number that it shares with all that it can meet.
std::vector<uint32_t> LeadersOf(const Scenario& scenario, const std::vector<Clique>& cliques) {
  std::vector<std::vector<uint32_t>> cliques_of_rank(scenario.workload.world());
  for (uint32_t clique = 0; clique < cliques.size(); ++clique) {
    for (const Rank rank : cliques[clique]) cliques_of_rank[rank].push_back(clique);
  }
  RouteOverlap overlap(*scenario.fabric, cliques.size());
  for (Rank rank = 0; rank < cliques_of_rank.size(); ++rank) {
    overlap.SetDestination(rank);
    for (const uint32_t clique : cliques_of_rank[rank]) {
      overlap.Trace(clique, cliques[clique]);
      // A rank's collectives then also wait for each other's chunks.
      if (scenario.system.active_chunks != kAllChunks) overlap.Use(clique, rank);
    }
  }
  std::vector<uint32_t> leaders(cliques.size());
  for (uint32_t clique = 0; clique < cliques.size(); ++clique) leaders[clique] = overlap.LeaderOf(clique);
  return leaders;
}

}  // namespace

Partition::Partition(const Scenario& scenario, uint32_t most) {
  const Workload& workload = scenario.workload;
  if (most < 2 || workload.world() * uint64_t{scenario.fabric->cables.size()} > kLargestSearch) return;
  std::vector<std::set<std::pair<bool, uint32_t>>> roles_by_graph;  // whether it is a group's, and the role
  for (const Graph& graph : workload.graphs) {
    auto& roles = roles_by_graph.emplace_back();
    for (const Op& op : graph.ops()) {
      const bool of_group = op.kind == OpKind::kCollective;
      if (of_group || op.kind == OpKind::kSend || op.kind == OpKind::kReceive) roles.emplace(of_group, op.role);
    }
  }
  std::vector<Clique> cliques;
  for (Rank rank = 0; rank < workload.world(); ++rank) {
    const RankBinding& binding = workload.ranks[rank];
    for (const auto& [of_group, role] : roles_by_graph[binding.graph]) {
      if (of_group && by_group_.try_emplace(binding.groups[role], cliques.size()).second) {
        cliques.push_back(workload.groups[binding.groups[role]].members);
      } else if (!of_group && by_pair_.try_emplace(std::minmax({rank, binding.peers[role]}), cliques.size()).second) {
        cliques.push_back({rank, binding.peers[role]});
      }
    }
  }
  if (cliques.size() < 2) return;

  // The part with the most cliques is the least often quiet, so no other is merged with it.
  const std::vector<uint32_t> leaders = LeadersOf(scenario, cliques);
  std::vector<uint32_t> followers(cliques.size());
  for (const uint32_t leader : leaders) ++followers[leader];
  const auto largest = static_cast<uint32_t>(std::ranges::max_element(followers) - followers.begin());
  std::vector<uint32_t> part_of_leader(cliques.size());
  uint32_t others = 0;
  for (uint32_t leader = 0; leader < cliques.size(); ++leader) {
    if (followers[leader] > 0 && leader != largest) part_of_leader[leader] = 1 + others++ % (most - 1);
  }
  size_ = std::min(most, 1 + others);
  for (auto& [group, clique] : by_group_) clique = part_of_leader[leaders[clique]];
  for (auto& [pair, clique] : by_pair_) clique = part_of_leader[leaders[clique]];
}

}  // namespace orrery::cluster
