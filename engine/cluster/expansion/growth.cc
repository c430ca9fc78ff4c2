#include "engine/cluster/expansion/growth.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::cluster {
namespace {

using Families = std::vector<const Family*>;

template <typename Wanted>
Families Select(const RankLayout& layout, Wanted wanted) {
  Families found;
  for (const Family& family : layout.families) {
    if (wanted(family)) found.push_back(&family);
  }
  return found;
}

std::string Listing(const Families& families) {
  return absl::StrJoin(families, ", ", [](std::string* out, const Family* family) {
    absl::StrAppend(out, Quoted(family->name), " (", Counted(family->size, "rank"), ", ", NameOf(family->role), ")");
  });
}

// Whether the first group of `outer` holds a whole group of `inner`.
bool Holds(const Workload& workload, const Family& outer, const Family& inner) {
  if (outer.groups.empty()) return false;
  const std::vector<Rank>& members = workload.groups[outer.groups[0]].members;
  const std::set<Rank> held(members.begin(), members.end());
  return std::ranges::any_of(inner.groups, [&](GroupId group) {
    return std::ranges::all_of(workload.groups[group].members, [&](Rank rank) { return held.contains(rank); });
  });
}

absl::StatusOr<Families> Named(const Workload& workload, const RankLayout& layout, std::string_view grow) {
  const auto is_named = [&](std::string_view name) { return FoldedName(name) == FoldedName(grow); };
  Families found = Select(layout, [&](const Family& family) {
    return std::ranges::any_of(family.groups, [&](GroupId id) {
      return is_named(family.name) || is_named(workload.groups[id].name) || is_named(workload.groups[id].description);
    });
  });
  if (found.empty())
    found = Select(layout, [&](const Family& one) { return !one.groups.empty() && is_named(NameOf(one.role)); });
  const std::string all = Listing(Select(layout, [](const Family& family) { return !family.groups.empty(); }));
  if (found.empty()) {
    return BadInput("`grow`: no collective runs on a group ", Quoted(grow), all.empty() ? "" : "; there are ", all);
  }
  for (const Family* family : found) {
    if (family->period != found[0]->period)
      return BadInput("`grow`: ", Quoted(grow), " can mean several groups; name one of ", Listing(found));
    if (family->role != GroupRole::kPipeline && family->role != GroupRole::kEmbedding) continue;
    if (family->described)
      return BadInput("`grow`: ", Quoted(grow), " joins pipeline stages, and a trace cannot be cut into more stages");
  }
  return found;
}

// Empty if the workload has no replicas.
absl::StatusOr<Families> Replicas(const Workload& workload, const RankLayout& layout) {
  constexpr std::string_view kRemedy = "; name the data-parallel group with `grow`";
  Families data = Select(layout, [](const Family& family) { return JoinsReplicas(family.role); });
  const Families undecided = Select(layout, [](const Family& one) { return one.role == GroupRole::kUndecided; });
  if (!undecided.empty() && std::ranges::none_of(data, &Family::described)) {
    return BadInput("the trace does not show whether group ", Quoted(undecided[0]->name),
                    " is data-parallel or tensor-parallel: ", undecided[0]->evidence, kRemedy);
  }
  if (data.empty()) {
    // Where nothing divides the model, all ranks are replicas, however little they exchange.
    const auto is_plain = [](const Family& family) { return family.role == GroupRole::kOther; };
    if (!std::ranges::all_of(layout.families, is_plain)) return data;
    return Select(layout, [&](const Family& family) { return family.size == workload.world(); });
  }
  const Family& outermost = *data.back();
  for (const Family* inner : data) {
    // Replicas of groups that shard are hybrid sharding. Any other two that cross are not both data-parallel.
    const bool crosses = inner->period < outermost.period && !Holds(workload, outermost, *inner);
    if (crosses && !inner->shards && !outermost.described)
      return BadInput("several groups seem to carry gradients: ", Listing({inner, &outermost}), kRemedy);
  }
  std::erase_if(data, [&](const Family* family) { return family->period < outermost.period; });
  return data;
}

Growth WithoutReplicas(const Workload& workload, const RankLayout& layout) {
  Growth growth = GrowthByCopies(workload, layout);
  const auto has = [&](GroupRole role) { return std::ranges::count(layout.families, role, &Family::role) > 0; };
  if (!layout.families.empty() || workload.world() == 1) growth.lacks = "has no data-parallel group";
  if (has(GroupRole::kPipeline) && !has(GroupRole::kContext)) growth.period = 1;
  for (size_t i = 0; i < layout.families.size(); ++i) {
    const Family& family = layout.families[i];
    if (family.role != GroupRole::kOther || family.carries_tensors) growth.grows[i] = false;
    if (family.role == GroupRole::kTensor || family.role == GroupRole::kExpert)
      growth.period = std::lcm(growth.period, family.period);
  }
  return growth;
}

// Experts' gradients are reduced on a smaller group than the others, unless each expert exists once.
bool ReplicatesExperts(const Families& data) {
  std::set<uint32_t> sizes;
  for (const Family* family : data) {
    if (family->role == GroupRole::kExpertData) return true;
    if (family->reduces) sizes.insert(family->size);
  }
  return sizes.size() > 1;
}

}  // namespace

Growth GrowthByCopies(const Workload& workload, const RankLayout& layout) {
  Growth growth{.period = workload.world()};
  for (const Family& family : layout.families)
    growth.grows.push_back(!family.groups.empty() && family.size == workload.world());
  return growth;
}

absl::StatusOr<Growth> ChooseGrowth(const Workload& workload, const RankLayout& layout, std::string_view grow) {
  ASSIGN_OR_RETURN(const Families chosen, grow.empty() ? Replicas(workload, layout) : Named(workload, layout, grow));
  if (chosen.empty()) return WithoutReplicas(workload, layout);
  Growth growth{.period = chosen[0]->period};
  const bool of_replicas = JoinsReplicas(chosen[0]->role);
  Families grown;
  for (const Family& family : layout.families) {
    const bool follows = JoinsReplicas(family.role) || family.role == GroupRole::kOther || !of_replicas;
    const bool grows = std::ranges::count(chosen, &family) > 0 ||
                       (of_replicas && JoinsReplicas(family.role) && family.period == growth.period) ||
                       (follows && Holds(workload, family, *chosen[0]));
    growth.grows.push_back(grows);
    if (grows) grown.push_back(&family);
    growth.shards |= grows && family.shards && (JoinsReplicas(family.role) || !family.described);
  }
  const auto grew = [&](GroupRole role) { return std::ranges::count(grown, role, &Family::role) > 0; };
  const Families data = Select(layout, [](const Family& family) { return JoinsReplicas(family.role); });
  if (of_replicas && layout.has_experts && !grew(GroupRole::kExpert) && !ReplicatesExperts(data)) {
    growth.lacks = "has each expert once (if its all-to-alls are not for experts, give `gradient_bytes` 0)";
  } else if (grew(GroupRole::kExpertData) && std::ranges::count(data, GroupRole::kData, &Family::role) == 0) {
    growth.lacks = "has a data-parallel group only for its experts";
  }
  return growth;
}

}  // namespace orrery::cluster
