// The parts of the packet network: nodes, the channels between them, and the shards that run on a thread each.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <vector>

#include "absl/status/status.h"
#include "engine/cluster/network/packet/packet_queue.h"
#include "engine/cluster/network/packet/telemetry.h"
#include "engine/cluster/network/packet_activity.h"
#include "engine/cluster/routing/ecmp_router.h"
#include "engine/core/event_queue.h"
#include "engine/core/random.h"
#include "engine/core/tournament.h"

namespace orrery::cluster::packet {

inline constexpr int64_t kMostPacketsInNetwork = int64_t{1} << 26;

struct Channel;
struct Shard;

struct alignas(64) Node {
  // By port. Of simultaneous events, arrivals come first.
  Tournament arrivals;
  Tournament turns;           // its next chances to send
  std::vector<LinkId> links;  // that come in
  Shard* shard = nullptr;
  uint32_t player = 0;  // in its shard's ticks
  NodeId id = 0;
  bool is_switch = false;
  Picos lookahead = kForever;
  Picos scheduled_for = kForever;  // the event that its place among the ticks was chosen for
  int64_t tick = kNever;
};

// A packet on its way from one shard to another, which puts it on its wire before the next tick.
struct Letter {
  Packet packet;
  Channel* channel;
};
struct alignas(64) Mailbag {
  std::vector<Letter> letters;
};

// Calls `arrive(link, time)` and `turn(link, time)` for the node's events before `horizon`, in order of time.
template <typename Arrive, typename Turn>
void HandleInOrder(Node& node, Picos horizon, uint64_t& count, Arrive arrive, Turn turn) {
  for (;; ++count) {
    const Picos next_arrival = node.arrivals.earliest();
    const Picos next_turn = node.turns.earliest();
    if (std::min(next_arrival, next_turn) >= horizon) return;
    if (next_arrival <= next_turn) {
      arrive(node.links[node.arrivals.winner()], next_arrival);
    } else {
      turn(Opposite(node.links[node.turns.winner()]), next_turn);
    }
  }
}

// One direction of a cable, with the port that feeds it.
struct alignas(64) Channel {
  // The far end's cache line.
  PacketQueue wire;
  Node* to = nullptr;
  uint32_t to_port = 0;

  alignas(64) PacketQueue queue;
  Picos free_at = 0;
  Picos open_at = 0;  // kForever while it is paused
  Bytes sent_bytes = 0;
  Picos latency = 0;
  Node* from = nullptr;

  std::array<Picos, 2> usual_times{};  // of an acknowledgement and of a full data packet
  std::array<uint32_t, 2> usual_bytes{};
  Mailbag* outbox = nullptr;  // null within a shard
  Picos far_lookahead = 0;
  uint32_t from_port = 0;
  bool unreliable = false;
  bool used = false;
  uint32_t grain = 1;  // a packet's time on it is a multiple of so many ps
  double grains_per_byte = 0;

  double loss = 0;
  Picos down_at = kForever;
  Picos paused_since = 0;

  Picos pfc_until = 0;      // when the last PFC frame arrives
  Bytes counted_bytes = 0;  // that a shortcut has not moved
  double mark_chances = 0;  // summed over its packets: the marks to expect
  LinkCongestion congestion;
  Random random{0};

  Picos TimeOf(uint32_t bytes) const {
    return std::max<Picos>(1, static_cast<Picos>(bytes * grains_per_byte + 0.5) * grain);  // NOLINT(*-roundings)
  }

  Picos TimeOf(const Packet& packet) const {
    const size_t usual = IsData(packet.kind()) ? 1 : 0;
    if (packet.bytes() == usual_bytes[usual]) [[likely]] {
      return usual_times[usual];
    }
    return TimeOf(packet.bytes());
  }

  Picos full_packet_time() const { return usual_times[1]; }
  Picos ready_at() const { return std::max(free_at, open_at); }
  Bytes carried_bytes() const { return sent_bytes + counted_bytes; }

  // Its sending node must be running.
  void SetTurn(Picos time) const { from->turns.Set(from_port, time); }
};

// Nodes that one thread runs, and what they leave for the network to collect after each tick.
struct alignas(64) Shard {
  Telemetry* NewTelemetry(Picos now) {
    if (spare_telemetry.empty()) spare_telemetry.push_back(&telemetry.emplace_back());
    Telemetry* const fresh = spare_telemetry.back();
    spare_telemetry.pop_back();
    fresh->sent_at = now;
    fresh->ports.clear();
    fresh->utilization = 0;
    return fresh;
  }

  // NOLINTNEXTLINE(*-value-param)
  [[gnu::noinline]] void Spend(Packet packet) { spent.push_back(packet); }

  BlockPool blocks;  // of its queues, and of the wires that end in it
  std::vector<Node*> nodes;
  Tournament ticks;               // by those nodes
  std::vector<Mailbag> outboxes;  // by the shard that they go to
  std::vector<Mailbag> inboxes;   // by the shard that they come from
  Picos mail_due = kForever;      // when the first letter in the outboxes could matter beyond the node that it reaches
  bool has_mail = false;
  std::deque<Telemetry> telemetry;  // of its hosts' packets
  std::vector<Telemetry*> spare_telemetry;
  int64_t packets_in_network = 0;  // the same

  uint64_t events = 0;
  int64_t sent = 0;  // data packets
  int64_t sent_again = 0;
  std::vector<Packet> final_acks;    // on their last wire, so that their arrival is known
  std::vector<Packet> spent;         // lost, or taken by a receiver without an answer
  std::vector<uint32_t> idle_pairs;  // finished, and with nothing left in the network
  std::vector<uint32_t> given_up;    // queue pairs that have had too many timeouts
  std::vector<PauseRecord> pauses;
  std::vector<QueueHistory::Stretch> queues;
  std::vector<LinkId> marking_links;  // whose queue has newly passed the threshold of ECN
  std::vector<NodeId> pressed_switches;
  absl::Status failure;
};

}  // namespace orrery::cluster::packet
