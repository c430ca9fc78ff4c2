#include "engine/cluster/network/packet/switches.h"

#include <algorithm>

#include "engine/cluster/network/packet/buffer_plan.h"

namespace orrery::cluster::packet {
namespace {

void AwaitTurn(const Channel& channel) { channel.SetTurn(channel.queue.empty() ? kForever : channel.ready_at()); }

}  // namespace

Switches::Switches(const Scenario& scenario, const Router& router, Picos longest_round_trip, Wiring& wiring)
    : wiring_(wiring),
      control_(scenario.transport.rate_control),
      reports_(control_ == RateControl::kHpcc || control_ == RateControl::kHpccPint),
      acks_first_(scenario.transport.switching.acks_first),
      keeps_history_(scenario.queue_history),
      longest_round_trip_(longest_round_trip),
      states_(wiring.nodes().size()),
      ports_(router.links().size()),
      signals_(router.links().size()) {
  BufferPlan plan = PlanBuffers(*scenario.fabric, scenario.transport);
  for (NodeId node = 0; node < states_.size(); ++node) states_[node].buffer = plan.buffers[node];
  accounts_ = std::move(plan.accounts);
  const Switching& switching = scenario.transport.switching;
  for (LinkId link = 0; link < ports_.size(); ++link) {
    signals_[link].bytes_per_ps = router.links()[link].bytes_per_ns / kPicosPerNano;
    signals_[link].ecn = switching.EcnAt(scenario.fabric->cables[link / 2].bits_per_second);
    if (switching.marks_ecn) ports_[link].mark_above = signals_[link].ecn.low;
    Bytes& least_calm = states_[router.links()[link].to].least_calm;
    least_calm = std::min(least_calm, accounts_[link].calm);
  }
}

void Switches::Run(Node& node, Picos horizon) {
  if (!states_[node.id].pressed) RunCalm(node, horizon);
  if (states_[node.id].pressed) RunPressed(node, horizon);
}

[[gnu::noinline, gnu::flatten]] void Switches::RunCalm(Node& node, Picos horizon) {
  uint64_t events = 0;
  for (Picos now = node.arrivals.earliest(); now < horizon; now = node.arrivals.earliest(), ++events) {
    const LinkId link = node.links[node.arrivals.winner()];
    Channel& in = wiring_.channel(link);
    BufferAccount& account = accounts_[link];
    // The account still holds packets that have left by now.
    if (account.held + in.wire.front().bytes() > account.calm) [[unlikely]] {
      SendBacklogs(node, now);
      if (account.held + in.wire.front().bytes() > account.calm) return Press(node);
    }
    Packet packet = Wiring::Receive(in);
    const LinkId out_link = IsPfc(packet.kind()) ? Opposite(link) : (++packet.hop)->link;
    Channel& out = wiring_.channel(out_link);
    SendBacklog(out_link, now);
    if (IsPfc(packet.kind())) [[unlikely]] {
      wiring_.ObeyPfc(out_link, packet.kind(), now);
      AwaitTurn(out);
    } else if (!PassThrough(out, packet, now)) {
      account.held += packet.bytes();
      Enqueue(out_link, packet, now);
      // A turn that is set may be too early, which SendBacklogs() puts right.
      if (node.turns.time_of(out.from_port) == node.turns.never()) AwaitTurn(out);
    }
  }
  SendBacklogs(node, horizon);
  node.shard->events += events;
}

void Switches::SendBacklog(LinkId link, Picos before) {
  const Channel& out = wiring_.channel(link);
  while (!out.queue.empty() && out.ready_at() < before) {
    const Packet packet = Dequeue(link, out.ready_at());
    accounts_[packet.hop[-1].link].held -= packet.bytes();
  }
}

[[gnu::noinline, gnu::flatten]] void Switches::SendBacklogs(Node& node, Picos before) {
  while (node.turns.earliest() < before) {
    const LinkId link = Opposite(node.links[node.turns.winner()]);
    SendBacklog(link, before);
    AwaitTurn(wiring_.channel(link));
  }
}

[[gnu::noinline]] void Switches::Press(Node& node) {
  State& state = states_[node.id];
  state.pressed = true;
  state.buffer.Clear();
  for (const LinkId link : node.links) state.buffer.Count(accounts_[link]);
  node.shard->pressed_switches.push_back(node.id);
}

[[gnu::noinline, gnu::flatten]] void Switches::RunPressed(Node& node, Picos horizon) {
  State& state = states_[node.id];
  uint64_t events = 0;
  HandleInOrder(
      node, horizon, events, [&](LinkId link, Picos now) { Arrive(link, state, now); },
      [&](LinkId link, Picos now) { Depart(link, state, now); });
  node.shard->events += events;
  // At half the limit, so that a queue that hovers there does not change the state back and forth.
  state.pressed = state.paused_ports > 0 || 2 * state.buffer.pooled() > state.least_calm - SharedBuffer::kReserve;
}

void Switches::Arrive(LinkId link, State& state, Picos now) {
  Packet packet = Wiring::Receive(wiring_.channel(link));
  if (IsPfc(packet.kind())) [[unlikely]] {
    wiring_.ObeyPfc(Opposite(link), packet.kind(), now);
    return AwaitTurn(wiring_.channel(Opposite(link)));
  }
  const LinkId out_link = (++packet.hop)->link;
  Channel& out = wiring_.channel(out_link);
  if (PassThrough(out, packet, now)) return;

  BufferAccount& account = accounts_[link];
  if (!state.buffer.Admit(account, packet.bytes())) [[unlikely]] {
    return Wiring::Drop(out, packet);
  }
  if (SharedBuffer::ShouldPause(account)) [[unlikely]] {
    account.paused = true;
    ++state.paused_ports;
    wiring_.SendPfc(link, Kind::kPause, now);
  }
  const bool is_first = out.queue.empty();
  Enqueue(out_link, packet, now);
  if (is_first) AwaitTurn(out);
}

void Switches::Depart(LinkId link, State& state, Picos now) {
  const Channel& out = wiring_.channel(link);
  // A frame that goes ahead of the queue may have taken this turn.
  if (out.free_at > now) return AwaitTurn(out);
  const Packet packet = Dequeue(link, now);
  AwaitTurn(out);

  const LinkId in_link = packet.hop[-1].link;
  BufferAccount& account = accounts_[in_link];
  state.buffer.Release(account, packet.bytes());
  if (state.buffer.ShouldResume(account)) [[unlikely]] {
    account.paused = false;
    --state.paused_ports;
    wiring_.SendPfc(in_link, Kind::kResume, now);
  }
}

bool Switches::PassThrough(Channel& out, const Packet& packet, Picos now) {
  const bool is_free = out.queue.empty() && out.ready_at() <= now;
  if (!is_free && (!acks_first_ || IsData(packet.kind()))) return false;
  Forward(out, packet, std::max(now, out.free_at));
  return true;
}

void Switches::Enqueue(LinkId link, const Packet& packet, Picos now) {
  Port& port = ports_[link];
  if (now >= port.interval_end) CloseInterval(link, now);
  port.queued += packet.bytes();
  port.interval_peak = std::max(port.interval_peak, port.queued);
  wiring_.channel(link).queue.Push(packet);
}

Packet Switches::Dequeue(LinkId link, Picos now) {
  Channel& out = wiring_.channel(link);
  Packet packet = out.queue.Pop();
  Port& port = ports_[link];
  if (now >= port.interval_end) CloseInterval(link, now);
  port.queued -= packet.bytes();
  packet.hop->queued_byte_ps += static_cast<double>(now - packet.time) * packet.bytes();
  if (port.queued > port.mark_above && IsData(packet.kind()) && Marks(link)) packet.Mark();
  Forward(out, packet, now);
  return packet;
}

void Switches::Forward(Channel& out, const Packet& packet, Picos start) {
  if (reports_) Report(packet.hop->link, packet, start);
  wiring_.Transmit(out, packet, start);
}

[[gnu::noinline]] bool Switches::Marks(LinkId link) {
  const EcnCurve& ecn = signals_[link].ecn;
  Port& port = ports_[link];
  Channel& channel = wiring_.channel(link);
  if (!std::exchange(port.has_marked, true)) channel.from->shard->marking_links.push_back(link);
  double chance = 1;
  if (port.queued <= ecn.high) {
    chance = ecn.chance_at_high * static_cast<double>(port.queued - ecn.low) / static_cast<double>(ecn.high - ecn.low);
  }
  if (chance == 0) return false;
  channel.mark_chances += chance;
  const bool marks = channel.random.Chance(chance);
  channel.congestion.marks += marks ? 1 : 0;
  return marks;
}

// NOLINTNEXTLINE(*-value-param)
[[gnu::noinline]] void Switches::Report(LinkId link, Packet packet, Picos now) {
  PortSignals& port = signals_[link];
  const Bytes queued = ports_[link].queued;
  if (control_ == RateControl::kHpcc) {
    if (!IsData(packet.kind())) return;
    return packet.telemetry->ports.push_back({now, wiring_.channel(link).sent_bytes, queued, port.bytes_per_ps});
  }
  if (IsData(packet.kind())) {
    // The bytes sent and queued, over what a round trip holds, as a moving average over that time.
    const auto span = static_cast<double>(longest_round_trip_);
    const double weight = std::min(1.0, static_cast<double>(now - port.last_sent_at) / span);
    const double load = static_cast<double>(port.last_sent_bytes) + weight * static_cast<double>(queued);
    port.utilization = (1 - weight) * port.utilization + load / (port.bytes_per_ps * span);
    double& busiest = packet.telemetry->utilization;
    busiest = std::max(busiest, port.utilization);
    port.last_sent_at = now;
    port.last_sent_bytes = 0;
  }
  port.last_sent_bytes += packet.bytes();
}

// Called before the depth changes, so it has stood since the interval's last packet.
[[gnu::noinline]] void Switches::CloseInterval(LinkId link, Picos now) {
  Port& port = ports_[link];
  if (!keeps_history_) {
    port.interval_end = kForever;
    return;
  }
  const Nanos interval = wiring_.activity().queues.interval();
  const Nanos ended = port.interval_end / kPicosPerNano;
  const Nanos begun = now / kPicosPerNano / interval * interval;
  std::vector<QueueHistory::Stretch>& stretches = wiring_.channel(link).from->shard->queues;
  if (port.interval_peak >= QueueHistory::kLeastBytes)
    stretches.push_back({ended - 1, ended - 1, link, port.interval_peak});
  if (port.queued >= QueueHistory::kLeastBytes && ended < begun)
    stretches.push_back({ended, begun - 1, link, port.queued});
  port.peak = std::max(port.peak, port.interval_peak);
  port.last_interval_peak = std::exchange(port.interval_peak, port.queued);
  port.interval_end = (begun + interval) * kPicosPerNano;
}

Switches::Flushed Switches::Flush(LinkId link) {
  const Port port = std::exchange(ports_[link], {.mark_above = ports_[link].mark_above});
  const Bytes peak = std::max(port.peak, port.interval_peak);
  Bytes& overall = wiring_.channel(link).congestion.peak_queue;
  overall = std::max(overall, peak);
  const Nanos last = port.interval_end / kPicosPerNano - 1;
  return {peak, {last, last, link, keeps_history_ ? port.interval_peak : 0}};
}

QueueHistory::Stretch Switches::Skip(LinkId link, Picos from, Picos time) {
  signals_[link].last_sent_at += time;
  Port& port = ports_[link];
  if (!keeps_history_) return {};
  // A queue that has not formed for a whole interval does not recur.
  const bool recurs =
      port.queued > 0 || port.interval_end + wiring_.activity().queues.interval() * kPicosPerNano > from;
  if (!recurs) return {};
  port.interval_end += time;
  return {from / kPicosPerNano, (from + time) / kPicosPerNano, link,
          std::max(port.interval_peak, port.last_interval_peak)};
}

void Switches::Restart() {
  std::vector<QueueHistory::Stretch> rests;
  for (const LinkId link : wiring_.used_links()) {
    rests.push_back(Flush(link).rest);
    signals_[link] = {.ecn = signals_[link].ecn, .bytes_per_ps = signals_[link].bytes_per_ps};
  }
  wiring_.activity().queues.Add(rests);
}

}  // namespace orrery::cluster::packet
