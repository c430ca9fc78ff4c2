#include "engine/cluster/network/packet/recurrence.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"

namespace orrery::cluster::packet {

Recurrence::Finding Recurrence::Look(Picos now) {
  constexpr size_t kMostMomentsKept = 4096;
  if (now != moment_) {
    const Picos reached = parts_.pairs[pairs_[0]].sender.milestone_at;
    if (!awaits_milestone_) return {AwaitMilestone(now)};
    if (reached == kForever) {
      poll_interval_ *= 2;
      return {now + poll_interval_};
    }
    // The host lags by less than a round trip, so this is still ahead.
    moment_ = std::max(reached + poll_interval_ + parts_.pairs[pairs_[0]].round_trip, now + 1);
    return {moment_};
  }
  const std::optional<uint64_t> print = Fingerprint(now);
  const std::optional<uint64_t> expected = std::exchange(expected_, std::nullopt);
  if (!print) return {AwaitMilestone(now)};
  if (print == expected) return {.next_look = AwaitMilestone(now), .ends_period = true};
  if (seen_at_.size() == kMostMomentsKept) seen_at_.clear();
  const Picos before = std::exchange(seen_at_.try_emplace(*print, now).first->second, now);
  if (before == now) return {AwaitMilestone(now)};
  expected_ = print;
  moment_ = now + (now - before);
  return {.next_look = moment_, .begins_period = true};
}

void Recurrence::Forget() {
  awaits_milestone_ = false;
  moment_ = kForever;
  expected_.reset();
  seen_at_.clear();
}

Picos Recurrence::AwaitMilestone(Picos now) {
  Sender& sender = parts_.pairs[pairs_[0]].sender;
  const uint64_t stride = uint64_t{parts_.transport.windowed ? sender.window : 1} * parts_.hosts.packets_per_ack();
  sender.milestone = static_cast<uint32_t>(std::min<uint64_t>((sender.acknowledged / stride + 1) * stride, UINT32_MAX));
  sender.milestone_at = moment_ = kForever;
  awaits_milestone_ = true;
  return now + poll_interval_;
}

std::optional<uint64_t> Recurrence::Fingerprint(Picos now) {
  const auto can_repeat = [&](uint32_t id) {
    const Sender& sender = parts_.pairs[id].sender;
    return sender.pace_slowdown <= 1 && (!sender.controller || sender.controller->Fingerprint(0));
  };
  if (!std::ranges::all_of(pairs_, can_repeat)) return std::nullopt;

  // Nodes lag by different times, and must first be brought to the same moment.
  parts_.wiring.DeliverMail();
  for (const LinkId link : links_) {
    parts_.wiring.RunNode(*parts_.wiring.channel(link).to, [&](Node& node) {
      node.is_switch ? parts_.switches.Run(node, now) : parts_.hosts.Run(node, now);
    });
  }
  parts_.wiring.DeliverMail();

  uint64_t print = 0;
  const auto mix = [&](auto... values) { print = absl::HashOf(print, values...); };
  for (const uint32_t id : pairs_) {
    const Sender& sender = parts_.pairs[id].sender;
    const Receiver& receiver = parts_.pairs[id].receiver;
    if (!can_repeat(id)) return std::nullopt;
    const uint32_t base = sender.acknowledged;
    if (sender.controller) mix(sender.controller->Fingerprint(base));
    mix(base % parts_.hosts.packets_per_ack(), sender.next - base, sender.requested - base, receiver.expected - base,
        sender.next_hop, sender.ready, Delayed(sender.alarm, -now), sender.last_sent_at - now);
    for (const uint32_t early : receiver.early) mix(early - base);
  }
  const auto mix_packet = [&](const Packet& packet) {
    const uint32_t base = IsPfc(packet.kind()) ? 0 : parts_.pairs[packet.hop->queue_pair].sender.acknowledged;
    mix(packet.time - now, packet.hop, packet.kind(), packet.sequence - base);
    if (packet.telemetry != nullptr) mix(packet.telemetry->sent_at - now);
  };
  for (const LinkId link : links_) {
    const Channel& channel = parts_.wiring.channel(link);
    // A pause leaves the buffer in a state of its own, and so does a mark the rate control. With their counts in the
    // fingerprint, no period holds one.
    if (channel.open_at == kForever) return std::nullopt;
    mix(channel.congestion.pauses, UsesEcn(parts_.transport.rate_control) ? channel.mark_chances : 0);
    mix(std::max(channel.ready_at(), now) - now, parts_.hosts.last_served(link));
    channel.wire.ForEach(mix_packet);
    mix(link);
    channel.queue.ForEach(mix_packet);
  }
  return print;
}

}  // namespace orrery::cluster::packet
