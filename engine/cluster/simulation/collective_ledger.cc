#include "engine/cluster/simulation/collective_ledger.h"

#include <algorithm>

#include "absl/log/absl_check.h"

namespace orrery::cluster {

CollectiveLedger::CollectiveLedger(const Scenario& scenario, const Planner& planner,
                                   std::vector<CollectiveOutcome>& outcomes)
    : planner_(planner),
      dimensions_(scenario.logical_dimensions),
      groups_(scenario.workload.groups.size()),
      outcomes_(outcomes) {
  for (size_t d = 0; d < scenario.logical_dimensions.size(); ++d) {
    if (scenario.logical_dimensions[d] > 1) real_dimensions_ |= 1U << d;
  }
  for (GroupId group = 0; group < groups_.size(); ++group) {
    const std::span<const Rank> members = planner.Members(group);
    groups_[group].started.resize(members.size());
    if (members.size() == scenario.workload.world() && std::ranges::is_sorted(members)) continue;
    for (uint32_t i = 0; i < members.size(); ++i) groups_[group].member_of[members[i]] = i;
  }
}

uint32_t CollectiveLedger::MemberIndex(GroupId group, Rank rank) const {
  const auto& member_of = groups_[group].member_of;
  return member_of.empty() ? rank : member_of.at(rank);
}

const CollectiveLedger::Instance* CollectiveLedger::Awaited(GroupId group, Rank rank) const {
  const GroupState& state = groups_[group];
  const uint64_t place = state.started[MemberIndex(group, rank)] - state.closed;
  return place < state.open.size() ? &state.open[place] : nullptr;
}

bool CollectiveLedger::Agree(const Op& a, const Op& b) const {
  return a.collective == b.collective && (a.bytes == b.bytes || a.collective == CollectiveKind::kBarrier) &&
         ((a.dimensions ^ b.dimensions) & real_dimensions_) == 0 && planner_.CustomFor(a) == planner_.CustomFor(b);
}

CollectiveLedger::Instance& CollectiveLedger::Join(GroupId group, Rank rank, const Op& op, Nanos now) {
  GroupState& state = groups_[group];
  const uint64_t sequence = state.started[MemberIndex(group, rank)]++;
  if (sequence - state.closed == state.open.size()) {
    state.open.push_back(
        {.times =
             {.first_rank = rank, .op = &op, .group = group, .members = MembersSpanned(group, op), .first_start = now},
         .sequence = sequence,
         .outcome_index = outcomes_.size()});
    outcomes_.emplace_back();
  }
  Instance& instance = state.open[sequence - state.closed];
  ++instance.joined;
  instance.times.last_start = now;
  return instance;
}

void CollectiveLedger::Leave(Instance& instance, Nanos now) {
  ABSL_CHECK(instance.finished < instance.joined);
  GroupState& state = groups_[instance.times.group];
  instance.times.end = now;
  if (++instance.finished == state.started.size()) outcomes_[instance.outcome_index] = instance.times;
  while (!state.open.empty() && state.open.front().finished == state.started.size()) {
    state.open.pop_front();
    ++state.closed;
  }
}

std::vector<const CollectiveLedger::Instance*> CollectiveLedger::Unfinished() const {
  std::vector<const Instance*> unfinished;
  for (const GroupState& state : groups_) {
    if (state.open.empty()) continue;
    const auto lacking =
        std::ranges::find_if(state.open, [&](const Instance& open) { return open.joined < state.started.size(); });
    unfinished.push_back(lacking != state.open.end() ? &*lacking : &state.open.front());
  }
  std::ranges::sort(unfinished, {}, &Instance::outcome_index);
  return unfinished;
}

uint32_t CollectiveLedger::MembersSpanned(GroupId group, const Op& op) const {
  auto members = static_cast<uint32_t>(groups_[group].started.size());
  for (size_t d = 0; group == kWorldGroup && d < dimensions_.size(); ++d) {
    if ((op.dimensions >> d & 1) == 0) members /= dimensions_[d];
  }
  return members;
}

bool CollectiveLedger::HasJoined(const Instance& instance, Rank rank) const {
  const GroupId group = instance.times.group;
  return groups_[group].started[MemberIndex(group, rank)] > instance.sequence;
}

}  // namespace orrery::cluster
