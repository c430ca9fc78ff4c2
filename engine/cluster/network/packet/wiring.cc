#include "engine/cluster/network/packet/wiring.h"

#include <algorithm>
#include <cmath>

namespace orrery::cluster::packet {
namespace {

// Keeps sums of times inside 64 bits. A link that is slower still ends the run as too long.
constexpr double kLongestPicos = 0x1p55;

constexpr uint32_t kMostShards = 32;
constexpr uint32_t kLeastRanksInShard = 4;

// Fewer take about as long as handing them to another thread.
constexpr uint64_t kLeastEventsForThreads = 400;

// By node. Ranks are cut into runs, since neighbours talk the most. A switch goes with one of the nodes below it, taken
// in turn so that spines are spread evenly.
std::vector<uint32_t> ShardsOfNodes(std::span<const Node> nodes, std::span<const Channel> channels, uint32_t world,
                                    uint32_t count) {
  std::vector<uint32_t> shards(nodes.size());
  std::vector<uint32_t> levels(nodes.size(), UINT32_MAX);
  std::vector<NodeId> reached;
  for (NodeId rank = 0; rank < world && count > 1; ++rank) {
    shards[rank] = static_cast<uint32_t>(uint64_t{rank} * count / world);
    levels[rank] = 0;
    reached.push_back(rank);
  }
  std::vector<NodeId> below;
  for (size_t next = 0; next < reached.size(); ++next) {
    const NodeId id = reached[next];
    below.clear();
    for (const LinkId link : nodes[id].links) {
      const NodeId neighbour = channels[link].from->id;
      if (levels[neighbour] < levels[id]) below.push_back(neighbour);
      if (levels[neighbour] != UINT32_MAX) continue;
      levels[neighbour] = levels[id] + 1;
      reached.push_back(neighbour);
    }
    if (!below.empty()) shards[id] = shards[below[id % below.size()]];
  }
  return shards;
}

}  // namespace

Wiring::Wiring(const Scenario& scenario, const Router& router, ThreadPool& threads)
    : threads_(threads),
      nodes_(scenario.fabric->node_count()),
      channels_(router.links().size()),
      seed_(scenario.seed),
      unreliable_(scenario.transport.LosesPackets(*scenario.fabric)) {
  const uint32_t packet_bytes = static_cast<uint32_t>(scenario.transport.payload) + scenario.transport.header_bytes();
  const uint32_t ack_bytes = scenario.transport.ack_bytes();
  const Faults& faults = scenario.transport.faults;
  for (LinkId id = 0; id < channels_.size(); ++id) {
    const Link& link = router.links()[id];
    Channel& channel = channels_[id];
    const bool whole_ns = scenario.conventions.whole_ns_packets && packet_bytes >= link.bytes_per_ns;
    channel.grain = whole_ns ? kPicosPerNano : 1;
    channel.grains_per_byte = std::min(kPicosPerNano / link.bytes_per_ns, kLongestPicos / (packet_bytes + 128.0)) /
                              static_cast<double>(channel.grain);
    channel.usual_bytes = {ack_bytes, packet_bytes};
    channel.usual_times = {channel.TimeOf(ack_bytes), channel.TimeOf(packet_bytes)};
    channel.latency = std::llround(std::min(link.latency_ns * kPicosPerNano, kLongestPicos));
    channel.from = &nodes_[link.from];
    channel.to = &nodes_[link.to];
    channel.to_port = channels_[Opposite(id)].from_port = static_cast<uint32_t>(channel.to->links.size());
    channel.to->links.push_back(id);
    channel.random = Random(seed_, id);

    const double own_loss = scenario.fabric->cables[id / 2].error_rate;
    channel.loss = own_loss > 0 ? own_loss : faults.loss;
    const bool fails = faults.link_down && faults.link_down->Cuts(link.from, link.to);
    if (fails) failing_links_.push_back(id);
    channel.unreliable = channel.loss > 0 || fails;

    // No packet takes less than 1 ps.
    channel.from->lookahead = std::min(channel.from->lookahead, channel.latency + 1);
    tick_length_ = std::min(tick_length_, channel.latency + 1);
  }
  // A node's tick shares a word with its number, and lies up to a lookahead after its event.
  const auto ticks = static_cast<double>(Tournament(static_cast<uint32_t>(nodes_.size())).never());
  end_of_time_ = static_cast<Picos>(std::min(kLongestPicos, ticks / 2 * static_cast<double>(tick_length_)));
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    Node& node = nodes_[id];
    node.id = id;
    node.is_switch = router.IsSwitch(id);
    node.arrivals = node.turns = Tournament(std::max(1U, static_cast<uint32_t>(node.links.size())));
    end_of_time_ = std::min(end_of_time_, node.arrivals.never());
  }
  tick_length_ = std::min(tick_length_, end_of_time_ - 1);
  for (Node& node : nodes_) node.lookahead = std::min(node.lookahead, end_of_time_ - 1);
  Divide(scenario);
}

void Wiring::Divide(const Scenario& scenario) {
  const uint32_t world = scenario.workload.world();
  // A host that goes round a failed link asks the router, which serves one thread.
  const uint32_t most = failing_links_.empty() ? std::min(threads_.size(), kMostShards) : 1;
  const uint32_t count = std::clamp(world / kLeastRanksInShard, 1U, most);
  shards_ = std::vector<Shard>(count);
  const std::vector<uint32_t> shard_of = ShardsOfNodes(nodes_, channels_, world, count);
  for (Node& node : nodes_) {
    node.shard = &shards_[shard_of[node.id]];
    node.player = static_cast<uint32_t>(node.shard->nodes.size());
    node.shard->nodes.push_back(&node);
  }
  for (Shard& shard : shards_) {
    shard.ticks = Tournament(static_cast<uint32_t>(shard.nodes.size()));
    shard.outboxes.resize(count);
    shard.inboxes.resize(count);
  }
  for (Channel& channel : channels_) {
    channel.wire = PacketQueue(channel.to->shard->blocks);
    channel.queue = PacketQueue(channel.from->shard->blocks);
    channel.far_lookahead = channel.to->lookahead;
    if (channel.from->shard != channel.to->shard)
      channel.outbox = &channel.from->shard->outboxes[shard_of[channel.to->id]];
  }
}

void Wiring::Use(LinkId link) {
  if (channels_[link].used) return;
  for (const LinkId direction : {link, Opposite(link)}) {
    channels_[direction].used = true;
    used_links_.push_back(direction);
  }
}

void Wiring::SendPfc(LinkId link, Kind kind, Picos now) {
  Channel& back = channels_[Opposite(link)];
  Transmit(back, Packet(kind, kPfcFrameBytes), std::max(now, back.free_at));
  back.pfc_until = back.free_at + back.latency;
}

void Wiring::ObeyPfc(LinkId link, Kind kind, Picos now) {
  Channel& channel = channels_[link];
  std::vector<PauseRecord>& records = channel.from->shard->pauses;
  if (kind != Kind::kResume) {
    ++channel.congestion.pauses;
    records.push_back({CeilNanos(now), link, true});
    channel.paused_since = now;
    channel.open_at = kForever;
  }
  if (kind == Kind::kPause) return;
  channel.open_at = kind == Kind::kResume ? now : now + kShortPause;
  channel.congestion.paused_ns += CeilNanos(channel.open_at) - CeilNanos(channel.paused_since);
  records.push_back({CeilNanos(channel.open_at), link, false});
}

// NOLINTNEXTLINE(*-value-param)
[[gnu::noinline]] void Wiring::Drop(Channel& channel, Packet packet) {
  ++channel.congestion.drops;
  channel.from->shard->Spend(packet);
}

Picos Wiring::NextTick() const {
  int64_t tick = kNever;
  Picos mail = kForever;
  for (const Shard& shard : shards_) {
    if (shard.ticks.earliest() != shard.ticks.never()) tick = std::min(tick, shard.ticks.earliest());
    mail = std::min(mail, shard.mail_due);
  }
  // Mail that is due later still arrives after the end of time.
  if (mail < 2 * end_of_time_) tick = std::min(tick, mail / tick_length_);
  return tick == kNever ? kForever : tick * tick_length_;
}

[[gnu::noinline]] void Wiring::Schedule(Node& node) {
  const int64_t tick = TickOf(node);
  if (tick >= node.tick) return;
  node.tick = tick;
  node.shard->ticks.Set(node.player, tick);
}

void Wiring::PostMail() {
  for (size_t from = 0; from < shards_.size(); ++from) {
    if (std::exchange(shards_[from].mail_due, kForever) == kForever) continue;
    for (size_t to = 0; to < shards_.size(); ++to) {
      Mailbag& outbox = shards_[from].outboxes[to];
      if (outbox.letters.empty()) continue;
      std::swap(outbox.letters, shards_[to].inboxes[from].letters);
      shards_[to].has_mail = true;
    }
  }
}

void Wiring::DeliverMail() {
  PostMail();
  for (Shard& shard : shards_) EmptyInboxes(shard);
}

void Wiring::OnEachShard(absl::FunctionRef<void(uint32_t)> task) {
  PostMail();
  // A tick is about as busy as the one before.
  uint64_t events = 0;
  uint64_t busiest = 0;
  for (Shard& shard : shards_) {
    events += shard.events;
    busiest = std::max(busiest, std::exchange(shard.events, 0));
  }
  const auto count = static_cast<uint32_t>(shards_.size());
  if (events - busiest >= kLeastEventsForThreads) return threads_.Run(count, task);
  for (uint32_t index = 0; index < count; ++index) task(index);
}

[[gnu::flatten]] void Wiring::EmptyInboxes(Shard& shard) {
  for (Mailbag& inbox : shard.inboxes) {
    for (const Letter& letter : inbox.letters) PutOnWire(*letter.channel, letter.packet);
    inbox.letters.clear();
  }
  shard.has_mail = false;
}

// NOLINTNEXTLINE(*-value-param)
[[gnu::noinline]] void Wiring::NoteFinalAck(const Channel& channel, Packet packet) {
  if (!channel.to->is_switch) channel.from->shard->final_acks.push_back(packet);
}

// A lost PFC frame would be made good by the next, since real ones are repeated; here they are sent once.
// NOLINTNEXTLINE(*-value-param)
[[gnu::noinline]] bool Wiring::Loses(Channel& channel, Packet packet) {
  if (IsPfc(packet.kind()) || (packet.time < channel.down_at && !channel.random.Chance(channel.loss))) return false;
  Drop(channel, packet);
  return true;
}

void Wiring::Restart() {
  for (const LinkId link : used_links_) {
    Channel& channel = channels_[link];
    const LinkCongestion congestion = std::exchange(channel.congestion, {});
    if (congestion.peak_queue > 0 || congestion.pauses > 0 || congestion.drops > 0) activity_.links[link] = congestion;
    channel.free_at = channel.open_at = channel.pfc_until = channel.sent_bytes = channel.counted_bytes = 0;
    channel.used = false;
    // Equal bursts must not lose the same packets; without loss they may draw the same marks, and can be replayed.
    if (std::exchange(channel.mark_chances, 0) > 0 && !unreliable_) channel.random = Random(seed_, link);
  }
  used_links_.clear();
}

}  // namespace orrery::cluster::packet
