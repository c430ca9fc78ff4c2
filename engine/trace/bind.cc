#include "engine/trace/bind.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace orrery::trace {
namespace {

using cluster::GroupId;
using cluster::OpKind;

// Covers the world with shifted copies of a group, and returns each rank's.
absl::StatusOr<std::vector<GroupId>> Tile(const TracedGroup& traced, uint32_t world, cluster::Workload& workload) {
  std::vector<GroupId> group_of(world, cluster::kWorldGroup);
  for (Rank first = 0; first < world; ++first) {
    if (group_of[first] != cluster::kWorldGroup) continue;
    cluster::Group& copy = workload.groups.emplace_back(traced);
    if (first != traced.members[0]) absl::StrAppend(&copy.name, " of rank ", first);
    for (Rank& member : copy.members) {
      member = member - traced.members[0] + first;
      if (member >= world || group_of[member] != cluster::kWorldGroup) {
        return BadInput("the ranks of group ", Quoted(traced.name), " follow no pattern, so the groups of the ranks ",
                        "that were not recorded are unknown; pass the traces of all ", world, " ranks");
      }
      group_of[member] = workload.groups.size() - 1;
    }
  }
  return group_of;
}

// `roles` gets the traced group of each role.
absl::StatusOr<cluster::Graph> BindGraph(const Replay& replay, const RankGraph& graph, std::vector<uint32_t>& roles) {
  std::vector<Op> ops = graph.ops;
  for (Op& op : ops) {
    if (op.kind != OpKind::kCollective) continue;
    const Exchange& exchange = replay.exchanges[op.role];
    const Bytes members = std::ssize(replay.groups[exchange.group].members);
    op.bytes = exchange.size.value_or(0) / (Gathers(exchange.kind) ? members : 1);
    op.duration = std::min(exchange.transfer, cluster::kLongestOp);
    op.role = std::ranges::find(roles, exchange.group) - roles.begin();
    if (op.role == roles.size()) roles.push_back(exchange.group);
  }
  return cluster::Graph::Create(graph.file, std::move(ops), graph.names, graph.dependencies);
}

}  // namespace

absl::StatusOr<cluster::Workload> Bind(const Replay& replay) {
  cluster::Workload workload{.groups = {cluster::WorldGroup(replay.world)}};
  std::vector<std::vector<GroupId>> tiles;
  for (const TracedGroup& group : replay.groups) {
    if (replay.complete()) {
      workload.groups.push_back(group);
    } else {
      ASSIGN_OR_RETURN(tiles.emplace_back(), Tile(group, replay.world, workload));
    }
  }
  std::vector<std::vector<uint32_t>> roles;
  std::map<Rank, uint32_t> graph_of;
  for (const RankGraph& graph : replay.ranks) {
    graph_of[graph.rank] = workload.graphs.size();
    ASSIGN_OR_RETURN(cluster::Graph bound, BindGraph(replay, graph, roles.emplace_back()));
    workload.graphs.push_back(std::move(bound));
  }
  for (Rank rank = 0; rank < replay.world; ++rank) {
    const auto own = graph_of.find(rank);
    cluster::RankBinding& binding = workload.ranks.emplace_back();
    binding.graph = own != graph_of.end() ? own->second : rank % replay.ranks.size();
    for (const uint32_t group : roles[binding.graph])
      binding.groups.push_back(replay.complete() ? group + 1 : tiles[group][rank]);
  }
  return workload;
}

}  // namespace orrery::trace
