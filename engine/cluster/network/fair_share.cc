#include "engine/cluster/network/fair_share.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "absl/log/absl_check.h"

namespace orrery::cluster {
namespace {

// Data keeps this much of a link even if acknowledgements from faster paths would swamp it.
constexpr double kLeastDataShare = 0.1;

// Acknowledgements larger than their packets can make two directions swing against each other without end.
constexpr int kPatientRounds = 64;
constexpr double kToleranceGrowth = 1.25;

// Sums of such numbers are exact, so a load depends neither on the order of its changes nor on earlier traffic.
double Shortened(double rate) {
  constexpr uint64_t kDroppedBits = (uint64_t{1} << 20) - 1;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(rate) & ~kDroppedBits);
}

// The level at which flows that cannot exceed `allowed` fill `room`; infinite if they do not.
double WaterLevel(std::span<const double> allowed, double room) {
  double level = room / static_cast<double>(allowed.size());
  for (size_t settled = 0;;) {
    size_t below = 0;
    double taken = 0;
    for (const double rate : allowed) {
      below += rate <= level ? 1 : 0;
      taken += rate <= level ? rate : 0;
    }
    if (below == allowed.size()) return std::numeric_limits<double>::infinity();
    if (below <= settled) return Shortened(level);
    settled = below;
    level = (room - taken) / static_cast<double>(allowed.size() - below);
  }
}

}  // namespace

FlowId FairShare::Add(std::span<const LinkId> path, double cap, std::span<const LinkId> return_path,
                      double return_share) {
  Prefetch(path);
  Prefetch(return_path);
  const FlowId id = flows_.Acquire();
  Flow& flow = flows_[id];
  flow.rate = 0;
  flow.cap = Shortened(cap);
  flow.return_share = return_share;
  flow.forward_hops = static_cast<uint32_t>(path.size());
  flow.active = true;
  flow.links.assign(path.begin(), path.end());
  flow.links.insert(flow.links.end(), return_path.begin(), return_path.end());
  for (const LinkId link : path) {
    links_[link].flows.push_back(id);
    NoteChangeOfFlows(link);
  }
  SetRate(id, RateAllowed(flow));
  return id;
}

void FairShare::Remove(FlowId id) {
  Flow& flow = flows_[id];
  ABSL_CHECK(flow.active);
  Prefetch(flow.links);
  for (const LinkId link_id : flow.path()) {
    LinkState& link = links_[link_id];
    *std::ranges::find(link.flows, id) = link.flows.back();
    link.flows.pop_back();
    link.load -= flow.rate;
    NoteChangeOfFlows(link_id);
  }
  for (const LinkId link : flow.return_path()) AddLoad(link, -flow.return_load);
  flow.return_load = 0;
  flow.active = false;
  flows_.Release(id);
}

void FairShare::SetCap(FlowId id, double cap) {
  Flow& flow = flows_[id];
  flow.cap = Shortened(cap);
  SetRate(id, RateAllowed(flow));
}

std::optional<LinkId> FairShare::InnerBottleneck(FlowId id) const {
  const Flow& flow = flows_[id];
  const auto holds_back = [&](LinkId link) { return links_[link].level <= flow.rate * (1 + 2 * tolerance_); };
  const auto link = std::ranges::find_if(flow.path(), holds_back);
  if (link == flow.path().begin() || link == flow.path().end()) return std::nullopt;
  return *link;
}

// On a large fabric most of the time goes into waiting for memory, so links and flows are asked for in batches.
void FairShare::Prefetch(std::span<const LinkId> links) const {
  for (const LinkId link : links) __builtin_prefetch(&links_[link]);
}

void FairShare::NoteChangeOfFlows(LinkId id) {
  if (links_[id].level == kNotFull) return;
  links_[id].flows_changed = true;
  Enqueue(id);
}

std::span<const FlowId> FairShare::Solve() {
  const double usual_tolerance = tolerance_;
  for (int round = 0;; ++round) {
    if (queue_.empty()) UpdateReturnLoads();
    if (queue_.empty()) break;
    if (round > kPatientRounds) tolerance_ *= kToleranceGrowth;
    round_.swap(queue_);
    if (all_at_once_) {
      LevelAllAtOnce();
    } else {
      for (const LinkId id : round_) LevelInTurn(id);
    }
    round_.clear();
  }
  tolerance_ = usual_tolerance;
  solved_.clear();
  for (const FlowId id : moved_) {
    flows_[id].moved = false;
    if (flows_[id].active) solved_.push_back(id);
  }
  moved_.clear();
  return solved_;
}

void FairShare::LevelInTurn(LinkId id) {
  LinkState& link = links_[id];
  if (std::exchange(link.flows_changed, false) || Misfits(link)) {
    link.level = RightLevel(link);
    for (size_t i = 0; i < allowed_.size(); ++i) {
      const double rate = std::min(allowed_[i], link.level);
      if (rate != flows_[link.flows[i]].rate) SetRate(link.flows[i], rate);
    }
  }
  link.queued = false;
}

void FairShare::LevelAllAtOnce() {
  new_levels_.clear();
  for (const LinkId id : round_) {
    LinkState& link = links_[id];
    link.queued = false;
    if (!std::exchange(link.flows_changed, false) && !Misfits(link)) continue;
    if (const double level = RightLevel(link); level != link.level) new_levels_.emplace_back(id, level);
  }
  for (const auto& [id, level] : new_levels_) links_[id].level = level;
  for (const auto& [id, level] : new_levels_) {
    Enqueue(id);
    for (const FlowId flow : links_[id].flows) {
      if (const double rate = RateAllowed(flows_[flow]); rate != flows_[flow].rate) SetRate(flow, rate);
    }
  }
}

// Leaves in `allowed_` what the rest of each flow's path allows.
double FairShare::RightLevel(LinkState& link) {
  const double old_level = std::exchange(link.level, kNotFull);
  for (const FlowId flow : link.flows) {
    if (flows_[flow].rate >= old_level) Prefetch(flows_[flow].path());
  }
  double data_load = 0;
  allowed_.clear();
  for (const FlowId flow_id : link.flows) {
    const Flow& flow = flows_[flow_id];
    data_load += flow.rate;
    allowed_.push_back(flow.rate < old_level ? flow.rate : RateAllowed(flow));
  }
  link.level = old_level;
  if (allowed_.empty()) return kNotFull;
  return WaterLevel(allowed_, std::max(link.capacity - (link.load - data_load), kLeastDataShare * link.capacity));
}

bool FairShare::Misfits(const LinkState& link) const {
  const double excess = link.load - link.capacity;
  return (link.level == kNotFull ? excess : std::abs(excess)) > tolerance_ * link.capacity;
}

double FairShare::RateAllowed(const Flow& flow) const {
  double rate = flow.cap;
  for (const LinkId link : flow.path()) rate = std::min(rate, links_[link].level);
  return rate;
}

void FairShare::SetRate(FlowId id, double rate) {
  Flow& flow = flows_[id];
  const double change = rate - std::exchange(flow.rate, rate);
  for (const LinkId link : flow.path()) AddLoad(link, change);
  if (!std::exchange(flow.return_load_stale, true)) {
    stale_.push_back(id);
    Prefetch(flow.return_path());
  }
  if (!flow.moved) moved_.push_back(id);
  flow.moved = true;
}

void FairShare::UpdateReturnLoads() {
  for (const FlowId id : stale_) {
    Flow& flow = flows_[id];
    flow.return_load_stale = false;
    const double load = flow.active ? Shortened(flow.rate * flow.return_share) : 0;
    const double change = load - std::exchange(flow.return_load, load);
    if (change == 0) continue;
    for (const LinkId link : flow.return_path()) AddLoad(link, change);
  }
  stale_.clear();
}

void FairShare::AddLoad(LinkId id, double load) {
  LinkState& link = links_[id];
  link.load += load;
  if (Misfits(link)) Enqueue(id);
}

void FairShare::Enqueue(LinkId id) {
  if (std::exchange(links_[id].queued, true)) return;
  queue_.push_back(id);
  for (const FlowId flow : links_[id].flows) PrefetchFlow(flow);
}

}  // namespace orrery::cluster
