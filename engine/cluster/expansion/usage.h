// What one rank sends to one of its groups in a step, and when. It shows the group's role where no description does,
// and whether its gathers carry weights or activations. docs/expansion.md gives the rules.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "engine/cluster/expansion/role.h"
#include "engine/cluster/workload/graph.h"

namespace orrery::cluster {

// Losses, norms, counts and flags are no larger.
inline constexpr Bytes kLargestScalars = kKiB;

struct GroupUsage {
  // Of a collective on this group.
  Subject SubjectOf(const Op& op, size_t members) const;

  bool used = false;
  GroupRole role = GroupRole::kOther;
  std::string_view evidence = "it carries little";
  bool carries_tensors = false;
  bool reduces = false;  // more than scalars
  // Each member updates a share of the weights, and gets the rest from the others.
  bool shards = false;
  std::set<Bytes> activation_sizes;  // where it also gathers activations; as nccl-tests counts them
};

// By role of the graph; `sizes` are those of the groups in these roles.
std::vector<GroupUsage> FindUsage(const Graph& graph, const std::vector<size_t>& sizes);

}  // namespace orrery::cluster
