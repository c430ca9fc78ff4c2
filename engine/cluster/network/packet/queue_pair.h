// Both ends of one message's reliable connection. Sequence numbers count packets.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "engine/cluster/network/network.h"
#include "engine/cluster/network/packet/packet.h"
#include "engine/cluster/network/packet/rate_controller.h"

namespace orrery::cluster::packet {

// The round trips that a message's packets take in turn: one, unless they are sprayed. All start on the same link.
struct Routes {
  std::vector<Hop> hops;
  uint32_t hops_each = 0;
  bool avoid_failure = false;  // made after a link went down
};

// The two ends may run on different threads.
struct alignas(64) Sender {
  uint32_t packets = 0;
  uint32_t next = 0;
  uint32_t acknowledged = 0;
  uint32_t furthest = 0;   // before any rewind
  uint32_t requested = 0;  // the packets before this one will be acknowledged without more being sent
  uint32_t window = 0;     // at line rate
  uint32_t next_hop = 0;   // where the next route starts
  LinkId nic = 0;
  bool ready = false;  // in its NIC's round
  uint32_t timeouts = 0;
  uint64_t order = 0;  // its place in that round
  Picos alarm = kForever;
  Picos last_sent_at = 0;
  Picos last_sent_for = 0;
  Picos last_heard_at = 0;
  Picos loses_from = kForever;  // until then no packet can be lost, so silence is only a long queue
  double pace_slowdown = 0;     // the line rate over the rate at which its kernel supplies data
  Picos started_at = 0;
  uint32_t milestone = UINT32_MAX;
  Picos milestone_at = kForever;  // when so many packets had been acknowledged
  uint64_t acks_heard = 0;
  double rate_sum = 0;  // of its controller, after each of them
  uint32_t holds = 0;   // packets in the network, and a place in its NIC's round
  std::unique_ptr<RateController> controller;

  bool finished() const { return acknowledged == packets; }
};

struct alignas(64) Receiver {
  uint32_t packets = 0;
  uint32_t expected = 0;
  bool saw_mark = false;  // since its last acknowledgement
  Picos next_nack_at = 0;
  std::set<uint32_t> early;  // sprayed packets that have overtaken others
};

struct QueuePair {
  Sender sender;
  Receiver receiver;
  uint64_t serial = 0;     // counts the messages of a burst
  bool announced = false;  // its arrival is known
  bool completed = false;  // its final acknowledgement is on the last wire
  Routes routes;
  Routes failed_routes;  // packets may still be on them
  Message message;
  Nanos start = 0;
  Nanos unloaded = 0;
  Picos round_trip = 0;
  Bytes window_bytes = 0;
};

}  // namespace orrery::cluster::packet
