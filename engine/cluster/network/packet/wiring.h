// The nodes and links of the packet network, and the order in which the nodes run.
//
// There is no queue of all packets. A link delivers in order, so each keeps its own, and a node merges those of its
// links. Nothing that a node does reaches another sooner than its shortest link allows: its lookahead. So a node may
// lag by that much, and then handle all that has piled up in one go, while its state is in the cache. Time passes in
// ticks of the least lookahead, and a node runs at the last tick before its next event could matter elsewhere.
// The result is that of handling all events in order of time. Not thread-safe.
#pragma once

#include <span>
#include <vector>

#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/packet/packet.h"
#include "engine/cluster/network/packet_activity.h"
#include "engine/cluster/routing/ecmp_router.h"
#include "engine/core/event_queue.h"
#include "engine/core/random.h"
#include "engine/core/ring_buffer.h"
#include "engine/core/tournament.h"

namespace orrery::cluster::packet {

struct Node {
  // With n ports, player p is the next arrival at port p, and player n + p its next chance to send.
  Tournament events;
  std::vector<LinkId> links;  // by player
  uint32_t port_count = 0;
  NodeId id = 0;
  bool is_switch = false;
  Picos lookahead = kForever;
  Picos scheduled_for = kForever;  // the event that its place among the ticks was chosen for
  int64_t tick = kNever;
};

// One direction of a cable, with the port that feeds it.
struct alignas(64) Channel {
  // The far end reads only the first cache line.
  RingBuffer<Packet> wire;
  Node* to = nullptr;
  uint32_t arrive_player = 0;
  uint32_t send_player = 0;
  Picos latency = 0;
  double grains_per_byte = 0;
  uint32_t grain = 1;  // a packet's time on it is a multiple of so many ps
  bool unreliable = false;
  bool used = false;

  RingBuffer<Packet> queue;
  Picos free_at = 0;
  Picos head_gone_at = 0;  // of the last train
  Picos open_at = 0;       // kForever while it is paused
  Bytes sent_bytes = 0;
  Node* from = nullptr;

  double loss = 0;
  Picos down_at = kForever;
  Picos paused_since = 0;

  Picos TimeOf(uint32_t bytes) const {
    return std::max<Picos>(1, static_cast<Picos>(bytes * grains_per_byte + 0.5) * grain);  // NOLINT(*-roundings)
  }

  Picos ready_at() const { return std::max(free_at, open_at); }
};

class Wiring {
 public:
  static constexpr Picos kShortPause = 10 * kMicrosecond;

  // `router` is that of the scenario's fabric. `packet_bytes` is the size of a full data packet.
  Wiring(const Scenario& scenario, const Router& router, uint32_t packet_bytes);

  Channel& channel(LinkId link) { return channels_[link]; }
  std::span<const Channel> channels() const { return channels_; }
  std::span<const Node> nodes() const { return nodes_; }
  Random& random() { return random_; }
  PacketActivity& activity() { return activity_; }
  bool has_trains() const { return has_trains_; }
  void AllowTrains() { has_trains_ = true; }

  // Later events are lost.
  Picos end_of_time() const { return end_of_time_; }

  // When the scenario's failing link goes down.
  void SetFailureTime(Picos time) {
    for (const LinkId link : failing_links_) channels_[link].down_at = time;
  }

  // A route has to announce its links, so that a restart need not visit the others.
  void Use(LinkId link);
  std::span<const LinkId> used_links() const { return used_links_; }

  // Puts a packet on the wire at `start`, which must not precede the channel's free_at.
  void Transmit(Channel& channel, const Packet& packet, Picos start) {
    const Picos each = channel.TimeOf(packet.bytes_each);
    const Picos arrival = start + each + channel.latency;
    channel.head_gone_at = start + each;
    channel.free_at = start + each * packet.count;
    channel.sent_bytes += packet.bytes();
    if (channel.unreliable && Loses(channel, packet, arrival)) [[unlikely]] {
      return;
    }
    if (channel.wire.empty()) Wake(*channel.to, channel.arrive_player, arrival);
    Packet& sent = channel.wire.Push(packet);
    sent.time = arrival;
    if (packet.kind == Kind::kFinalAck && !channel.to->is_switch) [[unlikely]] {
      final_acks_.push_back(sent);
    }
  }

  // Lets acknowledgements go between the packets of the train that is leaving, if nothing else holds them up.
  bool Slip(Channel& channel, const Packet& acks, Picos now) {
    if (!has_trains_ || !channel.queue.empty() || channel.open_at > now) return false;
    const Picos left = channel.free_at - std::max(now, channel.head_gone_at);
    Transmit(channel, acks, std::max(now, channel.head_gone_at));
    channel.free_at += std::max<Picos>(0, left);
    return true;
  }

  // Takes the packet that is due at the far end. That node must be running.
  static Packet Receive(Channel& channel) {
    const Packet packet = channel.wire.Pop();
    Picos next = kForever;
    if (!channel.wire.empty()) {
      next = channel.wire.front().time;
      __builtin_prefetch(channel.wire.front().hop);
    }
    channel.to->events.Set(channel.arrive_player, next);
    return packet;
  }

  // Sends a PFC frame against the direction of `link`, ahead of all that waits.
  void SendPfc(LinkId link, Kind kind, Picos now);

  // Applies a PFC frame for `link` that has reached its sending end.
  void ObeyPfc(LinkId link, Kind kind, Picos now);

  // Gives an event to a node that is not running.
  void Wake(Node& node, uint32_t player, Picos time) {
    node.events.Set(player, time);
    if (time < node.scheduled_for) Schedule(node);
  }

  // kForever if nothing is left to happen.
  Picos NextTick() const { return ticks_.NextTime() == kNever ? kForever : ticks_.NextTime() * tick_length_; }

  // Calls `run(node, horizon)` for each node of the next tick. It must handle the node's events before the horizon.
  template <typename Run>
  void Tick(Run run) {
    const Picos horizon = NextTick();
    ticks_.AdvanceTo(ticks_.NextTime());
    due_.clear();
    for (NodeId id = 0; ticks_.PopDue(id);) due_.push_back(&nodes_[id]);
    for (size_t i = 0; i < due_.size(); ++i) {
      PrefetchAfter(i);
      Node& node = *due_[i];
      if (node.tick != ticks_.now()) continue;
      run(node, std::min(horizon, end_of_time_));
      node.tick = kNever;
      Schedule(node);
    }
  }

  // For the caller to empty: final acknowledgements on their last wire, whose arrival is therefore known, and losses.
  std::vector<Packet>& final_acks() { return final_acks_; }
  std::vector<Packet>& lost() { return lost_; }
  void Drop(LinkId link, const Packet& packet);

  // Nothing may be left to happen.
  void Restart();

 private:
  // A node's first event follows a chain of pointers: to its channel, its packet and that packet's hop. Asking for one
  // step of it for each of the next three nodes hides the wait for memory.
  void PrefetchAfter(size_t index) const {
    if (index + 3 >= due_.size()) return;
    const auto first_channel = [&](size_t ahead) -> const Channel& {
      const Node& node = *due_[index + ahead];
      return channels_[node.links[std::min<size_t>(node.events.winner(), node.links.size() - 1)]];
    };
    __builtin_prefetch(&first_channel(3));
    if (const Channel& channel = first_channel(2); !channel.wire.empty()) __builtin_prefetch(&channel.wire.front());
    if (const Channel& channel = first_channel(1); !channel.wire.empty()) __builtin_prefetch(channel.wire.front().hop);
  }

  void Schedule(Node& node);
  bool Loses(const Channel& channel, const Packet& packet, Picos arrival);

  std::vector<Node> nodes_;
  std::vector<Channel> channels_;  // by link
  std::vector<LinkId> used_links_;
  Picos tick_length_ = kForever;
  Picos end_of_time_ = kForever;
  EventQueue<NodeId> ticks_;
  std::vector<Node*> due_;

  bool has_trains_ = false;
  bool unreliable_;
  std::vector<LinkId> failing_links_;
  Random random_;
  std::vector<Packet> final_acks_;
  std::vector<Packet> lost_;
  PacketActivity activity_;
};

}  // namespace orrery::cluster::packet
