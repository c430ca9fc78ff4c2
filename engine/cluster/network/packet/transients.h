// Simulates a transient once: a group of messages that start together on idle links, until the last has arrived.
//
// Two transients are equal if their messages and the links that they share are, wherever in the fabric these lie. The
// first leads, and writes a log. The others follow it, at the same time or later, and move no packet. If anything
// disturbs a follower, or the leader that it still waits for, its messages are started after all, at their own time in
// the past: their links have been idle since. So this changes no result. Not thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <queue>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/network/packet/flow_groups.h"
#include "engine/cluster/network/packet/parts.h"

namespace orrery::cluster::packet {

class Transients {
 public:
  // `start` must start the queue pairs of a group that has stopped following, at the time given.
  Transients(const Parts& parts, FlowGroups& groups, std::function<void(std::span<const uint32_t>, Picos)> start)
      : parts_(parts), groups_(groups), start_(std::move(start)) {}

  // For a group whose messages all start now. True if it follows another; else the caller starts them.
  bool Follows(GroupIndex group, Nanos now);

  // The group is about to meet something that its log does not know. False if it has none.
  bool Disturb(GroupIndex group);

  // The group is over, or has become others.
  void End(GroupIndex group);

  // Tell a leader what has happened.
  void NoteArrival(uint32_t pair, Nanos time);
  void NoteQueues(std::span<const QueueHistory::Stretch> stretches);

  // Of the followers' next arrival, or earlier.
  Nanos NextTime() const { return due_.empty() ? kNever : due_.top().time; }

  // Reports the followers' arrivals up to `now`. With its last one, a follower's queue pairs are closed.
  void Arrive(Nanos now, absl::FunctionRef<void(uint32_t pair, Nanos time)> announce);

  // A burst must not depend on those before it.
  void Restart();

 private:
  using Key = std::vector<int64_t>;

  // Messages are numbered by NIC and start, and links in order of their first use. Times count from the start.
  struct Log {
    struct Ending {
      uint32_t message;
      Nanos time;
      std::vector<double> waits;  // by hop
    };

    std::vector<Ending> endings;
    std::vector<Bytes> bytes;  // by link
    std::vector<Bytes> peaks;  // the same
    std::vector<QueueHistory::Stretch> queues;
    std::vector<std::pair<GroupIndex, uint64_t>> waiting;  // followers and their numbers, until it is complete
    bool is_complete = false;
  };

  struct Role {
    std::shared_ptr<Log> log;  // null if it has none
    uint64_t number = 0;
    Key key;  // only of a leader
    Nanos start = 0;
    std::vector<uint32_t> pairs;
    std::vector<std::pair<LinkId, uint64_t>>
        places;  // their NICs and serials, since a leader's slots may be used again
    std::vector<LinkId> links;
    size_t arrived = 0;
  };

  struct Due {
    Nanos time;
    uint64_t number;
    GroupIndex group;
    uint32_t ending;

    auto operator<=>(const Due&) const = default;
  };

  // Fills in the role's links. Nothing if they are not idle, or chance has a part.
  std::optional<Key> KeyOf(Role& role);
  void Lead(Role& role, Key key);
  void Complete(Role& leader);
  void Apply(const Role& follower);
  Role* RoleOf(GroupIndex group) { return group < roles_.size() && roles_[group].log ? &roles_[group] : nullptr; }

  Parts parts_;
  FlowGroups& groups_;
  std::function<void(std::span<const uint32_t>, Picos)> start_;

  absl::flat_hash_map<Key, std::shared_ptr<Log>> logs_;
  size_t words_kept_ = 0;
  std::vector<Role> roles_;  // by group
  uint64_t role_count_ = 0;
  std::vector<uint32_t> link_numbers_;  // by link, in the role that last used it
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
};

}  // namespace orrery::cluster::packet
