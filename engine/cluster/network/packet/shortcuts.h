// Decides, for each group of flows, whether its packets move: it may be in a jump over a steady state, or follow an
// equal transient. Whatever would meet such a group first brings it back. Not thread-safe.
#pragma once

#include <memory>
#include <queue>
#include <span>
#include <vector>

#include "engine/cluster/network/packet/fast_forward.h"
#include "engine/cluster/network/packet/flow_groups.h"
#include "engine/cluster/network/packet/transients.h"

namespace orrery::cluster::packet {

// For a network without faults. Each method takes the time up to which the ticks have run.
class Shortcuts {
 public:
  Shortcuts(const Parts& parts, Evidence evidence);

  // Brings back the groups that these new queue pairs will meet. If it returns true there may be ticks in the past,
  // which must be run before it is called again.
  bool MakeWay(std::span<const uint32_t> pairs, Picos now);

  // Once the way is clear, starts them, unless they can follow others.
  void Start(std::span<const uint32_t> pairs, Picos now);

  // What a tick has brought.
  void NoteQueues(std::span<const QueueHistory::Stretch> stretches) { transients_.NoteQueues(stretches); }
  void NoteMarking(LinkId link) { transients_.Disturb(groups_.OfLink(link)); }
  void NotePressed(NodeId node, Picos now);
  void NoteArrival(uint32_t pair, Nanos time);

  // When Review() is due; kForever if nothing would come of it.
  Picos NextReview() const;
  void Review();

  Transients& transients() { return transients_; }

  // No message may be in flight.
  void Restart();

 private:
  struct Watch {
    Picos review_at = kForever;
    std::unique_ptr<FastForward> steady;  // since the group last changed
  };

  using Due = std::pair<Picos, GroupIndex>;

  Watch& WatchOf(GroupIndex group);
  void Launch(std::span<const uint32_t> pairs, Picos time);
  bool Disturb(GroupIndex group, Picos now);
  Picos Land(FastForward& steady, Picos now);
  void ReviewBy(GroupIndex group, Picos time);
  // Within a first window of this queue pair's.
  void ReviewSoon(uint32_t pair, Picos now);

  Parts parts_;
  Evidence evidence_;
  FlowGroups groups_;
  Transients transients_;
  std::vector<Watch> watches_;  // by group
  uint32_t jumping_ = 0;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> reviews_;
};

}  // namespace orrery::cluster::packet
