#include "engine/cluster/network/packet/hosts.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"

namespace orrery::cluster::packet {
namespace {

constexpr Picos kNackInterval = 500 * kMicrosecond;
constexpr Picos kTimeBetweenStalls = 1000 * kMicrosecond;
constexpr uint32_t kMostTimeouts = 100;

// Long enough for ordinary queues. It doubles while nothing gets through, which covers the others.
Picos Deadline(const QueuePair& pair) {
  constexpr Picos kLeastTimeout = 1000 * kMicrosecond;
  constexpr uint32_t kMostDoublings = 6;
  const Sender& sender = pair.sender;
  return std::max({sender.last_sent_at, sender.last_heard_at, sender.loses_from}) +
         (std::max(kLeastTimeout, 8 * pair.round_trip) << std::min(sender.timeouts, kMostDoublings));
}

uint32_t WholePackets(Bytes bytes, Bytes payload) { return static_cast<uint32_t>(std::max<Bytes>(1, bytes / payload)); }

}  // namespace

Hosts::Hosts(const Transport& transport, Wiring& wiring, QueuePairs& pairs, SlotPool<Telemetry>& telemetry,
             EventBudget& budget)
    : transport_(transport),
      wiring_(wiring),
      pairs_(pairs),
      telemetry_(telemetry),
      budget_(budget),
      header_bytes_(transport.header_bytes()),
      ack_bytes_(transport.ack_bytes()),
      packets_per_ack_(WholePackets(transport.ack_interval, transport.payload)),
      carries_telemetry_(transport.telemetry_bytes() > 0),
      nics_(wiring.channels().size()),
      stalls_(wiring.nodes().size()) {}

void Hosts::Start(uint32_t pair, Picos now) {
  pairs_[pair].sender.order = ++pairs_started_;
  SetAlarm(pair, now);
  const LinkId link = pairs_[pair].sender.nic;
  Channel& channel = wiring_.channel(link);
  if (!channel.queue.empty() || !nics_[link].round.empty()) return;
  wiring_.Wake(*channel.from, channel.send_player, std::max(nics_[link].alarms.top().time, channel.ready_at()));
}

[[gnu::flatten]] void Hosts::Run(Node& node, Picos horizon) {
  for (Picos now = node.events.earliest(); now < horizon; now = node.events.earliest()) {
    const uint32_t player = node.events.winner();
    if (player < node.port_count) {
      Arrive(node.links[player], now);
    } else {
      Serve(node.links[player], now);
    }
  }
}

void Hosts::Discard(const Packet& packet) {
  if (packet.telemetry != kNoTelemetry) telemetry_.Release(packet.telemetry);
  --packets_in_network_;
  pairs_.Release(packet.hop->queue_pair);
}

void Hosts::DiscardLost() {
  for (const Packet& packet : wiring_.lost()) Discard(packet);
  wiring_.lost().clear();
}

void Hosts::Restart() {
  for (const LinkId link : wiring_.used_links()) stalls_[wiring_.channel(link).to->id].next_at = 0;
}

void Hosts::Arrive(LinkId link, Picos now) {
  Packet packet = Wiring::Receive(wiring_.channel(link));
  if (IsData(packet.kind)) {
    if (transport_.faults.nic_stalls > 0) Stall(link, now);
    return ReceiveData(packet, now);
  }
  if (!IsPfc(packet.kind)) return ReceiveAck(packet, now);
  wiring_.ObeyPfc(Opposite(link), packet.kind, now);
  Serve(Opposite(link), now);
}

// A NIC that cannot hand packets to its host for a moment pauses its switch.
[[gnu::noinline]] void Hosts::Stall(LinkId link, Picos now) {
  Stalls& stalls = stalls_[wiring_.channel(link).to->id];
  if (stalls.count == transport_.faults.nic_stalls || now < stalls.next_at) return;
  stalls = {stalls.count + 1, now + Wiring::kShortPause + kTimeBetweenStalls};
  wiring_.SendPfc(link, Kind::kShortPause, now);
}

void Hosts::ReceiveData(Packet& packet, Picos now) {
  QueuePair& pair = pairs_[packet.hop->queue_pair];
  Receiver& receiver = pair.receiver;
  receiver.saw_mark |= packet.marked;
  if (Accept(receiver, packet)) {
    // One that closes a gap is answered, because the packet that asked may have overtaken it.
    if (packet.kind == Kind::kQuietData && receiver.expected <= packet.sequence + 1) return Discard(packet);
    packet.kind = receiver.expected == pair.sender.packets ? Kind::kFinalAck : Kind::kAck;
  } else {
    if (now < receiver.next_nack_at) return Discard(packet);
    receiver.next_nack_at = now + kNackInterval;
    packet.kind = Kind::kNack;
  }
  packet.sequence = receiver.expected;
  packet.bytes_each = ack_bytes_;
  packet.marked = std::exchange(receiver.saw_mark, false);

  const LinkId link = (++packet.hop)->link;
  Channel& channel = wiring_.channel(link);
  if (transport_.switching.acks_first) return wiring_.Transmit(channel, packet, std::max(now, channel.free_at));
  if (wiring_.Slip(channel, packet, now)) return;
  channel.queue.Push(packet);
  Serve(link, now);
}

// False if the packet has to be sent again because one before it is missing.
bool Hosts::Accept(Receiver& receiver, const Packet& packet) const {
  if (packet.sequence == receiver.expected) {
    receiver.expected += packet.count;
    receiver.next_nack_at = 0;
    while (!receiver.early.empty() && receiver.early.erase(receiver.expected) > 0) ++receiver.expected;
  } else if (packet.sequence > receiver.expected) {
    if (!transport_.switching.sprays) return false;
    receiver.early.insert(packet.sequence);
  }
  return true;
}

void Hosts::ReceiveAck(const Packet& packet, Picos now) {
  const uint32_t id = packet.hop->queue_pair;
  Sender& sender = pairs_[id].sender;
  if (packet.sequence > sender.acknowledged) {
    sender.acknowledged = packet.sequence;
    sender.last_heard_at = now;
    sender.timeouts = 0;
    if (!transport_.rewind_chunk) sender.next = std::max(sender.next, sender.acknowledged);
  }
  if (!sender.finished()) {
    if (packet.kind == Kind::kNack && packet.sequence == sender.acknowledged) Rewind(sender);
    if (wiring_.has_trains()) sender.trains.OnAck(sender.acknowledged, now);
    if (sender.controller) {
      sender.controller->CatchUp(now);
      sender.controller->OnAck({now, sender.acknowledged, sender.next, packet.marked,
                                carries_telemetry_ ? &telemetry_[packet.telemetry] : nullptr});
    }
    if (!sender.ready) {
      Place(id, now);
      Serve(sender.nic, now);
    }
  }
  Discard(packet);
}

[[gnu::noinline, gnu::flatten]] void Hosts::Serve(LinkId link, Picos now) {
  Channel& channel = wiring_.channel(link);
  Nic& nic = nics_[link];
  if (channel.ready_at() <= now) SendNext(channel, nic, link, now);
  Picos next = channel.ready_at();
  if (channel.queue.empty() && nic.round.empty()) {
    next = nic.alarms.empty() ? kForever : std::max(next, nic.alarms.top().time);
  }
  channel.from->events.Set(channel.send_player, next);
}

void Hosts::SendNext(Channel& channel, Nic& nic, LinkId link, Picos now) {
  if (!channel.queue.empty()) return wiring_.Transmit(channel, channel.queue.Pop(), now);
  while (!nic.alarms.empty() && nic.alarms.top().time <= now) {
    const Alarm alarm = nic.alarms.top();
    nic.alarms.pop();
    Sender& sender = pairs_[alarm.pair].sender;
    // The queue pair may have got an earlier alarm since, or its slot another message.
    if (sender.nic != link || sender.alarm != alarm.time) continue;
    sender.alarm = kForever;
    if (!sender.ready) Place(alarm.pair, now);
  }
  while (!nic.round.empty()) {
    auto turn = std::ranges::upper_bound(nic.round, nic.last_served, {}, &Turn::order);
    if (turn == nic.round.end()) turn = nic.round.begin();
    const uint32_t id = turn->pair;
    Sender& sender = pairs_[id].sender;
    if (sender.controller) sender.controller->CatchUp(now);
    const uint32_t room = Room(sender);
    const bool sends = room > 0 && PacedUntil(sender) <= now;
    if (sends) {
      if (!budget_.Spend()) return nic.round.clear();
      nic.last_served = sender.order;
      SendData(channel, id, room, now);
      if (Room(sender) > 0 && PacedUntil(sender) <= channel.free_at) return;
    }
    nic.round.erase(turn);
    sender.ready = false;
    Place(id, now);
    pairs_.Release(id);
    if (sends) return;
  }
}

void Hosts::SendData(Channel& channel, uint32_t id, uint32_t room, Picos now) {
  QueuePair& pair = pairs_[id];
  Sender& sender = pair.sender;
  // The last packet travels alone, so that the message ends when it does.
  const uint32_t before_last = sender.packets - 1 - sender.next;
  uint32_t count = 1;
  if (wiring_.has_trains() && before_last > 0) {
    count = std::min(sender.trains.Begin(sender.next, now), before_last);
    wiring_.activity().longest_train = std::max(wiring_.activity().longest_train, count);
  }
  const Bytes payload = before_last > 0 ? transport_.payload : pair.message.bytes - sender.next * transport_.payload;
  Packet packet{.hop = &pair.routes.hops[sender.next_hop],
                .sequence = sender.next,
                .bytes_each = static_cast<uint32_t>(payload) + header_bytes_,
                .telemetry = kNoTelemetry,
                .count = static_cast<uint16_t>(count),
                .kind = Kind::kData};
  sender.next_hop += pair.routes.hops_each;
  if (sender.next_hop == pair.routes.hops.size()) sender.next_hop = 0;
  wiring_.activity().data_packets += count;
  if (sender.next < sender.furthest) ++wiring_.activity().retransmissions;
  sender.next += count;
  sender.furthest = std::max(sender.furthest, sender.next);

  if (packets_per_ack_ > 1 && sender.next % packets_per_ack_ != 0 && before_last > 0 && room > count) {
    packet.kind = Kind::kQuietData;
  } else {
    sender.requested = sender.next;
  }
  if (carries_telemetry_) {
    packet.telemetry = telemetry_.Acquire();
    Telemetry& telemetry = telemetry_[packet.telemetry];
    telemetry.sent_at = now;
    telemetry.ports.clear();
    telemetry.utilization = 0;
  }
  ++pair.holds;
  ++packets_in_network_;
  wiring_.Transmit(channel, packet, now);
  sender.last_sent_at = now;
  sender.last_sent_for = channel.free_at - now;
}

void Hosts::Place(uint32_t id, Picos now) {
  QueuePair& pair = pairs_[id];
  Sender& sender = pair.sender;
  if (Room(sender) == 0) {
    if (sender.loses_from == kForever || sender.finished()) return;
    return now < Deadline(pair) ? SetAlarm(id, Deadline(pair)) : TimeOut(id, now);
  }
  if (const Picos paced_until = PacedUntil(sender); paced_until > now) return SetAlarm(id, paced_until);
  sender.ready = true;
  ++pair.holds;
  std::vector<Turn>& round = nics_[sender.nic].round;
  round.insert(std::ranges::upper_bound(round, sender.order, {}, &Turn::order), {sender.order, id});
}

[[gnu::noinline]] void Hosts::SetAlarm(uint32_t id, Picos time) {
  Sender& sender = pairs_[id].sender;
  if (time >= sender.alarm) return;
  sender.alarm = time;
  nics_[sender.nic].alarms.push({time, id});
}

[[gnu::noinline]] void Hosts::TimeOut(uint32_t id, Picos now) {
  QueuePair& pair = pairs_[id];
  if (++pair.sender.timeouts > kMostTimeouts) {
    return budget_.Fail(BadInput("rank ", pair.message.source, " gave up on a message to rank ",
                                 pair.message.destination, " after ", kMostTimeouts,
                                 " timeouts in a row; too few packets get through"));
  }
  const absl::Status rerouted = pairs_.Reroute(id, now);
  if (!rerouted.ok()) return budget_.Fail(rerouted);
  Rewind(pair.sender);
  pair.sender.alarm = kForever;
  Start(id, now);
}

void Hosts::Rewind(Sender& sender) const {
  sender.requested = sender.next = sender.acknowledged;
  if (const std::optional<Bytes> chunk = transport_.rewind_chunk) {
    sender.next -= *chunk == 0 ? sender.next : sender.next % WholePackets(*chunk, transport_.payload);
  }
}

uint32_t Hosts::Room(const Sender& sender) const {
  if (sender.next == sender.packets || sender.finished()) return 0;
  int64_t window = sender.window;
  if (sender.controller && transport_.window_follows_rate && transport_.windowed) {
    window =
        static_cast<int64_t>(std::ceil(sender.window * sender.controller->rate() / sender.controller->line_rate()));
  }
  const int64_t room = window - std::max<int64_t>(0, int64_t{sender.next} - sender.acknowledged);
  // A window that has shrunk can close on packets that asked for no acknowledgement.
  if (room <= 0) return sender.requested > sender.acknowledged ? 0 : 1;
  return static_cast<uint32_t>(room);
}

Picos Hosts::PacedUntil(const Sender& sender) const {
  Picos until = 0;
  // Counted from the start, so that a packet that had to wait its turn does not delay the rest.
  if (sender.pace_slowdown > 1) {
    const double on_wire = static_cast<double>(wiring_.channel(sender.nic).TimeOf(transport_.payload + header_bytes_));
    until = sender.started_at + static_cast<Picos>(std::min(sender.next * on_wire * sender.pace_slowdown, 0x1p55));
  }
  if (!sender.controller || !transport_.paced) return until;
  const double slowdown = sender.controller->line_rate() / sender.controller->rate();
  return std::max(until, sender.last_sent_at + static_cast<Picos>(std::min(
                                                   static_cast<double>(sender.last_sent_for) * slowdown, 0x1p55)));
}

}  // namespace orrery::cluster::packet
