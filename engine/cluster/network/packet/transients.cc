#include "engine/cluster/network/packet/transients.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace orrery::cluster::packet {
namespace {

constexpr size_t kMostWordsKept = size_t{1} << 22;  // 32 MB
constexpr size_t kWordsInStretch = sizeof(QueueHistory::Stretch) / 8;

// For each message, on average. Fewer are moved in less time than it takes to look them up.
constexpr uint64_t kLeastPacketsForLog = 16;

std::pair<LinkId, uint64_t> PlaceOf(const QueuePair& pair) { return {pair.sender.nic, pair.serial}; }

}  // namespace

bool Transients::Follows(GroupIndex group, Nanos now) {
  const std::span<const uint32_t> pairs = groups_.pairs(group);
  uint64_t packets = 0;
  for (const uint32_t id : pairs) packets += parts_.pairs[id].sender.packets;
  if (packets < kLeastPacketsForLog * pairs.size() || parts_.transport.rate_control == RateControl::kHpccPint) {
    return false;
  }
  Role role{.number = ++role_count_, .start = now, .pairs = {pairs.begin(), pairs.end()}};
  // The order of starts matters only within a NIC.
  std::ranges::sort(role.pairs, {}, [&](uint32_t id) { return PlaceOf(parts_.pairs[id]); });
  std::optional<Key> key = KeyOf(role);
  if (!key) return false;

  const auto known = logs_.find(*key);
  const bool follows = known != logs_.end();
  if (follows) {
    role.log = known->second;
    for (uint32_t i = 0; i < role.log->endings.size(); ++i) {
      due_.push({now + role.log->endings[i].time, role.number, group, i});
    }
    if (!role.log->is_complete) role.log->waiting.emplace_back(group, role.number);
  } else if (words_kept_ < kMostWordsKept) {
    Lead(role, *std::move(key));
  }
  if (group >= roles_.size()) roles_.resize(group + 1);
  roles_[group] = std::move(role);
  return follows;
}

std::optional<Transients::Key> Transients::KeyOf(Role& role) {
  link_numbers_.resize(parts_.wiring.channels().size());
  Key key = {std::ssize(role.pairs)};
  for (const uint32_t id : role.pairs) {
    const QueuePair& pair = parts_.pairs[id];
    // Sprayed acknowledgements may still be on their way when their message has arrived.
    if (pair.routes.hops.size() > pair.routes.hops_each) return std::nullopt;
    key.insert(key.end(), {pair.message.bytes, pair.sender.window, pair.round_trip, pair.window_bytes,
                           std::bit_cast<int64_t>(pair.sender.pace_slowdown), pair.routes.hops_each});
    for (const Hop& hop : pair.routes.hops) {
      if (const uint32_t number = link_numbers_[hop.link];
          number >= role.links.size() || role.links[number] != hop.link) {
        for (const LinkId link : {hop.link, Opposite(hop.link)}) {
          link_numbers_[link] = static_cast<uint32_t>(role.links.size());
          role.links.push_back(link);
        }
      }
      key.push_back(link_numbers_[hop.link]);
    }
  }
  for (const LinkId link : role.links) {
    const Channel& channel = parts_.wiring.channel(link);
    const bool is_idle = std::max(channel.ready_at(), channel.pfc_until) <= role.start * kPicosPerNano;
    if (!is_idle || !channel.queue.empty() || parts_.switches.pressed(channel.to->id)) return std::nullopt;
    key.insert(key.end(), {std::bit_cast<int64_t>(channel.grains_per_byte), channel.grain, channel.latency,
                           parts_.switches.marks_above(link), parts_.switches.presses_above(link)});
  }
  // Of packets that reach a node together, that of its lowest port goes first.
  std::vector<std::tuple<NodeId, uint32_t, uint32_t>> ports;
  for (const LinkId link : role.links) {
    const Channel& channel = parts_.wiring.channel(link);
    ports.emplace_back(channel.to->id, channel.to_port, link_numbers_[link]);
  }
  std::ranges::sort(ports);
  const size_t first = key.size();
  key.resize(first + ports.size(), -1);
  for (size_t i = 1; i < ports.size(); ++i) {
    if (std::get<0>(ports[i]) == std::get<0>(ports[i - 1]))
      key[first + std::get<2>(ports[i])] = std::get<2>(ports[i - 1]);
  }
  return key;
}

void Transients::Lead(Role& role, Key key) {
  role.log = logs_[key] = std::make_shared<Log>();
  role.key = std::move(key);
  for (const uint32_t id : role.pairs) role.places.push_back(PlaceOf(parts_.pairs[id]));
  std::vector<QueueHistory::Stretch> rests;
  for (const LinkId link : role.links) {
    role.log->bytes.push_back(-parts_.wiring.channel(link).carried_bytes());
    rests.push_back(parts_.switches.Flush(link).rest);
  }
  parts_.wiring.activity().queues.Add(rests);
}

bool Transients::Disturb(GroupIndex group) {
  if (RoleOf(group) == nullptr) return false;
  const Role role = std::exchange(roles_[group], {});
  if (role.key.empty()) {
    start_(role.pairs, role.start * kPicosPerNano);
    return true;
  }
  logs_.erase(role.key);
  words_kept_ -= role.log->queues.size() * kWordsInStretch;
  for (const auto& [follower, number] : role.log->waiting) {
    if (roles_[follower].number == number) Disturb(follower);
  }
  return true;
}

void Transients::End(GroupIndex group) {
  Role* const role = RoleOf(group);
  if (role == nullptr) return;
  if (role->log->endings.size() == role->pairs.size()) {
    Complete(*role);
  } else {
    Disturb(group);
  }
  *role = {};
}

void Transients::NoteArrival(uint32_t pair, Nanos time) {
  Role* const leader = RoleOf(groups_.OfPair(pair));
  if (leader == nullptr) return;
  Log& log = *leader->log;
  const auto place = std::ranges::lower_bound(leader->places, PlaceOf(parts_.pairs[pair]));
  Log::Ending ending{static_cast<uint32_t>(place - leader->places.begin()), time - leader->start};
  for (const Hop& hop : parts_.pairs[pair].routes.hops) ending.waits.push_back(hop.queued_byte_ps);
  for (const auto& [follower, number] : log.waiting) {
    if (roles_[follower].number != number) continue;
    due_.push({roles_[follower].start + ending.time, number, follower, static_cast<uint32_t>(log.endings.size())});
  }
  log.endings.push_back(std::move(ending));
}

void Transients::NoteQueues(std::span<const QueueHistory::Stretch> stretches) {
  for (const QueueHistory::Stretch& stretch : stretches) {
    const Role* const leader = RoleOf(groups_.OfLink(stretch.link));
    if (leader == nullptr || leader->key.empty() || stretch.bytes == 0) continue;
    leader->log->queues.push_back(
        {stretch.first - leader->start, stretch.last - leader->start, link_numbers_[stretch.link], stretch.bytes});
    words_kept_ += kWordsInStretch;
  }
}

void Transients::Complete(Role& leader) {
  Log& log = *leader.log;
  std::vector<QueueHistory::Stretch> rests;
  for (size_t i = 0; i < leader.links.size(); ++i) {
    const Switches::Flushed flushed = parts_.switches.Flush(leader.links[i]);
    log.bytes[i] += parts_.wiring.channel(leader.links[i]).carried_bytes();
    log.peaks.push_back(flushed.peak);
    rests.push_back(flushed.rest);
  }
  NoteQueues(rests);
  parts_.wiring.activity().queues.Add(rests);
  log.is_complete = true;
  log.waiting = {};
  // The endings and the links' counts take about as much as the key.
  words_kept_ += 2 * leader.key.size();
}

void Transients::Arrive(Nanos now, absl::FunctionRef<void(uint32_t, Nanos)> announce) {
  while (NextTime() <= now) {
    const Due due = due_.top();
    due_.pop();
    Role& role = roles_[due.group];
    if (role.number != due.number) continue;
    announce(role.pairs[role.log->endings[due.ending].message], due.time);
    if (++role.arrived == role.pairs.size()) Apply(std::exchange(role, {}));
  }
}

void Transients::Apply(const Role& follower) {
  const Log& log = *follower.log;
  PacketActivity& activity = parts_.wiring.activity();
  ++activity.reused_transients;
  for (size_t i = 0; i < follower.links.size(); ++i) {
    Channel& channel = parts_.wiring.channel(follower.links[i]);
    channel.counted_bytes += log.bytes[i];
    channel.congestion.peak_queue = std::max(channel.congestion.peak_queue, log.peaks[i]);
  }
  std::vector<QueueHistory::Stretch> queues = log.queues;
  for (QueueHistory::Stretch& stretch : queues) {
    stretch = {follower.start + stretch.first, follower.start + stretch.last, follower.links[stretch.link],
               stretch.bytes};
  }
  activity.queues.Add(queues);
  for (const Log::Ending& ending : log.endings) {
    const uint32_t id = follower.pairs[ending.message];
    QueuePair& pair = parts_.pairs[id];
    for (size_t hop = 0; hop < ending.waits.size(); ++hop) pair.routes.hops[hop].queued_byte_ps = ending.waits[hop];
    activity.data_packets += pair.sender.packets;
    groups_.Remove(id);
    parts_.pairs.Close(id);
  }
}

void Transients::Restart() {
  logs_.clear();
  words_kept_ = 0;
  due_ = {};
}

}  // namespace orrery::cluster::packet
