#include "engine/cluster/expansion/layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "engine/core/union_find.h"

namespace orrery::cluster {
namespace {

uint32_t PeriodOf(const Workload& workload, const std::vector<GroupId>& groups) {
  std::vector<std::pair<Rank, Rank>> ends;
  ends.reserve(groups.size());
  for (const GroupId group : groups) {
    const auto [lowest, highest] = std::ranges::minmax(workload.groups[group].members);
    ends.emplace_back(lowest, highest);
  }
  for (uint32_t period = 1;; ++period) {
    const auto in_one_block = [&](const auto& pair) { return pair.first / period == pair.second / period; };
    if (workload.world() % period == 0 && std::ranges::all_of(ends, in_one_block)) return period;
  }
}

class LayoutFinder {
 public:
  explicit LayoutFinder(const Workload& workload)
      : workload_(workload), usage_of_(workload.groups.size()), pipelines_(workload.world()) {}

  RankLayout Find() && {
    ReadGraphs();
    AddPipelines();
    std::map<std::tuple<GroupRole, std::string, size_t, Rank>, size_t> known;
    for (GroupId id = 0; id < workload_.groups.size(); ++id) {
      const Group& group = workload_.groups[id];
      // A group of one exchanges nothing, but a lone rank's group of all ranks is meant to grow.
      if (usage_of_[id] == nullptr || group.is_pair || (group.members.size() == 1 && workload_.world() > 1)) continue;
      Family own = FamilyOf(group, *usage_of_[id]);
      const Rank stride = group.members[std::min<size_t>(1, group.members.size() - 1)] - group.members[0];
      const auto [entry, added] =
          known.try_emplace({own.role, own.described ? group.description : "", own.size, stride}, out_.families.size());
      Family& family = added ? out_.families.emplace_back(std::move(own)) : out_.families[entry->second];
      family.groups.push_back(id);
      family.carries_tensors |= usage_of_[id]->carries_tensors;
      family.reduces |= usage_of_[id]->reduces;
      family.shards |= usage_of_[id]->shards;
      ++family.count;
    }
    for (Family& family : out_.families) {
      if (family.period == 0) family.period = PeriodOf(workload_, family.groups);
      out_.has_experts |= family.role == GroupRole::kExpert;
    }
    std::ranges::stable_sort(out_.families, {}, [](const Family& one) { return std::pair(one.period, one.size); });
    return std::move(out_);
  }

 private:
  void ReadGraphs() {
    out_.usage.resize(workload_.graphs.size());
    std::vector<bool> seen(workload_.graphs.size());
    for (const RankBinding& binding : workload_.ranks) {
      std::vector<GroupUsage>& usage = out_.usage[binding.graph];
      if (!seen[binding.graph]) {
        seen[binding.graph] = true;
        const Graph& graph = workload_.graphs[binding.graph];
        std::vector<size_t> sizes;
        sizes.reserve(binding.groups.size());
        for (const GroupId group : binding.groups) sizes.push_back(workload_.groups[group].members.size());
        usage = FindUsage(graph, sizes);
        out_.has_experts |= std::ranges::count(graph.ops(), Subject::kTokens, &Op::subject) > 0;
      }
      for (size_t role = 0; role < usage.size(); ++role) {
        if (usage[role].used && usage_of_[binding.groups[role]] == nullptr)
          usage_of_[binding.groups[role]] = &usage[role];
      }
    }
  }

  // A pipeline is the ranks that sends join.
  void AddPipelines() {
    Family family{.role = GroupRole::kPipeline,
                  .name = "sends",
                  .evidence = "its ranks send to each other",
                  .period = workload_.world()};
    for (Rank rank = 0; rank < workload_.world(); ++rank) {
      for (const Rank peer : workload_.ranks[rank].peers) pipelines_.Unite(rank, peer);
    }
    for (const Group& group : workload_.groups) {
      if (!group.is_pair) continue;
      pipelines_.Unite(group.members[0], group.members[1]);
      if (RoleInWords(group.description) == GroupRole::kContext) family.role = GroupRole::kContext;
    }
    std::vector<uint32_t> sizes(workload_.world());
    for (Rank rank = 0; rank < workload_.world(); ++rank) ++sizes[pipelines_.Find(rank)];
    family.size = std::ranges::max(sizes);
    family.count = std::ranges::count_if(sizes, [](uint32_t size) { return size > 1; });
    if (family.count > 0) out_.families.push_back(std::move(family));
  }

  Family FamilyOf(const Group& group, const GroupUsage& usage) {
    const bool by_description = RoleInWords(group.description).has_value();
    const bool tells = by_description || group.name.empty() || group.description == "default_pg";
    Family family{.role = usage.role,
                  .name = tells ? group.description : group.name,
                  .evidence = std::string(usage.evidence),
                  .size = static_cast<uint32_t>(group.members.size())};
    const auto conclude = [&](GroupRole role, std::string_view evidence) {
      family.role = role;
      family.evidence = evidence;
    };
    const bool is_default = group.description == kAllRanks || group.description == "default_pg";
    const auto in_pipeline = [&](Rank rank) { return pipelines_.Find(rank) == pipelines_.Find(group.members[0]); };
    if (const std::optional<GroupRole> stated = RoleInWords(by_description ? group.description : group.name)) {
      conclude(*stated, by_description ? "its description" : "its name");
      family.described = true;
    } else if (group.description == kUnknownRanks) {
      conclude(GroupRole::kUndecided, "the job has several groups, and its collectives do not say which they use");
    } else if (group.description.empty() && group.name.empty()) {
      // In ASTRA-sim's files, such a collective spans however many ranks there are.
      family.name = kAllRanks;
      if (usage.role != GroupRole::kOther) conclude(GroupRole::kData, "its collectives name no group");
    } else if (usage.role != GroupRole::kTensor && family.size > 1 && std::ranges::all_of(group.members, in_pipeline)) {
      conclude(usage.reduces ? GroupRole::kEmbedding : GroupRole::kOther, "it joins stages of one pipeline");
    } else if (usage.role == GroupRole::kExpert && is_default) {
      conclude(GroupRole::kOther, "it carries all-to-alls of all ranks");
    }
    return family;
  }

  const Workload& workload_;
  std::vector<const GroupUsage*> usage_of_;  // by group, on its first member; null if nobody uses it
  UnionFind pipelines_;
  RankLayout out_;
};

}  // namespace

RankLayout FindLayout(const Workload& workload) { return LayoutFinder(workload).Find(); }

}  // namespace orrery::cluster
