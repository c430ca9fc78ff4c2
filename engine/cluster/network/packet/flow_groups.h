// Keeps the messages in flight in groups that cannot affect each other. Two are in one group if they share a cable, or
// a switch whose buffer is pressed. A new message merges groups at once; they come apart only when asked to, so a group
// may be larger than it needs to be. Not thread-safe.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/cluster/network/packet/queue_pairs.h"
#include "engine/cluster/network/packet/switches.h"

namespace orrery::cluster::packet {

using GroupIndex = uint32_t;
inline constexpr GroupIndex kNoGroup = UINT32_MAX;

class FlowGroups {
 public:
  // `on_end` hears of each group that is emptied, merged into another or split, before its index is used again.
  FlowGroups(Wiring& wiring, const Switches& switches, QueuePairs& pairs, std::function<void(GroupIndex)> on_end);

  GroupIndex OfPair(uint32_t pair) const { return members_[pair].group; }
  GroupIndex OfLink(LinkId link) const { return owners_[link / 2]; }
  std::span<const uint32_t> pairs(GroupIndex group) const { return groups_[group].pairs; }

  // Both directions of its cables.
  std::vector<LinkId> Links(GroupIndex group) const;

  // The groups that a queue pair would join, some of them more than once.
  void VisitMet(uint32_t pair, absl::FunctionRef<void(GroupIndex)> visit);

  void Add(uint32_t pair);
  void Remove(uint32_t pair);

  // Each group that crosses the switch, once.
  std::vector<GroupIndex> At(NodeId node) const;
  void MergeAt(NodeId node);

  // If the group has come apart, ends it and returns the new ones; else nothing.
  std::vector<GroupIndex> Split(GroupIndex group);

 private:
  // A cable, or the number of cables plus a switch.
  using Place = uint32_t;

  struct Group {
    std::vector<uint32_t> pairs;
    std::vector<Place> places;
    bool has_shrunk = false;
  };
  struct Member {
    GroupIndex group = kNoGroup;
    uint32_t index = 0;  // among its pairs
  };

  template <typename Visit>
  void VisitPlaces(uint32_t pair, Visit visit);
  GroupIndex Claim(GroupIndex group, Place place);
  void End(GroupIndex group);

  Wiring& wiring_;
  const Switches& switches_;
  QueuePairs& pairs_;
  std::function<void(GroupIndex)> on_end_;
  Place first_switch_;

  SlotPool<Group> groups_;
  std::vector<GroupIndex> owners_;  // by place
  std::vector<Member> members_;     // by queue pair
};

}  // namespace orrery::cluster::packet
