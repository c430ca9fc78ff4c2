#include "engine/cluster/network/packet/queue_pairs.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"

namespace orrery::cluster::packet {
namespace {

constexpr Bytes kMostPackets = Bytes{1} << 31;

}  // namespace

absl::StatusOr<uint32_t> QueuePairs::Open(const Message& message, Nanos now, double pace_ns) {
  const Bytes packets = transport_.PacketsFor(message.bytes);
  if (packets > kMostPackets) {
    return OverLimit("rank ", message.source, " sends rank ", message.destination, " a message of ", packets,
                     " packets, and the packet network's limit is ", kMostPackets, "; raise `payload_bytes`");
  }
  const Picos start = now * kPicosPerNano;
  ASSIGN_OR_RETURN(const PathSize own, paths_.Measure(message.source, message.destination, start >= failure_time_));
  const PathSize& sized_for = transport_.one_window_for_all ? paths_.Largest() : own;
  const auto window = static_cast<uint32_t>(std::min(transport_.PacketsFor(sized_for.window), kMostPackets));
  const auto wire_bytes = static_cast<double>(message.bytes + packets * transport_.header_bytes());

  const uint32_t id = pairs_.Acquire();
  QueuePair& pair = pairs_[id];
  pair = {.sender = {.packets = static_cast<uint32_t>(packets),
                     .window = transport_.windowed ? window : UINT32_MAX,
                     .last_sent_at = start,
                     .started_at = start},
          .receiver = {.packets = static_cast<uint32_t>(packets)},
          .serial = opened_++,
          .routes = std::move(pair.routes),
          .message = message,
          .start = now,
          .unloaded = own.round_trip / kPicosPerNano + FloorNanos(wire_bytes / own.bytes_per_ps / kPicosPerNano),
          .round_trip = sized_for.round_trip,
          .window_bytes = sized_for.window};
  RETURN_IF_ERROR(Route(id, start));
  const Channel& nic = wiring_.channel(pair.sender.nic);
  pair.sender.pace_slowdown = pace_ns * kPicosPerNano / (wire_bytes * nic.grains_per_byte * nic.grain);
  StartController(pair);
  return id;
}

absl::Status QueuePairs::Route(uint32_t id, Picos now) {
  QueuePair& pair = pairs_[id];
  RETURN_IF_ERROR(paths_.Find(pair, id, now >= failure_time_, pair.routes));
  pair.sender.loses_from = kForever;
  for (const Hop& hop : pair.routes.hops) {
    wiring_.Use(hop.link);
    const Channel& channel = wiring_.channel(hop.link);
    if (channel.unreliable)
      pair.sender.loses_from = std::min(pair.sender.loses_from, channel.loss > 0 ? 0 : channel.down_at);
  }
  pair.sender.next_hop = 0;
  pair.sender.nic = pair.routes.hops.front().link;
  return absl::OkStatus();
}

absl::Status QueuePairs::Reroute(uint32_t id, Picos now) {
  QueuePair& pair = pairs_[id];
  if (now < failure_time_ || pair.routes.avoid_failure) return absl::OkStatus();
  pair.failed_routes = std::exchange(pair.routes, {});
  RETURN_IF_ERROR(Route(id, now));
  StartController(pair);
  return absl::OkStatus();
}

void QueuePairs::StartController(QueuePair& pair) {
  const Channel& nic = wiring_.channel(pair.sender.nic);
  const double line_rate = 1 / (nic.grains_per_byte * static_cast<double>(nic.grain));
  if (transport_.rate_control == RateControl::kNone) return;
  pair.sender.controller = MakeRateController(
      transport_.rate_control,
      {transport_.tuning, line_rate, pair.round_trip, pair.window_bytes, Random(~seed_, pair.serial)});
}

void QueuePairs::Close(uint32_t id) {
  const QueuePair& pair = pairs_[id];
  PacketActivity& activity = wiring_.activity();
  for (const Routes* routes : {&pair.failed_routes, &pair.routes}) {
    for (const Hop& hop : routes->hops) {
      if (hop.queued_byte_ps == 0) continue;
      // Sums of whole numbers do not depend on their order.
      const double byte_ns = std::ceil(hop.queued_byte_ps / kPicosPerNano);
      wiring_.channel(hop.link).congestion.queued_byte_ns += byte_ns;
      activity.Blame({hop.link, pair.message.source, pair.message.destination}, byte_ns);
    }
  }
  pairs_.Release(id);
}

}  // namespace orrery::cluster::packet
