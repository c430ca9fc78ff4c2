#include "engine/cluster/workload/workload.h"

#include <numeric>

namespace orrery::cluster {

Group WorldGroup(uint32_t world) {
  Group group{"world", std::vector<Rank>(world)};
  std::iota(group.members.begin(), group.members.end(), 0);
  return group;
}

absl::StatusOr<Workload> SingleCollective(CollectiveKind kind, Bytes size, uint32_t world, Warnings& warnings) {
  const std::string name(NameOf(kind));
  Op op{.kind = OpKind::kCollective, .collective = kind, .stream = kCommStream};
  if (kind == CollectiveKind::kBarrier) {
    if (size > 0) warnings.Add("`size_bytes` has no effect on a barrier");
  } else if (size == 0) {
    return BadInput(name, " needs a `size_bytes` above 0");
  } else if (!Gathers(kind)) {
    op.bytes = size;
  } else if (size < world) {
    return BadInput("`size_bytes` is the whole output of ", name, ", so ", world, " ranks need at least ", world,
                    " bytes");
  } else {
    op.bytes = size / world;
    if (size % world != 0)
      warnings.Add("the size is rounded down to ", op.bytes * world, " bytes, an equal share each");
  }

  Workload workload;
  ASSIGN_OR_RETURN(Graph graph, Graph::Create(name, {op}, {name}, {}));
  workload.graphs.push_back(std::move(graph));
  workload.groups.push_back(WorldGroup(world));
  workload.ranks.assign(world, {.groups = {kWorldGroup}});
  return workload;
}

}  // namespace orrery::cluster
