#include "engine/cluster/network/packet/flow_groups.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "engine/core/union_find.h"

namespace orrery::cluster::packet {

FlowGroups::FlowGroups(Wiring& wiring, const Switches& switches, QueuePairs& pairs,
                       std::function<void(GroupIndex)> on_end)
    : wiring_(wiring),
      switches_(switches),
      pairs_(pairs),
      on_end_(std::move(on_end)),
      first_switch_(static_cast<Place>(wiring.channels().size() / 2)),
      owners_(first_switch_ + wiring.nodes().size(), kNoGroup) {}

template <typename Visit>
void FlowGroups::VisitPlaces(uint32_t pair, Visit visit) {
  for (const Hop& hop : pairs_[pair].routes.hops) {
    visit(hop.link / 2);
    const NodeId node = wiring_.channel(hop.link).to->id;
    if (owners_[first_switch_ + node] != kNoGroup || switches_.pressed(node)) visit(first_switch_ + node);
  }
}

std::vector<LinkId> FlowGroups::Links(GroupIndex group) const {
  std::vector<LinkId> links;
  for (const Place place : groups_[group].places) {
    if (place < first_switch_) links.insert(links.end(), {2 * place, 2 * place + 1});
  }
  return links;
}

void FlowGroups::VisitMet(uint32_t pair, absl::FunctionRef<void(GroupIndex)> visit) {
  GroupIndex last = kNoGroup;
  VisitPlaces(pair, [&](Place place) {
    if (owners_[place] != kNoGroup && owners_[place] != last) visit(last = owners_[place]);
  });
}

void FlowGroups::Add(uint32_t pair) {
  if (pair >= members_.size()) members_.resize(pair + 1);
  GroupIndex group = OfLink(pairs_[pair].sender.nic);
  if (group == kNoGroup) group = groups_.Acquire();
  members_[pair] = {group, static_cast<uint32_t>(groups_[group].pairs.size())};
  groups_[group].pairs.push_back(pair);
  VisitPlaces(pair, [&](Place place) { group = Claim(group, place); });
}

void FlowGroups::Remove(uint32_t pair) {
  const Member member = std::exchange(members_[pair], {});
  Group& group = groups_[member.group];
  if (group.pairs.back() != pair) members_[group.pairs[member.index] = group.pairs.back()].index = member.index;
  group.pairs.pop_back();
  group.has_shrunk = true;
  if (group.pairs.empty()) End(member.group);
}

std::vector<GroupIndex> FlowGroups::At(NodeId node) const {
  std::vector<GroupIndex> found;
  const auto add = [&](GroupIndex group) {
    if (group != kNoGroup && std::ranges::find(found, group) == found.end()) found.push_back(group);
  };
  add(owners_[first_switch_ + node]);
  for (const LinkId link : wiring_.nodes()[node].links) add(OfLink(link));
  return found;
}

void FlowGroups::MergeAt(NodeId node) {
  for (const LinkId link : wiring_.nodes()[node].links) {
    if (OfLink(link) != kNoGroup) Claim(OfLink(link), first_switch_ + node);
  }
}

std::vector<GroupIndex> FlowGroups::Split(GroupIndex group) {
  if (!std::exchange(groups_[group].has_shrunk, false)) return {};
  const std::vector<uint32_t> members = groups_[group].pairs;
  UnionFind sets(members.size());
  size_t set_count = members.size();
  absl::flat_hash_map<Place, uint32_t> first_users;
  for (uint32_t member = 0; member < members.size(); ++member) {
    VisitPlaces(members[member], [&](Place place) {
      if (place >= first_switch_ && !switches_.pressed(place - first_switch_)) return;
      set_count -= sets.Unite(member, first_users.try_emplace(place, member).first->second) ? 1 : 0;
    });
  }
  if (set_count == 1) return {};

  End(group);
  for (const uint32_t pair : members) Add(pair);
  std::vector<GroupIndex> parts;
  for (const uint32_t pair : members) {
    if (members_[pair].index == 0) parts.push_back(OfPair(pair));
  }
  return parts;
}

// Returns the group that then holds both.
GroupIndex FlowGroups::Claim(GroupIndex group, Place place) {
  GroupIndex other = owners_[place];
  if (other == group) return group;
  if (other == kNoGroup) {
    groups_[group].places.push_back(place);
    return owners_[place] = group;
  }
  const auto size = [&](GroupIndex index) { return groups_[index].pairs.size() + groups_[index].places.size(); };
  if (size(group) <= size(other)) std::swap(group, other);
  Group& kept = groups_[group];
  for (const uint32_t pair : groups_[other].pairs) {
    members_[pair] = {group, static_cast<uint32_t>(kept.pairs.size())};
    kept.pairs.push_back(pair);
  }
  for (const Place moved : std::exchange(groups_[other].places, {})) {
    owners_[moved] = group;
    kept.places.push_back(moved);
  }
  kept.has_shrunk |= groups_[other].has_shrunk;
  End(other);
  return group;
}

void FlowGroups::End(GroupIndex group) {
  on_end_(group);
  for (const Place place : groups_[group].places) owners_[place] = kNoGroup;
  groups_[group] = {};
  groups_.Release(group);
}

}  // namespace orrery::cluster::packet
