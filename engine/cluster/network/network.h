// A network takes messages and says when each arrives. It shares one agenda with the collectives that send them,
// so that simultaneous events keep the order in which they were scheduled.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/status.h"
#include "engine/cluster/routing/router.h"
#include "engine/core/event_queue.h"

namespace orrery::cluster {

enum class EventKind : uint8_t {
  kNetwork,    // for Network::Handle
  kArrival,    // `subject` is the id of a message that has arrived
  kDelivered,  // to the sender of a message
  kReceived,   // to its receiver
  kTimer,      // local work has ended
};

// The fields mean what the event's target wants them to.
struct Event {
  EventKind kind = EventKind::kNetwork;
  uint32_t owner = 0;
  uint32_t subject = 0;
  uint32_t detail = 0;
};

using Agenda = EventQueue<Event>;

// 36 years. Sums of a few such times still fit in Nanos.
inline constexpr Nanos kEndOfTime = Nanos{1} << 60;

inline absl::Status TooLong() { return OverLimit("the simulated time passes 36 years; check the rates and sizes"); }

inline Nanos FloorNanos(double nanos) {
  return nanos < static_cast<double>(kEndOfTime) ? static_cast<Nanos>(nanos) : kEndOfTime;
}
inline Nanos RoundNanos(double nanos) { return FloorNanos(nanos + 0.5); }

struct Message {
  uint32_t id = 0;
  NodeId source = 0;
  NodeId destination = 0;
  uint16_t source_port = kFirstSourcePort;
  Bytes bytes = 0;
};

struct LinkTraffic {
  LinkId link = 0;
  double bytes = 0;
};

struct PacketActivity;

// Where the flow network met conditions that only packets show in full.
struct FlowDoubts {
  double deepest_queue = 0;  // in bytes, by the windows of the messages that a link held back
  LinkId queue_link = 0;
  std::optional<LinkId> two_way_link;  // the first on which acknowledgements waited behind the other direction's data

  void Add(const FlowDoubts& later) {
    if (later.deepest_queue > deepest_queue) queue_link = later.queue_link;
    deepest_queue = std::max(deepest_queue, later.deepest_queue);
    if (!two_way_link) two_way_link = later.two_way_link;
  }
};

// What a burst of communication leaves behind.
struct TrafficTotals {
  std::vector<LinkTraffic> links;
  std::shared_ptr<const PacketActivity> packets;  // only from the packet network
  FlowDoubts doubts;
  std::optional<NodeId> convoy_rank;  // the first at which steps of one chunk caught up with each other
  uint64_t lifted_limits = 0;         // collectives whose chunks would otherwise have waited for each other for ever
};

// Not thread-safe.
class Network {
 public:
  virtual ~Network() = default;

  // Says which time of the whole simulation the agenda's 0 stands for, until the next restart.
  virtual void SetOrigin(Nanos /*origin*/) {}

  // Starts the message now. A kArrival event follows, unless there is no route, which fails the event budget.
  // Its sender spreads it over `pace_ns` at least.
  virtual void Send(const Message& message, double pace_ns) = 0;

  virtual void Handle(const Event& event) = 0;

  // A hint that Handle() will soon get this event.
  virtual void Expect(const Event& /*event*/) const {}

  // Called whenever no more events are due at the present instant. It may schedule more.
  virtual void Settle() {}

  // Called when no message is in flight, before the agenda restarts at 0. Returns what each link has carried since
  // the last call, and leaves the network as if it had never been used.
  virtual TrafficTotals Restart() = 0;
};

}  // namespace orrery::cluster
