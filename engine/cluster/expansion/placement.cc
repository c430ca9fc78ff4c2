#include "engine/cluster/expansion/placement.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace orrery::cluster {
namespace {

constexpr size_t kMostRoles = 64'000'000;  // groups and peers, summed over all ranks

}  // namespace

absl::StatusOr<Placement> Placement::Create(uint32_t recorded, uint32_t period, uint32_t world) {
  const uint32_t blocks = recorded / period;
  if (world % blocks == 0) return Placement(recorded, period, world / blocks);
  return BadInput("`virtual_world` ", world, " does not divide among the workload's ", blocks,
                  " stages or blocks; give a multiple of its ", recorded, " ranks");
}

absl::Status Placement::Uneven(std::string_view cause) const {
  return BadInput("`virtual_world` ", world(), " would cut ", cause, " in two; give a multiple of the workload's ",
                  recorded_, " ranks");
}

Group Placement::Grown(const Group& group) const {
  Group grown{.name = group.name, .description = group.description};
  for (uint32_t copy = 0; copy < copies(); ++copy) {
    for (const Rank member : group.members) {
      if (Has(member, copy)) grown.members.push_back(CopyOf(member, copy));
    }
  }
  if (std::ranges::is_sorted(group.members)) std::ranges::sort(grown.members);
  return grown;
}

absl::StatusOr<Workload> Placement::Bind(const Workload& recorded, const std::vector<bool>& grows) const {
  size_t roles = 0;
  for (const RankBinding& rank : recorded.ranks) roles += rank.groups.size() + rank.peers.size();
  if (roles * copies() > kMostRoles)
    return OverLimit("the ranks of a workload may use at most ", kMostRoles, " groups and peers in all");

  Workload out{.graphs = recorded.graphs, .groups = {WorldGroup(world())}};
  std::vector<GroupId> first(recorded.groups.size(), kWorldGroup);  // a repeated group's copies follow it
  for (GroupId id = kWorldGroup + 1; id < recorded.groups.size(); ++id) {
    const Group& group = recorded.groups[id];
    first[id] = out.groups.size();
    if (grows[id]) out.groups.push_back(Grown(group));
    for (uint32_t copy = 0; !grows[id] && copy < copies(); ++copy) {
      const auto present = std::ranges::count_if(group.members, [&](Rank rank) { return Has(rank, copy); });
      if (present == 0) break;
      if (present < std::ssize(group.members)) return Uneven("group " + Quoted(group.name));
      Group& repeated = out.groups.emplace_back(group);
      for (Rank& member : repeated.members) member = CopyOf(member, copy);
      if (copy > 0) absl::StrAppend(&repeated.name, "+", copy * period_);
    }
  }
  out.ranks.reserve(world());
  for (Rank rank = 0; rank < world(); ++rank) {
    const uint32_t copy = rank % block_ / period_;
    RankBinding& binding = out.ranks.emplace_back(recorded.ranks[Original(rank)]);
    for (GroupId& group : binding.groups) group = first[group] + (group == kWorldGroup || grows[group] ? 0 : copy);
    for (Rank& peer : binding.peers) {
      if (!Has(peer, copy)) return Uneven("a pair of sender and receiver");
      peer = CopyOf(peer, copy);
    }
  }
  // Messages name a rank's file by its place in a list that repeats.
  for (Rank rank = 0; !recorded.files.empty() && rank < (period_ == recorded_ ? recorded_ : world()); ++rank)
    out.files.push_back(recorded.files[Original(rank)]);
  return out;
}

absl::Status Placement::JoinCopies(Workload& workload) const {
  if (block_ % period_ != 0) return Uneven("a replica");
  const GroupId first = workload.groups.size();
  for (Rank original = 0; original < recorded_; ++original)
    workload.groups.push_back(Grown({absl::StrCat("replicas of ", original), {original}, "data"}));
  for (Rank rank = 0; rank < world(); ++rank) workload.ranks[rank].groups.push_back(first + Original(rank));
  return absl::OkStatus();
}

}  // namespace orrery::cluster
