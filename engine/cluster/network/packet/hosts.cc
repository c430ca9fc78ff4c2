#include "engine/cluster/network/packet/hosts.h"

#include <algorithm>
#include <cmath>

namespace orrery::cluster::packet {
namespace {

constexpr Picos kNackInterval = 500 * kMicrosecond;
constexpr Picos kTimeBetweenStalls = 1000 * kMicrosecond;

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

Hosts::Hosts(const Transport& transport, Wiring& wiring, QueuePairs& pairs)
    : transport_(transport),
      wiring_(wiring),
      pairs_(pairs),
      header_bytes_(transport.header_bytes()),
      ack_bytes_(transport.ack_bytes()),
      packets_per_ack_(WholePackets(transport.ack_interval, transport.payload)),
      carries_telemetry_(transport.telemetry_bytes() > 0),
      nics_(wiring.channels().size()),
      stalls_(wiring.nodes().size()) {}

void Hosts::Start(uint32_t pair, Picos now) {
  const LinkId link = pairs_[pair].sender.nic;
  pairs_[pair].sender.order = ++nics_[link].started;
  SetAlarm(pair, now);
  Channel& channel = wiring_.channel(link);
  if (!channel.queue.empty() || !nics_[link].round.empty()) return;
  wiring_.WakeSender(channel, std::max(nics_[link].alarms.top().time, channel.ready_at()));
}

[[gnu::flatten]] void Hosts::Run(Node& node, Picos horizon) {
  uint64_t events = 0;
  HandleInOrder(
      node, horizon, events, [&](LinkId link, Picos now) { Arrive(link, *node.shard, now); },
      [&](LinkId link, Picos now) { Serve(link, now); });
  node.shard->events += events;
}

void Hosts::Discard(const Packet& packet) {
  const uint32_t id = packet.hop->queue_pair;
  Shard& shard = *wiring_.channel(pairs_[id].sender.nic).from->shard;
  if (packet.telemetry != nullptr) shard.spare_telemetry.push_back(packet.telemetry);
  --shard.packets_in_network;
  Release(id, shard);
}

void Hosts::Release(uint32_t id, Shard& shard) {
  Sender& sender = pairs_[id].sender;
  if (--sender.holds == 0 && sender.finished()) shard.idle_pairs.push_back(id);
}

Picos Hosts::LongestSkip(uint32_t pair, double packets_per_ps, Picos now) const {
  const Sender& sender = pairs_[pair].sender;
  const double spare = 2.0 * (sender.next - sender.acknowledged + packets_per_ack_);
  double longest = (sender.packets - sender.next - spare) / packets_per_ps;
  if (const double gain = packets_per_ps * SupplyTime(sender) - 1; sender.pace_slowdown > 1 && gain > 0) {
    const double behind = static_cast<double>(now - sender.started_at) - (sender.next - spare) * SupplyTime(sender);
    longest = std::min(longest, behind / gain);
  }
  return static_cast<Picos>(std::clamp(longest, 0.0, 0x1p55));
}

void Hosts::Skip(uint32_t id, Picos time, uint32_t packets) {
  Sender& sender = pairs_[id].sender;
  Receiver& receiver = pairs_[id].receiver;
  for (uint32_t* count :
       {&sender.next, &sender.acknowledged, &sender.furthest, &sender.requested, &receiver.expected}) {
    *count += packets;
  }
  for (Picos* moment : {&sender.alarm, &sender.last_sent_at, &sender.last_heard_at}) *moment = Delayed(*moment, time);
  for (const uint32_t early : std::exchange(receiver.early, {})) receiver.early.insert(early + packets);
  if (sender.controller) sender.controller->Skip(time, packets);
}

void Hosts::SkipAlarms(LinkId link, Picos time) {
  for (auto old = std::exchange(nics_[link].alarms, {}); !old.empty(); old.pop()) {
    nics_[link].alarms.push({old.top().time + time, old.top().pair});
  }
}

void Hosts::Restart() {
  for (const LinkId link : wiring_.used_links()) stalls_[wiring_.channel(link).to->id].next_at = 0;
}

void Hosts::Arrive(LinkId link, Shard& shard, Picos now) {
  Packet packet = Wiring::Receive(wiring_.channel(link));
  if (IsData(packet.kind())) {
    if (transport_.faults.nic_stalls > 0) Stall(link, now);
    return ReceiveData(packet, shard, now);
  }
  if (!IsPfc(packet.kind())) return ReceiveAck(packet, now);
  wiring_.ObeyPfc(Opposite(link), packet.kind(), now);
  Serve(Opposite(link), now);
}

// A NIC that cannot hand packets to its host for a moment pauses its switch.
[[gnu::noinline]] void Hosts::Stall(LinkId link, Picos now) {
  Stalls& stalls = stalls_[wiring_.channel(link).to->id];
  if (stalls.count == transport_.faults.nic_stalls || now < stalls.next_at) return;
  stalls = {stalls.count + 1, now + Wiring::kShortPause + kTimeBetweenStalls};
  wiring_.SendPfc(link, Kind::kShortPause, now);
}

void Hosts::ReceiveData(Packet& packet, Shard& shard, Picos now) {
  Receiver& receiver = pairs_[packet.hop->queue_pair].receiver;
  receiver.saw_mark |= packet.marked();
  Kind answer = Kind::kNack;
  if (Accept(receiver, packet.sequence)) {
    // One that closes a gap is answered, because the packet that asked may have overtaken it.
    if (packet.kind() == Kind::kQuietData && receiver.expected <= packet.sequence + 1) return shard.Spend(packet);
    answer = receiver.expected == receiver.packets ? Kind::kFinalAck : Kind::kAck;
  } else {
    if (now < receiver.next_nack_at) return shard.Spend(packet);
    receiver.next_nack_at = now + kNackInterval;
  }
  packet.sequence = receiver.expected;
  packet.Set(answer, ack_bytes_, std::exchange(receiver.saw_mark, false));

  const LinkId link = (++packet.hop)->link;
  Channel& channel = wiring_.channel(link);
  if (transport_.switching.acks_first) return wiring_.Transmit(channel, packet, std::max(now, channel.free_at));
  if (channel.queue.empty() && channel.ready_at() <= now) {
    wiring_.Transmit(channel, packet, now);
  } else {
    channel.queue.Push(packet);
    if (channel.ready_at() <= now) return Serve(link, now);
  }
  AwaitChance(channel, nics_[link]);
}

// False if the packet has to be sent again because one before it is missing.
bool Hosts::Accept(Receiver& receiver, uint32_t sequence) const {
  if (sequence == receiver.expected) {
    ++receiver.expected;
    receiver.next_nack_at = 0;
    while (!receiver.early.empty() && receiver.early.erase(receiver.expected) > 0) ++receiver.expected;
  } else if (sequence > receiver.expected) {
    if (!transport_.switching.sprays) return false;
    receiver.early.insert(sequence);
  }
  return true;
}

void Hosts::ReceiveAck(const Packet& packet, Picos now) {
  const uint32_t id = packet.hop->queue_pair;
  Sender& sender = pairs_[id].sender;
  if (packet.sequence > sender.acknowledged) {
    if (packet.sequence >= sender.milestone) sender.milestone_at = std::min(sender.milestone_at, now);
    sender.acknowledged = packet.sequence;
    sender.last_heard_at = now;
    sender.timeouts = 0;
    if (!transport_.rewind_chunk) sender.next = std::max(sender.next, sender.acknowledged);
  }
  if (!sender.finished()) {
    if (packet.kind() == Kind::kNack && packet.sequence == sender.acknowledged) Rewind(sender);
    ++sender.acks_heard;
    if (sender.controller) {
      sender.controller->CatchUp(now);
      sender.controller->OnAck({now, sender.acknowledged, sender.next, packet.marked(), packet.telemetry});
      sender.rate_sum += sender.controller->rate();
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
  AwaitChance(channel, nic);
}

void Hosts::AwaitChance(const Channel& channel, const Nic& nic) {
  Picos next = channel.ready_at();
  if (channel.queue.empty() && nic.round.empty()) {
    next = nic.alarms.empty() ? kForever : std::max(next, nic.alarms.top().time);
  }
  channel.SetTurn(next);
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
  Shard& shard = *channel.from->shard;
  while (!nic.round.empty()) {
    auto turn = std::ranges::upper_bound(nic.round, nic.last_served, {}, &Turn::order);
    if (turn == nic.round.end()) turn = nic.round.begin();
    const uint32_t id = turn->pair;
    Sender& sender = pairs_[id].sender;
    if (sender.controller) sender.controller->CatchUp(now);
    const uint32_t room = Room(sender);
    const bool sends = room > 0 && PacedUntil(sender) <= now;
    if (sends) {
      // The run fails after this tick, which might otherwise fill the memory.
      if (shard.packets_in_network > kMostPacketsInNetwork && shard.sent > kMostPacketsInNetwork)
        return nic.round.clear();
      nic.last_served = sender.order;
      SendData(channel, id, room, now);
      if (Room(sender) > 0 && PacedUntil(sender) <= channel.free_at) return;
    }
    nic.round.erase(turn);
    sender.ready = false;
    Place(id, now);
    Release(id, shard);
    if (sends) return;
  }
}

void Hosts::SendData(Channel& channel, uint32_t id, uint32_t room, Picos now) {
  QueuePair& pair = pairs_[id];
  Sender& sender = pair.sender;
  Shard& shard = *channel.from->shard;
  const bool is_last = sender.next + 1 == sender.packets;
  const Bytes payload = is_last ? pair.message.bytes - sender.next * transport_.payload : transport_.payload;
  const bool is_quiet = packets_per_ack_ > 1 && (sender.next + 1) % packets_per_ack_ != 0 && !is_last && room > 1;
  Packet packet(is_quiet ? Kind::kQuietData : Kind::kData, static_cast<uint32_t>(payload) + header_bytes_);
  packet.hop = &pair.routes.hops[sender.next_hop];
  packet.sequence = sender.next;
  sender.next_hop += pair.routes.hops_each;
  if (sender.next_hop == pair.routes.hops.size()) sender.next_hop = 0;
  ++shard.sent;
  if (sender.next < sender.furthest) ++shard.sent_again;
  sender.furthest = std::max(sender.furthest, ++sender.next);
  if (!is_quiet) sender.requested = sender.next;
  if (carries_telemetry_) packet.telemetry = shard.NewTelemetry(now);
  ++sender.holds;
  ++shard.packets_in_network;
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
  ++sender.holds;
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
  Shard& shard = *wiring_.channel(pair.sender.nic).from->shard;
  if (++pair.sender.timeouts > kMostTimeouts) return shard.given_up.push_back(id);
  shard.failure.Update(pairs_.Reroute(id, now));
  if (!shard.failure.ok()) return;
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

double Hosts::SupplyTime(const Sender& sender) const {
  return static_cast<double>(wiring_.channel(sender.nic).full_packet_time()) * sender.pace_slowdown;
}

Picos Hosts::PacedUntil(const Sender& sender) const {
  Picos until = 0;
  // Counted from the start, so that a packet that had to wait its turn does not delay the rest.
  if (sender.pace_slowdown > 1) {
    until = sender.started_at + static_cast<Picos>(std::min(sender.next * SupplyTime(sender), 0x1p55));
  }
  if (!sender.controller || !transport_.paced) return until;
  const double slowdown = sender.controller->line_rate() / sender.controller->rate();
  return std::max(until, sender.last_sent_at + static_cast<Picos>(std::min(
                                                   static_cast<double>(sender.last_sent_for) * slowdown, 0x1p55)));
}

}  // namespace orrery::cluster::packet
