#include "engine/cluster/network/packet/packet_network.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/cluster/network/packet/deadlock.h"
#include "engine/cluster/network/packet/hosts.h"
#include "engine/cluster/network/packet/shortcuts.h"
#include "engine/cluster/network/packet/switches.h"

namespace orrery::cluster {
namespace packet {
namespace {

// Chunks by dimension turn a nanosecond into several per cent, as it decides which of them meet next. NCCL's streams
// start together whatever came before.
Evidence EvidenceFor(const Scenario& scenario) {
  const auto has_collective = [](const Graph& graph) {
    return std::ranges::find(graph.ops(), OpKind::kCollective, &Op::kind) != graph.ops().end();
  };
  const bool has_chunks = !scenario.nccl && std::ranges::any_of(scenario.workload.graphs, has_collective);
  return has_chunks ? Evidence::kExactPeriod : Evidence::kSettledRates;
}

// The nodes run behind the agenda, by up to their lookahead. So a new message finds its host in the past, and a last
// acknowledgement is on its last wire before the agenda reaches its arrival. Whatever the shards leave behind is put in
// an order that does not depend on them.
class PacketNetwork final : public Network {
 public:
  PacketNetwork(const Scenario& scenario, Router& router, Agenda& agenda, EventBudget& budget, ThreadPool& threads)
      : transport_(scenario.transport),
        agenda_(agenda),
        budget_(budget),
        wiring_(scenario, router, threads),
        paths_(scenario, router),
        pairs_(scenario, paths_, wiring_),
        switches_(scenario, router, transport_.rate_control == RateControl::kHpccPint ? paths_.Largest().round_trip : 0,
                  wiring_),
        hosts_(transport_, wiring_, pairs_) {
    if (scenario.shortcuts && !transport_.HasFaults(*scenario.fabric)) {
      shortcuts_.emplace(Parts{transport_, wiring_, pairs_, switches_, hosts_}, EvidenceFor(scenario));
    }
  }

  void SetOrigin(Nanos origin) override {
    origin_ = origin;
    const std::optional<LinkDown>& down = transport_.faults.link_down;
    if (!down) return;
    const Picos time = std::clamp<Nanos>(down->time - origin, 0, wiring_.end_of_time() / kPicosPerNano) * kPicosPerNano;
    pairs_.set_failure_time(time);
    wiring_.SetFailureTime(time);
  }

  void Send(const Message& message, double pace_ns) override {
    if (message.source == message.destination) {
      return agenda_.Push(agenda_.now(), {.kind = EventKind::kArrival, .subject = message.id});
    }
    if (agenda_.now() >= wiring_.end_of_time() / kPicosPerNano) return budget_.Fail(OutOfTime());
    // The agenda drops its events while no message is in flight.
    if (in_flight_ == 0) wakes_at_ = kNever;
    const absl::StatusOr<uint32_t> pair = pairs_.Open(message, agenda_.now(), pace_ns);
    if (!pair.ok()) return budget_.Fail(pair.status());
    ++in_flight_;
    starting_.push_back(*pair);
  }

  // A wake-up only makes the agenda stop, and so call Settle().
  void Handle(const Event& /*event*/) override {}

  void Settle() override {
    if (in_flight_ == 0) return;
    const Nanos now = agenda_.now();
    RunUntil(now * kPicosPerNano);
    if (shortcuts_) shortcuts_->transients().Arrive(now, [&](uint32_t id, Nanos time) { Announce(pairs_[id], time); });
    if (!starting_.empty()) Start(now * kPicosPerNano);
    for (; !arrivals_.empty() && arrivals_.top().time <= now; arrivals_.pop(), --in_flight_) {
      agenda_.Push(now, {.kind = EventKind::kArrival, .subject = arrivals_.top().message});
    }
    if (in_flight_ > 0 && budget_.status().ok()) AwaitNext();
  }

  TrafficTotals Restart() override {
    RunUntil(kForever - 1);
    TrafficTotals totals;
    if (!budget_.status().ok()) return totals;
    for (const LinkId link : wiring_.used_links()) {
      totals.links.push_back({link, static_cast<double>(wiring_.channel(link).carried_bytes())});
    }
    if (shortcuts_) shortcuts_->Restart();
    pairs_.Restart();
    switches_.Restart();
    hosts_.Restart();
    wiring_.Restart();
    totals.packets = std::make_shared<PacketActivity>(std::exchange(wiring_.activity(), {}));
    return totals;
  }

 private:
  struct Arrival {
    Nanos time;
    uint64_t serial;
    uint32_t message;

    auto operator<=>(const Arrival&) const = default;
  };

  void Start(Picos now) {
    if (shortcuts_) {
      while (shortcuts_->MakeWay(starting_, now)) RunUntil(now);
      shortcuts_->Start(starting_, now);
    } else {
      for (const uint32_t pair : starting_) hosts_.Start(pair, now);
    }
    starting_.clear();
  }

  Picos NextReview() const { return shortcuts_ ? shortcuts_->NextReview() : kForever; }

  void RunUntil(Picos time) {
    while (budget_.status().ok()) {
      const Picos tick = wiring_.NextTick();
      const Picos review = NextReview();
      if (std::min(tick, review) > time) return;
      if (review < tick) {
        shortcuts_->Review();
      } else {
        wiring_.Tick([&](Node& node, Picos horizon) {
          node.is_switch ? switches_.Run(node, horizon) : hosts_.Run(node, horizon);
        });
      }
      CountPackets();
      CollectCongestion(std::min(tick, review));
      CollectEndings();
    }
  }

  // Empties one list of every shard into the first shard's, which the caller must clear.
  template <typename T>
  std::vector<T>& Gather(std::vector<T> Shard::* list) {
    std::vector<T>& all = wiring_.shards()[0].*list;
    for (Shard& shard : wiring_.shards().subspan(1)) {
      if ((shard.*list).empty()) continue;
      all.insert(all.end(), (shard.*list).begin(), (shard.*list).end());
      (shard.*list).clear();
    }
    return all;
  }

  // Hands the items of that list to `take`, in order of their keys.
  template <typename T, typename Key, typename Take>
  void Collect(std::vector<T> Shard::* list, Key key, Take take) {
    std::vector<T>& all = Gather(list);
    if (all.empty()) return;
    if (all.size() > 1) std::ranges::stable_sort(all, {}, key);
    for (const T& item : all) take(item);
    all.clear();
  }

  void CountPackets() {
    int64_t sent = 0;
    int64_t in_network = 0;
    for (Shard& shard : wiring_.shards()) {
      sent += std::exchange(shard.sent, 0);
      wiring_.activity().retransmissions += std::exchange(shard.sent_again, 0);
      in_network += shard.packets_in_network;
      budget_.Fail(shard.failure);
    }
    if (in_network > kMostPacketsInNetwork) {
      budget_.Fail(OverLimit("more than ", kMostPacketsInNetwork,
                             " packets are in the network at once; raise `payload_bytes`, or use `backend` flow"));
    }
    wiring_.activity().data_packets += sent;
    budget_.Spend(sent);
  }

  void CollectCongestion(Picos now) {
    PacketActivity& activity = wiring_.activity();
    Collect(&Shard::pauses, &PauseRecord::link, [&](const PauseRecord& pause) { activity.Record(pause); });
    std::vector<QueueHistory::Stretch>& queues = Gather(&Shard::queues);
    activity.queues.Add(queues);
    if (shortcuts_) shortcuts_->NoteQueues(queues);
    queues.clear();
    Collect(&Shard::marking_links, std::identity(), [&](LinkId link) {
      if (shortcuts_) shortcuts_->NoteMarking(link);
    });
    Collect(&Shard::pressed_switches, std::identity(), [&](NodeId node) {
      if (shortcuts_) shortcuts_->NotePressed(node, now);
    });
  }

  void CollectEndings() {
    const auto serial = [&](uint32_t id) { return pairs_[id].serial; };
    const auto time_and_serial = [&](const Packet& ack) { return std::pair(ack.time, serial(ack.hop->queue_pair)); };
    Collect(&Shard::final_acks, time_and_serial, [&](const Packet& ack) {
      const uint32_t id = ack.hop->queue_pair;
      if (std::exchange(pairs_[id].completed, true)) return;
      Announce(pairs_[id], CeilNanos(ack.time));
      if (shortcuts_) shortcuts_->NoteArrival(id, CeilNanos(ack.time));
    });
    std::vector<Packet>& spent = Gather(&Shard::spent);
    for (const Packet& packet : spent) hosts_.Discard(packet);
    spent.clear();
    Collect(&Shard::idle_pairs, serial, [&](uint32_t id) { pairs_.Close(id); });
    Collect(&Shard::given_up, serial, [&](uint32_t id) {
      const Message& message = pairs_[id].message;
      budget_.Fail(BadInput("rank ", message.source, " gave up on a message to rank ", message.destination, " after ",
                            kMostTimeouts, " timeouts in a row; too few packets get through"));
    });
  }

  void Announce(QueuePair& pair, Nanos time) {
    if (std::exchange(pair.announced, true)) return;
    // A follower that has caught up over a steady state may end a little sooner than its leader.
    time = std::max(time, agenda_.now());
    const Message& message = pair.message;
    wiring_.activity().Record(MessageRecord{message.source, message.destination, message.source_port, message.bytes,
                                            pair.start, time - pair.start, pair.unloaded});
    arrivals_.push({time, pair.serial, message.id});
  }

  void AwaitNext() {
    const Picos work = std::min(wiring_.NextTick(), NextReview());
    Nanos time = work == kForever ? kNever : CeilNanos(work);
    if (!arrivals_.empty()) time = std::min(time, arrivals_.top().time);
    if (shortcuts_) time = std::min(time, shortcuts_->transients().NextTime());
    if (time == kNever) return budget_.Fail(Standstill());
    time = std::max(time, agenda_.now());
    if (wakes_at_ > agenda_.now() && wakes_at_ <= time) return;
    wakes_at_ = time;
    agenda_.Push(time, {.kind = EventKind::kNetwork});
  }

  absl::Status Standstill() const {
    const std::vector<NodeId> cycle = FindPauseCycle(wiring_);
    if (cycle.empty()) return OutOfTime();
    std::vector<std::string_view> remedies = {"a larger `buffer_mib`"};
    if (!transport_.windowed) remedies.emplace_back("a window (HAS_WIN 1)");
    if (transport_.rate_control == RateControl::kNone) remedies.emplace_back("`rate_control`");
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
  Switches switches_;
  Hosts hosts_;
  std::optional<Shortcuts> shortcuts_;

  Nanos origin_ = 0;
  std::vector<uint32_t> starting_;  // the queue pairs of this instant's messages
  std::priority_queue<Arrival, std::vector<Arrival>, std::greater<>> arrivals_;
  uint64_t in_flight_ = 0;  // messages whose arrival is not yet on the agenda
  Nanos wakes_at_ = kNever;
};

}  // namespace
}  // namespace packet

std::unique_ptr<Network> MakePacketNetwork(const Scenario& scenario, Router& router, Agenda& agenda,
                                           EventBudget& budget, ThreadPool& threads) {
  return std::make_unique<packet::PacketNetwork>(scenario, router, agenda, budget, threads);
}

}  // namespace orrery::cluster
