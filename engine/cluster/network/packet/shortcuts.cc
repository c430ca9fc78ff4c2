#include "engine/cluster/network/packet/shortcuts.h"

#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace orrery::cluster::packet {

Shortcuts::Shortcuts(const Parts& parts, Evidence evidence)
    : parts_(parts),
      evidence_(evidence),
      groups_(parts.wiring, parts.switches, parts.pairs,
              [this](GroupIndex group) {
                transients_.End(group);
                WatchOf(group) = {};
              }),
      transients_(parts, groups_, std::bind_front(&Shortcuts::Launch, this)) {}

bool Shortcuts::MakeWay(std::span<const uint32_t> pairs, Picos now) {
  bool any = false;
  for (const uint32_t pair : pairs) groups_.VisitMet(pair, [&](GroupIndex group) { any |= Disturb(group, now); });
  return any;
}

void Shortcuts::Start(std::span<const uint32_t> pairs, Picos now) {
  for (const uint32_t pair : pairs) groups_.Add(pair);
  struct Newcomers {
    size_t count = 0;
    std::optional<bool> follow;
  };
  absl::flat_hash_map<GroupIndex, Newcomers> by_group;
  for (const uint32_t pair : pairs) ++by_group[groups_.OfPair(pair)].count;
  for (const uint32_t pair : pairs) {
    const GroupIndex group = groups_.OfPair(pair);
    Newcomers& newcomers = by_group[group];
    if (!newcomers.follow) {
      newcomers.follow =
          newcomers.count == groups_.pairs(group).size() && transients_.Follows(group, now / kPicosPerNano);
    }
    if (!*newcomers.follow) Launch({&pair, 1}, now);
  }
}

void Shortcuts::NotePressed(NodeId node, Picos now) {
  const std::vector<GroupIndex> met = groups_.At(node);
  if (met.size() == 1) transients_.Disturb(met[0]);
  for (size_t i = 0; met.size() > 1 && i < met.size(); ++i) Disturb(met[i], now);
  groups_.MergeAt(node);
  if (met.size() > 1) ReviewSoon(groups_.pairs(groups_.At(node)[0])[0], now);
}

void Shortcuts::NoteArrival(uint32_t pair, Nanos time) {
  transients_.NoteArrival(pair, time);
  WatchOf(groups_.OfPair(pair)).steady.reset();
  ReviewSoon(pair, time * kPicosPerNano);
  groups_.Remove(pair);
}

Picos Shortcuts::NextReview() const {
  const bool moves = jumping_ > 0 || parts_.wiring.NextTick() != kForever;
  return moves && !reviews_.empty() ? reviews_.top().first : kForever;
}

void Shortcuts::Review() {
  const auto [now, group] = reviews_.top();
  reviews_.pop();
  if (watches_[group].review_at != now) return;
  watches_[group].review_at = kForever;
  if (FastForward* const steady = watches_[group].steady.get(); steady != nullptr && steady->jumping()) {
    return ReviewBy(group, Land(*steady, now));
  }
  std::vector<GroupIndex> parts = groups_.Split(group);
  if (parts.empty()) parts = {group};
  for (const GroupIndex part : parts) {
    std::unique_ptr<FastForward>& steady = WatchOf(part).steady;
    if (!steady) steady = std::make_unique<FastForward>(parts_, evidence_, groups_.pairs(part), groups_.Links(part));
    const Picos next = steady->Review(now);
    jumping_ += steady->jumping() ? 1 : 0;
    ReviewBy(part, next);
  }
}

void Shortcuts::Restart() {
  transients_.Restart();
  reviews_ = {};
}

Shortcuts::Watch& Shortcuts::WatchOf(GroupIndex group) {
  if (group >= watches_.size()) watches_.resize(group + 1);
  return watches_[group];
}

void Shortcuts::Launch(std::span<const uint32_t> pairs, Picos time) {
  for (const uint32_t pair : pairs) {
    parts_.hosts.Start(pair, time);
    ReviewSoon(pair, time);
  }
}

bool Shortcuts::Disturb(GroupIndex group, Picos now) {
  const bool had_log = transients_.Disturb(group);
  const std::unique_ptr<FastForward> steady = std::move(WatchOf(group).steady);
  if (!steady || !steady->jumping()) return had_log;
  ReviewBy(group, Land(*steady, now));
  return true;
}

Picos Shortcuts::Land(FastForward& steady, Picos now) {
  std::vector<QueueHistory::Stretch> queues;
  const Picos next = steady.Land(now, queues);
  --jumping_;
  transients_.NoteQueues(queues);
  parts_.wiring.activity().queues.Add(queues);
  return next;
}

void Shortcuts::ReviewBy(GroupIndex group, Picos time) {
  Watch& watch = WatchOf(group);
  if (time >= watch.review_at || time > parts_.wiring.end_of_time()) return;
  watch.review_at = time;
  reviews_.emplace(time, group);
}

void Shortcuts::ReviewSoon(uint32_t pair, Picos now) {
  ReviewBy(groups_.OfPair(pair), now + FastForward::WindowFor(parts_.pairs[pair].round_trip));
}

}  // namespace orrery::cluster::packet
