#include "engine/cluster/network/packet/packet_network.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/cluster/network/packet/deadlock.h"
#include "engine/cluster/network/packet/hosts.h"
#include "engine/cluster/network/packet/switches.h"

namespace orrery::cluster {
namespace packet {
namespace {

constexpr uint64_t kMostPacketsInNetwork = uint64_t{1} << 26;

// Small bursts, where trains would be furthest off, stay exact. The count starts again with each burst, since one that
// is simulated a second time must come out the same.
constexpr uint64_t kPacketsBeforeTrains = 1'000'000;

// The nodes run behind the agenda, by up to their lookahead. So a new message finds its host in the past, and a last
// acknowledgement is on its last wire before the agenda reaches its arrival.
class PacketNetwork final : public Network {
 public:
  PacketNetwork(const Scenario& scenario, Router& router, Agenda& agenda, EventBudget& budget)
      : transport_(scenario.transport),
        agenda_(agenda),
        budget_(budget),
        wiring_(scenario, router, static_cast<uint32_t>(transport_.payload) + transport_.header_bytes()),
        paths_(scenario, router),
        pairs_(scenario, paths_, wiring_),
        switches_(scenario, router, transport_.rate_control == RateControl::kHpccPint ? paths_.Largest().round_trip : 0,
                  wiring_, telemetry_),
        hosts_(transport_, wiring_, pairs_, telemetry_, budget) {}

  void SetOrigin(Nanos origin) override {
    origin_ = origin;
    const std::optional<LinkDown>& down = transport_.faults.link_down;
    if (!down) return;
    const Picos time = std::clamp<Nanos>(down->time - origin, 0, wiring_.end_of_time() / kPicosPerNano) * kPicosPerNano;
    pairs_.set_failure_time(time);
    wiring_.SetFailureTime(time);
  }

  void Send(const Message& message, double pace_ns) override {
    if (message.source == message.destination) return Announce(message.id, agenda_.now());
    if (agenda_.now() >= wiring_.end_of_time() / kPicosPerNano) return budget_.Fail(OutOfTime());
    const Picos now = agenda_.now() * kPicosPerNano;
    // The agenda drops its events while no message is in flight.
    if (in_flight_ == 0) next_tick_ = kNever;
    RunUntil(now);
    const absl::StatusOr<uint32_t> pair = pairs_.Open(message, agenda_.now(), pace_ns);
    if (!pair.ok()) return budget_.Fail(pair.status());
    ++in_flight_;
    hosts_.Start(*pair, now);
    AwaitTick();
  }

  void Handle(const Event& event) override {
    if (event.detail != tick_number_) return;
    next_tick_ = kNever;
    RunUntil(agenda_.now() * kPicosPerNano);
    AwaitTick();
  }

  TrafficTotals Restart() override {
    RunUntil(kForever - 1);
    TrafficTotals totals;
    if (!budget_.status().ok()) return totals;
    for (const LinkId link : wiring_.used_links()) {
      totals.links.push_back({link, static_cast<double>(wiring_.channel(link).sent_bytes)});
    }
    switches_.Restart();
    hosts_.Restart();
    wiring_.Restart();
    totals.packets = std::make_shared<PacketActivity>(std::exchange(wiring_.activity(), {}));
    return totals;
  }

 private:
  void RunUntil(Picos time) {
    while (wiring_.NextTick() <= time && budget_.status().ok()) {
      wiring_.Tick([&](Node& node, Picos horizon) {
        node.is_switch ? switches_.Run(node, horizon) : hosts_.Run(node, horizon);
      });
      for (const Packet& ack : wiring_.final_acks()) Complete(pairs_[ack.hop->queue_pair], CeilNanos(ack.time));
      wiring_.final_acks().clear();
      hosts_.DiscardLost();
      if (transport_.longest_train > 1 && wiring_.activity().data_packets > kPacketsBeforeTrains) {
        wiring_.AllowTrains();
      }
      if (hosts_.packets_in_network() > kMostPacketsInNetwork) {
        budget_.Fail(OverLimit("more than ", kMostPacketsInNetwork,
                               " packets are in the network at once; raise --payload, or use --backend flow"));
      }
    }
  }

  void Complete(QueuePair& pair, Nanos time) {
    if (std::exchange(pair.announced, true)) return;
    --in_flight_;
    const Message& message = pair.message;
    wiring_.activity().Record(MessageRecord{message.source, message.destination, message.source_port, message.bytes,
                                            pair.start, time - pair.start, pair.unloaded});
    Announce(message.id, time);
  }

  void Announce(uint32_t message, Nanos time) { agenda_.Push(time, {.kind = EventKind::kArrival, .subject = message}); }

  void AwaitTick() {
    if (in_flight_ == 0) return;
    if (wiring_.NextTick() == kForever) return budget_.Fail(Standstill());
    const Nanos time = CeilNanos(wiring_.NextTick());
    if (time >= next_tick_) return;
    next_tick_ = time;
    agenda_.Push(time, {.kind = EventKind::kNetwork, .detail = ++tick_number_});
  }

  absl::Status Standstill() const {
    const std::vector<NodeId> cycle = FindPauseCycle(wiring_);
    if (cycle.empty()) return OutOfTime();
    std::vector<std::string_view> remedies = {"a larger --buffer"};
    if (!transport_.windowed) remedies.emplace_back("a window (HAS_WIN 1)");
    if (transport_.rate_control == RateControl::kNone) remedies.emplace_back("--rate-control");
    return BadInput("PFC deadlock by ", FormatNanos(static_cast<double>(origin_ + agenda_.now())), ": switch ",
                    absl::StrJoin(cycle, " -> "), " -> ", cycle.front(),
                    "; each is paused by the next, and its own buffer is full of packets for it. Try ",
                    absl::StrJoin(remedies, " or "));
  }

  absl::Status OutOfTime() const {
    return OverLimit("communication goes on without a break for more than ",
                     FormatNanos(static_cast<double>(wiring_.end_of_time()) / kPicosPerNano),
                     ", the packet network's limit on this fabric; check the rates and sizes");
  }

  const Transport& transport_;
  Agenda& agenda_;
  EventBudget& budget_;
  Wiring wiring_;
  PathFinder paths_;
  QueuePairs pairs_;
  SlotPool<Telemetry> telemetry_;
  Switches switches_;
  Hosts hosts_;

  Nanos origin_ = 0;
  uint64_t in_flight_ = 0;  // messages whose arrival is not yet on the agenda
  Nanos next_tick_ = kNever;
  uint32_t tick_number_ = 0;  // only the latest counts
};

}  // namespace
}  // namespace packet

std::unique_ptr<Network> MakePacketNetwork(const Scenario& scenario, Router& router, Agenda& agenda,
                                           EventBudget& budget) {
  return std::make_unique<packet::PacketNetwork>(scenario, router, agenda, budget);
}

}  // namespace orrery::cluster
