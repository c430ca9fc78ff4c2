#include "engine/cluster/network/packet/fast_forward.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace orrery::cluster::packet {
namespace {

double TotalWait(const Routes& routes) {
  double total = 0;
  for (const Hop& hop : routes.hops) total += hop.queued_byte_ps;
  return total;
}

}  // namespace

FastForward::FastForward(const Parts& parts, Evidence evidence, std::span<const uint32_t> pairs,
                         std::vector<LinkId> links)
    : parts_(parts), pairs_(pairs.begin(), pairs.end()), links_(std::move(links)), recurrence_(parts, pairs_, links_) {
  if (evidence == Evidence::kSettledRates) state_ = NewState();
  for (const uint32_t id : pairs_) {
    std::vector<double>& waits = first_waits_.emplace_back();
    for (const Hop& hop : parts_.pairs[id].routes.hops) waits.push_back(hop.queued_byte_ps);
  }
}

SteadyState FastForward::NewState() const {
  const auto packet_bytes = static_cast<uint32_t>(parts_.transport.payload) + parts_.transport.header_bytes();
  std::vector<FlowScale> scales;
  Picos longest = 0;
  for (const uint32_t id : pairs_) {
    const QueuePair& pair = parts_.pairs[id];
    Picos jitter = 0;
    for (const Hop& hop : std::span(pair.routes.hops).first(pair.routes.hops_each / 2)) {
      jitter += parts_.wiring.channel(hop.link).full_packet_time();
    }
    scales.push_back({static_cast<double>(packet_bytes), static_cast<double>(parts_.hosts.packets_per_ack()),
                      static_cast<double>(pair.round_trip), static_cast<double>(jitter)});
    longest = std::max(longest, pair.round_trip);
  }
  return {std::move(scales), WindowFor(longest), UsesEcn(parts_.transport.rate_control)};
}

Picos FastForward::Review(Picos now) {
  Picos jump = now >= next_look_ ? ReviewPeriod(now) : 0;
  if (jump == 0 && state_ && now >= next_reading_) jump = ReviewRates(now);
  if (jump == 0) return state_ ? std::min(next_look_, next_reading_) : next_look_;
  Lift(now);
  return now + jump;
}

Picos FastForward::ReviewPeriod(Picos now) {
  const Recurrence::Finding finding = recurrence_.Look(now);
  next_look_ = finding.next_look;
  if (finding.begins_period) period_start_ = Read(now);
  if (!finding.ends_period) return 0;
  first_ = period_start_;
  last_ = Read(now);
  is_exact_ = true;
  return LongestJump(now, kForever);
}

Picos FastForward::ReviewRates(Picos now) {
  state_->Add(Read(now));
  next_reading_ = now + state_->window();
  const Picos allowance = state_->Allowance();
  // A rate that waits for a timer only looks settled.
  const auto waits = [&](uint32_t id) {
    const RateController* controller = parts_.pairs[id].sender.controller.get();
    return controller != nullptr && 2 * controller->timer_period() > state_->window();
  };
  if (allowance == 0 || std::ranges::any_of(pairs_, waits)) return 0;
  first_ = state_->first();
  last_ = state_->last();
  is_exact_ = false;
  // Then at least the first flow, and all that go at its rate, land in the phase that they would have had.
  grain_ = parts_.hosts.packets_per_ack() / RateOf(0);
  const Picos jump = LongestJump(now, allowance);
  // Every such jump disturbs the order of packets a little, so one that saves little is not made.
  return jump < 2 * (last_.time - first_.time) ? 0 : jump;
}

Reading FastForward::Read(Picos now) const {
  Reading reading{.time = now};
  for (const uint32_t id : pairs_) {
    const Sender& sender = parts_.pairs[id].sender;
    reading.flows.push_back({static_cast<double>(sender.acknowledged), static_cast<double>(sender.last_heard_at),
                             static_cast<double>(sender.acks_heard), sender.rate_sum,
                             TotalWait(parts_.pairs[id].routes)});
  }
  for (const LinkId link : links_) {
    const Channel& channel = parts_.wiring.channel(link);
    reading.links.push_back({channel.mark_chances, static_cast<double>(channel.congestion.pauses),
                             static_cast<double>(channel.congestion.paused_ns)});
  }
  return reading;
}

// In packets a ps.
double FastForward::RateOf(size_t flow) const {
  const Reading::Flow& first = first_.flows[flow];
  const Reading::Flow& last = last_.flows[flow];
  return (last.acknowledged - first.acknowledged) / (last.heard_at - first.heard_at);
}

Picos FastForward::LongestJump(Picos now, Picos allowance) const {
  Picos longest = std::min(allowance, parts_.wiring.end_of_time() - now);
  for (size_t flow = 0; flow < pairs_.size(); ++flow) {
    if (last_.flows[flow].acknowledged == first_.flows[flow].acknowledged) return 0;
    longest = std::min(longest, parts_.hosts.LongestSkip(pairs_[flow], RateOf(flow), now));
  }
  return InGrains(longest);
}

// Leaves a time that it has returned as it is.
Picos FastForward::InGrains(Picos time) const {
  if (is_exact_) return time - time % (last_.time - first_.time);
  return std::min<Picos>(time, std::llround(std::floor((static_cast<double>(time) + 1) / grain_) * grain_));
}

void FastForward::Lift(Picos now) {
  parts_.wiring.DeliverMail();
  jumped_at_ = now;
  turns_.clear();
  for (const LinkId link : links_) {
    const Channel& channel = parts_.wiring.channel(link);
    const Picos turn = channel.from->turns.time_of(channel.from_port);
    turns_.push_back(turn == channel.from->turns.never() ? kForever : turn);
    channel.SetTurn(kForever);
    channel.to->arrivals.Set(channel.to_port, kForever);
  }
}

Picos FastForward::Land(Picos now, std::vector<QueueHistory::Stretch>& queues) {
  const Picos time = InGrains(std::max<Picos>(0, now - jumped_at_));
  absl::flat_hash_map<uint32_t, uint32_t> advances;
  for (size_t flow = 0; flow < pairs_.size(); ++flow) advances[pairs_[flow]] = AdvanceFlow(flow, time);
  const auto renumber = [&](Packet& packet) {
    packet.time += time;
    if (packet.telemetry != nullptr) packet.telemetry->Delay(time);
    if (!IsPfc(packet.kind())) packet.sequence += advances[packet.hop->queue_pair];
  };

  for (size_t index = 0; index < links_.size(); ++index) {
    const LinkId link = links_[index];
    Channel& channel = parts_.wiring.channel(link);
    channel.wire.ForEach(renumber);
    channel.queue.ForEach(renumber);
    for (Picos* moment : {&channel.free_at, &channel.open_at, &channel.paused_since, &channel.pfc_until}) {
      *moment = Delayed(*moment, time);
    }
    if (channel.from->is_switch) {
      queues.push_back(parts_.switches.Skip(link, jumped_at_, time));
    } else {
      parts_.hosts.SkipAlarms(link, time);
    }
    CountCongestion(index, time);
    parts_.wiring.WakeSender(channel, Delayed(turns_[index], time));
    if (!channel.wire.empty()) parts_.wiring.WakeReceiver(channel, channel.wire.front().time);
  }
  const Picos landed = std::exchange(jumped_at_, kForever) + time;
  recurrence_.Forget();
  next_look_ = landed + 1;
  if (state_ && is_exact_) state_ = NewState();
  if (state_ && !is_exact_) state_->Jumped(Read(landed));
  if (state_) next_reading_ = landed + state_->window();
  return next_look_;
}

// Returns how many packets it has skipped.
uint32_t FastForward::AdvanceFlow(size_t flow, Picos time) {
  const Reading::Flow& first = first_.flows[flow];
  const Reading::Flow& last = last_.flows[flow];
  // Which packets ask for an acknowledgement must stay as it is.
  const uint32_t grain = parts_.hosts.packets_per_ack();
  const auto packets = static_cast<uint32_t>(std::llround(RateOf(flow) * static_cast<double>(time) / grain)) * grain;
  const double share = packets / (last.acknowledged - first.acknowledged);
  parts_.hosts.Skip(pairs_[flow], time, packets);
  parts_.wiring.activity().data_packets += packets;
  parts_.wiring.activity().skipped_packets += packets;

  Routes& routes = parts_.pairs[pairs_[flow]].routes;
  CountBytes(routes, packets,
             grain == 1 ? packets : static_cast<uint32_t>(std::llround(share * (last.acks - first.acks))));

  // The waits are spread over the hops as they have been since the watch began.
  const std::vector<double>& before = first_waits_[flow];
  double watched = 0;
  for (size_t hop = 0; hop < before.size(); ++hop) watched += routes.hops[hop].queued_byte_ps - before[hop];
  const double growth = watched > 0 ? share * (last.queued_byte_ps - first.queued_byte_ps) / watched : 0;
  for (size_t hop = 0; hop < before.size(); ++hop) {
    routes.hops[hop].queued_byte_ps += growth * (routes.hops[hop].queued_byte_ps - before[hop]);
  }
  return packets;
}

void FastForward::CountBytes(const Routes& routes, uint32_t packets, uint32_t acks) {
  const Transport& transport = parts_.transport;
  const auto route_count = static_cast<uint32_t>(routes.hops.size() / routes.hops_each);
  for (uint32_t route = 0; route < route_count; ++route) {
    const auto taken_by = [&](uint32_t all) { return Bytes{all / route_count + (route < all % route_count ? 1 : 0)}; };
    Bytes bytes = taken_by(packets) * (transport.payload + transport.header_bytes());
    for (const Hop& hop : std::span(routes.hops).subspan(size_t{route} * routes.hops_each, routes.hops_each)) {
      Channel& channel = parts_.wiring.channel(hop.link);
      channel.counted_bytes += bytes;
      if (!channel.to->is_switch) bytes = taken_by(acks) * transport.ack_bytes();
    }
  }
}

void FastForward::CountCongestion(size_t index, Picos time) {
  const Reading::Link& first = first_.links[index];
  const Reading::Link& last = last_.links[index];
  const double share = static_cast<double>(time) / static_cast<double>(last_.time - first_.time);
  const LinkId link = links_[index];
  Channel& channel = parts_.wiring.channel(link);
  channel.congestion.marks += std::llround(share * (last.mark_chances - first.mark_chances));

  const int64_t pauses = std::llround(share * (last.pauses - first.pauses));
  if (pauses == 0) return;
  const Nanos period = time / kPicosPerNano / pauses;
  const Nanos paused_ns = std::llround(share * (last.paused_ns - first.paused_ns));
  channel.congestion.pauses += pauses;
  channel.congestion.paused_ns += paused_ns;
  parts_.wiring.channel(Opposite(link)).counted_bytes += 2 * pauses * kPfcFrameBytes;
  // The log gets them evenly spaced, starting from the state that the link is in.
  const bool is_paused = channel.open_at == kForever;
  const Nanos change = std::clamp<Nanos>(is_paused ? period - paused_ns / pauses : paused_ns / pauses, 0, period);
  for (int64_t i = 0; i < pauses; ++i) {
    const Nanos start = jumped_at_ / kPicosPerNano + i * period;
    parts_.wiring.activity().Record(PauseRecord{start, link, !is_paused});
    parts_.wiring.activity().Record(PauseRecord{start + change, link, is_paused});
  }
}

}  // namespace orrery::cluster::packet
