// The nodes and links of the packet network, and the order in which the nodes run.
//
// There is no queue of all packets. A link delivers in order, so each keeps its own, and a node merges those of its
// links. Nothing that a node does reaches another sooner than its shortest link allows: its lookahead. So a node may
// lag by that much, and then handle all that has piled up in one go, while its state is in the cache. Time passes in
// ticks of the least lookahead, and a node runs at the last tick before its next event could matter elsewhere.
//
// The nodes of one tick therefore cannot affect each other, and its shards run at once. The result is that of handling
// all events in order of time, however the nodes are divided. During a tick a node may touch only its own ports.
#pragma once

#include <span>
#include <vector>

#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/packet/channel.h"
#include "engine/cluster/routing/ecmp_router.h"
#include "engine/core/thread_pool.h"

namespace orrery::cluster::packet {

class Wiring {
 public:
  static constexpr Picos kShortPause = 10 * kMicrosecond;

  // `router` is that of the scenario's fabric.
  Wiring(const Scenario& scenario, const Router& router, ThreadPool& threads);

  Channel& channel(LinkId link) { return channels_[link]; }
  std::span<const Channel> channels() const { return channels_; }
  std::span<const Node> nodes() const { return nodes_; }
  std::span<Shard> shards() { return shards_; }
  PacketActivity& activity() { return activity_; }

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
  void Transmit(Channel& channel, Packet packet, Picos start) {
    channel.free_at = start + channel.TimeOf(packet);
    channel.sent_bytes += packet.bytes();
    packet.time = channel.free_at + channel.latency;
    if (channel.unreliable && Loses(channel, packet)) [[unlikely]] {
      return;
    }
    if (packet.kind() == Kind::kFinalAck) [[unlikely]] {
      NoteFinalAck(channel, packet);
    }
    if (channel.outbox == nullptr) return PutOnWire(channel, packet);
    Letter& letter = channel.outbox->letters.emplace_back();
    letter.packet = packet;
    letter.channel = &channel;
    Picos& due = channel.from->shard->mail_due;
    due = std::min(due, packet.time + channel.far_lookahead);
  }

  // Takes the packet that is due at the far end. That node must be running.
  static Packet Receive(Channel& channel) {
    const Packet packet = channel.wire.Pop();
    Picos next = kForever;
    if (!channel.wire.empty()) {
      next = channel.wire.front().time;
      __builtin_prefetch(channel.wire.front().hop);
    }
    channel.to->arrivals.Set(channel.to_port, next);
    return packet;
  }

  // Sends a PFC frame against the direction of `link`, ahead of all that waits.
  void SendPfc(LinkId link, Kind kind, Picos now);

  // Applies a PFC frame for `link` that has reached its sending end.
  void ObeyPfc(LinkId link, Kind kind, Picos now);

  // Loses a packet that was to leave over the channel.
  static void Drop(Channel& channel, Packet packet);

  // Give an event to a node that is not running. It may lie before the last tick, if all that follows from it
  // stays on links that have been idle since.
  void WakeSender(Channel& channel, Picos time) {
    channel.SetTurn(time);
    if (time < channel.from->scheduled_for) Schedule(*channel.from);
  }
  void WakeReceiver(Channel& channel, Picos time) {
    channel.to->arrivals.Set(channel.to_port, time);
    if (time < channel.to->scheduled_for) Schedule(*channel.to);
  }

  // kForever if nothing is left to happen.
  Picos NextTick() const;

  // Calls `run(node, horizon)` for each node of the next tick. It must handle the node's events before the horizon.
  template <typename Run>
  void Tick(Run run) {
    const Picos time = NextTick();
    const int64_t tick = time / tick_length_;
    OnEachShard([&](uint32_t index) {
      Shard& shard = shards_[index];
      if (shard.has_mail) EmptyInboxes(shard);
      while (shard.ticks.earliest() == tick) {
        RunNode(*shard.nodes[shard.ticks.winner()], [&](Node& node) { run(node, std::min(time, end_of_time_)); });
      }
    });
  }

  // Calls `run(node)`, and gives the node its next tick. Between ticks, it may handle events before the next one.
  template <typename Run>
  void RunNode(Node& node, Run run) {
    run(node);
    node.tick = TickOf(node);
    node.shard->ticks.Set(node.player, node.tick);
  }

  // Puts the packets that are between shards on their wires, for those who look at these between ticks.
  void DeliverMail();

  // Adds the links' counts to the activity and clears them. Nothing may be left to happen.
  void Restart();

 private:
  void PutOnWire(Channel& channel, const Packet& packet) {
    if (channel.wire.empty()) WakeReceiver(channel, packet.time);
    channel.wire.Push(packet);
  }

  // kNever if it has no event.
  int64_t TickOf(Node& node) const {
    node.scheduled_for = std::min(node.arrivals.earliest(), node.turns.earliest());
    return node.scheduled_for >= end_of_time_ ? kNever : (node.scheduled_for + node.lookahead) / tick_length_;
  }

  void Divide(const Scenario& scenario);
  void Schedule(Node& node);
  void PostMail();
  void OnEachShard(absl::FunctionRef<void(uint32_t)> task);
  void EmptyInboxes(Shard& shard);
  static void NoteFinalAck(const Channel& channel, Packet packet);
  static bool Loses(Channel& channel, Packet packet);

  ThreadPool& threads_;
  std::vector<Node> nodes_;
  std::vector<Channel> channels_;  // by link
  std::vector<Shard> shards_;
  std::vector<LinkId> used_links_;
  Picos tick_length_ = kForever;
  Picos end_of_time_ = kForever;

  uint64_t seed_;
  bool unreliable_;
  std::vector<LinkId> failing_links_;
  PacketActivity activity_;
};

}  // namespace orrery::cluster::packet
