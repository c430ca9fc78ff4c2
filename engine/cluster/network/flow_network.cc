#include "engine/cluster/network/flow_network.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/cluster/network/connection_table.h"
#include "engine/cluster/network/fair_share.h"

namespace orrery::cluster {
namespace {

constexpr LinkId kNoLink = UINT32_MAX;
constexpr double kShareTolerance = 0.002;

class FlowNetwork final : public Network {
 public:
  FlowNetwork(const Transport& transport, bool whole_ns_packets, Router& router, Agenda& agenda, EventBudget& budget)
      : transport_(transport),
        packet_bytes_(static_cast<double>(transport.payload) + kHeaderBytes),
        whole_ns_packets_(whole_ns_packets),
        router_(router),
        agenda_(agenda),
        connections_(router, budget, /*with_return_paths=*/true),
        shares_(kShareTolerance) {
    shares_.set_all_at_once(true);
  }

  void Send(const Message& message, double pace_ns) override {
    auto* connection = connections_.Find(message, [&](const auto& opened) {
      return Measure(message, connections_.ForwardPath(opened), connections_.ReturnPath(opened));
    });
    if (connection == nullptr) return;
    const PathFacts& path = connection->facts;
    // Some symmetric loads are unstable, and must not be tipped over by rounding. ECMP leaves no symmetry to keep.
    if (path.drawn) shares_.set_all_at_once(false);
    const auto packets = static_cast<double>(transport_.PacketsFor(message.bytes));
    const double wire_bytes = static_cast<double>(message.bytes) + packets * kHeaderBytes;
    connection->forward_bytes += wire_bytes;
    connection->return_bytes += packets * kAckBytes;

    const double paced = pace_ns > 0 ? wire_bytes / pace_ns : std::numeric_limits<double>::infinity();
    const double cap = std::min(paced, path.Cap(wire_bytes, packet_bytes_, 0));
    const FlowId id = shares_.Add(connections_.ForwardPath(*connection), cap, connections_.ReturnPath(*connection),
                                  packets * kAckBytes / wire_bytes);
    if (id >= flows_.size()) flows_.resize(id + 1);
    flows_[id] = {.bytes_left = wire_bytes,
                  .counted_at = agenda_.now(),
                  .trailing_ns = path.TrailingNs(std::min(wire_bytes, packet_bytes_)),
                  .in_flight_bytes = static_cast<float>(std::min(wire_bytes, path.window_bytes)),
                  .message = message.id,
                  .wake_number = flows_[id].wake_number};
    // A sender that keeps below the slowest link builds no queue there.
    if (path.slow_link == kNoLink || paced <= 1.05 * path.bytes_per_ns) return;
    flows_[id].trailing_ns += TurnAt(connections_.ForwardPath(*connection).front());
    if (wire_bytes > path.window_bytes && path.slow_link_back != kNoLink) {
      BeginBursts(id, {path.slow_link, path.slow_link_back, cap,
                       std::min(paced, path.Cap(wire_bytes, packet_bytes_, path.ack_wait))});
    }
  }

  void Handle(const Event& event) override {
    const FlowId id = event.subject;
    Flow& flow = flows_[id];
    if (event.detail != flow.wake_number) return;
    if (flow.drained_at > agenda_.now()) return Wake(id);
    agenda_.Push(agenda_.now() + RoundNanos(flow.trailing_ns), {.kind = EventKind::kArrival, .subject = flow.message});
    shares_.Remove(id);
    if (flow.bursts) EndBursts(id);
  }

  void Expect(const Event& event) const override {
    __builtin_prefetch(&flows_[event.subject]);
    shares_.PrefetchFlow(event.subject);
  }

  void Settle() override {
    const Nanos now = agenda_.now();
    const std::span<const FlowId> moved = shares_.Solve();
    for (const FlowId id : moved) __builtin_prefetch(&flows_[id]);
    for (const FlowId id : moved) {
      Flow& flow = flows_[id];
      flow.bytes_left = std::max(0.0, flow.bytes_left - flow.rate * static_cast<double>(now - flow.counted_at));
      flow.counted_at = now;
      if (flow.rate == 0) WeighQueue(id);
      flow.rate = shares_.rate(id);
      flow.drained_at = now + RoundNanos(flow.bytes_left / flow.rate);
      // A flow that has slowed keeps its wake-up, which then finds it unfinished.
      if (flow.drained_at < flow.wakes_at) Wake(id);
    }
  }

  TrafficTotals Restart() override {
    TrafficTotals totals{.links = connections_.TakeTraffic(), .doubts = std::exchange(doubts_, {})};
    for (const LinkTraffic& used : totals.links) uses_[used.link] = {};
    shares_.set_all_at_once(true);
    return totals;
  }

 private:
  struct PathFacts {
    double bytes_per_ns = 0;  // of the slowest link
    double ns_per_byte = 0;   // summed over the other links
    double fixed_ns = 0;      // both ways' latency, and the acknowledgement's time on each link
    double window_bytes = 0;
    LinkId slow_link = kNoLink;       // the first of the slowest, if the NIC is faster and so fills its queue
    LinkId slow_link_back = kNoLink;  // its other direction, if the acknowledgements take it
    bool drawn = false;               // ECMP has chosen another path than the first
    double ack_wait = 0;              // behind a window that has just joined that queue, in round trips

    // From the end of the transfer until its last acknowledgement is back.
    double TrailingNs(double packet_bytes) const { return fixed_ns + packet_bytes * ns_per_byte; }

    // The mean rate of a message alone: the last window leaves at line rate, and each before it takes a round trip.
    double Cap(double wire_bytes, double packet_bytes, double wait) const {
      if (wire_bytes <= window_bytes) return bytes_per_ns;
      const double round_trip_ns = (1 + wait) * (TrailingNs(packet_bytes) + packet_bytes / bytes_per_ns);
      const double ns = (wire_bytes / window_bytes - 1) * round_trip_ns + window_bytes / bytes_per_ns;
      return std::min(bytes_per_ns, wire_bytes / ns);
    }
  };

  struct alignas(64) Flow {
    double bytes_left = 0;
    double rate = 0;
    Nanos counted_at = 0;
    Nanos drained_at = kNever;
    Nanos wakes_at = kNever;
    double trailing_ns = 0;
    float in_flight_bytes = 0;
    uint32_t message = 0;
    uint32_t wake_number = 0;  // only the latest wake-up counts
    bool bursts = false;
  };

  // A flow of several windows, each of which its NIC puts into the queue of a slower link.
  struct Bursts {
    LinkId link = 0;
    LinkId link_back = 0;
    double one_way_cap = 0;
    double two_way_cap = 0;
  };

  struct LinkUse {
    uint32_t bursting_flows = 0;
    uint32_t starts = 0;  // of messages, at the instant below
    Nanos started_at = -1;
  };

  // Messages that start together reach a queue a packet apart, and stay in that order. It matters because chunks in
  // perfect step are balanced on a knife's edge: from this offset they drift apart and fill each other's pauses.
  double TurnAt(LinkId nic) {
    LinkUse& use = uses_[nic];
    if (std::exchange(use.started_at, agenda_.now()) != agenda_.now()) use.starts = 0;
    return use.starts++ * TimeOnLink(router_.links()[nic], packet_bytes_);
  }

  // With bursts both ways, acknowledgements wait behind the other side's window, and the link then idles until they
  // are back (Zhang, Shenker and Clark, SIGCOMM 1991).
  void BeginBursts(FlowId id, const Bursts& bursts) {
    if (id >= bursts_.size()) bursts_.resize(id + 1);
    bursts_[id] = bursts;
    flows_[id].bursts = true;
    const bool first = uses_[bursts.link].bursting_flows++ == 0;
    if (uses_[bursts.link_back].bursting_flows == 0) return;
    shares_.SetCap(id, bursts.two_way_cap);
    if (first) CapBursts(bursts.link_back, &Bursts::two_way_cap);
    if (!doubts_.two_way_link) doubts_.two_way_link = bursts.link;
  }

  void EndBursts(FlowId id) {
    if (--uses_[bursts_[id].link].bursting_flows == 0) CapBursts(bursts_[id].link_back, &Bursts::one_way_cap);
  }

  void CapBursts(LinkId link, double Bursts::* cap) {
    if (uses_[link].bursting_flows == 0) return;
    for (const FlowId id : shares_.flows_on(link)) {
      if (flows_[id].bursts && bursts_[id].link == link) shares_.SetCap(id, bursts_[id].*cap);
    }
  }

  // One window fills the path. The others wait in the bottleneck's queue, unless their own NIC holds them back.
  void WeighQueue(FlowId id) {
    const std::optional<LinkId> link = shares_.InnerBottleneck(id);
    if (!link) return;
    const double queue = static_cast<double>(shares_.flows_on(*link).size() - 1) * flows_[id].in_flight_bytes;
    doubts_.Add({.deepest_queue = queue, .queue_link = *link});
  }

  double TimeOnLink(const Link& link, double bytes) const {
    const double ns = bytes / link.bytes_per_ns;
    return whole_ns_packets_ && ns >= 1 ? std::round(ns) : ns;
  }

  double Capacity(const Link& link) const { return packet_bytes_ / TimeOnLink(link, packet_bytes_); }

  PathFacts Measure(const Message& message, std::span<const LinkId> path, std::span<const LinkId> return_path) {
    PathFacts facts{.bytes_per_ns = std::numeric_limits<double>::infinity(), .window_bytes = Window(message)};
    facts.drawn = !std::ranges::equal(path, first_path_);
    const std::span<const Link> links = router_.links();
    while (shares_.link_count() < links.size()) shares_.AddLink(Capacity(links[shares_.link_count()]));
    uses_.resize(links.size());
    for (const LinkId link : path) {
      const double capacity = Capacity(links[link]);
      if (capacity < facts.bytes_per_ns && link != path.front()) facts.slow_link = link;
      facts.bytes_per_ns = std::min(facts.bytes_per_ns, capacity);
      facts.ns_per_byte += 1 / capacity;
      facts.fixed_ns += links[link].latency_ns;
    }
    facts.ns_per_byte -= 1 / facts.bytes_per_ns;
    for (const LinkId link : return_path) facts.fixed_ns += links[link].latency_ns + TimeOnLink(links[link], kAckBytes);
    if (facts.slow_link == kNoLink) return facts;
    const Link& slow = links[facts.slow_link];
    for (const LinkId link : return_path) {
      if (links[link].from == slow.to && links[link].to == slow.from) facts.slow_link_back = link;
    }
    // The first acknowledgement meets the queue half a round trip after the other window began to fill it.
    facts.ack_wait = std::min(1.0, Capacity(links[path.front()]) / facts.bytes_per_ns / 2) - 0.5;
    return facts;
  }

  // A pair's window is sized for its first path, whichever one a message then takes. Leaves it in `first_path_`.
  double Window(const Message& message) {
    first_path_.clear();
    if (!router_.Route({message.source, message.destination, kFirstPath}, first_path_).ok() || !transport_.windowed) {
      return std::numeric_limits<double>::infinity();
    }
    const auto payload = static_cast<double>(transport_.payload);
    double round_trip_ns = 0;
    double bytes_per_ns = std::numeric_limits<double>::infinity();
    for (const LinkId id : first_path_) {
      const Link& link = router_.links()[id];
      round_trip_ns += 2 * link.latency_ns + payload / link.bytes_per_ns;
      bytes_per_ns = std::min(bytes_per_ns, link.bytes_per_ns);
    }
    return std::ceil(round_trip_ns * bytes_per_ns / payload) * packet_bytes_;
  }

  void Wake(FlowId id) {
    Flow& flow = flows_[id];
    flow.wakes_at = flow.drained_at;
    agenda_.Push(flow.wakes_at, {.kind = EventKind::kNetwork, .subject = id, .detail = ++flow.wake_number});
  }

  Transport transport_;
  double packet_bytes_;
  bool whole_ns_packets_;
  Router& router_;
  Agenda& agenda_;
  ConnectionTable<PathFacts> connections_;
  FairShare shares_;
  std::vector<Flow> flows_;     // by FlowId
  std::vector<Bursts> bursts_;  // the same
  std::vector<LinkUse> uses_;   // by link
  FlowDoubts doubts_;
  std::vector<LinkId> first_path_;
};

}  // namespace

std::unique_ptr<Network> MakeFlowNetwork(const Transport& transport, bool whole_ns_packets, Router& router,
                                         Agenda& agenda, EventBudget& budget) {
  return std::make_unique<FlowNetwork>(transport, whole_ns_packets, router, agenda, budget);
}

}  // namespace orrery::cluster
