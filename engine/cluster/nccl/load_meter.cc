#include "engine/cluster/nccl/load_meter.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/log/absl_check.h"
#include "base/status.h"
#include "engine/cluster/fabric/reach.h"
#include "engine/cluster/fabric/trunks.h"
#include "engine/cluster/routing/ecmp_router.h"

namespace orrery::cluster::nccl {
namespace {

// Beyond this, thousands of streams share each link, and ECMP spreads them within a few per cent of evenly.
constexpr uint64_t kMostHashedPairs = uint64_t{1} << 21;
constexpr uint64_t kMostLeafPairs = uint64_t{1} << 25;

}  // namespace

LoadMeter::LoadMeter(const Fabric& fabric, Router& router)
    : fabric_(fabric), router_(router), has_equal_paths_(HasEqualPaths(fabric)), links_(router.links().size()) {
  ABSL_CHECK(fabric.domain.gpus > 0);
}

absl::StatusOr<std::vector<Load>> LoadMeter::Measure(std::span<const Communicator* const> groups, Function function,
                                                     Algorithm algorithm) {
  pairs_left_ = has_equal_paths_ ? kMostHashedPairs : 0;
  std::vector<Load> loads;
  std::vector<size_t> ends;
  for (const Communicator* group : groups) {
    loads.push_back(Add(*group, function, algorithm));
    ends.push_back(used_.size());
  }
  if (has_equal_paths_ && leaf_pairs_ > 0) SpreadOverTwins();
  const std::span<const Link> links = router_.links();
  for (size_t group = 0, i = 0; group < groups.size(); ++group) {
    Load& load = loads[group];
    for (; i < ends[group]; ++i) {
      const LinkState& state = links_[used_[i]];
      const double ns = state.share / links[used_[i]].bytes_per_ns;
      load.ns[state.tier] = std::max(load.ns[state.tier], ns);
      load.healthy_ns[state.tier] = std::max(load.healthy_ns[state.tier], ns / links[used_[i]].slowdown);
    }
  }
  Clear();
  RETURN_IF_ERROR(std::exchange(status_, absl::OkStatus()));
  return loads;
}

void LoadMeter::AddBytes(const Communicator& group, Function function, Algorithm algorithm, double size,
                         std::vector<double>& bytes_by_link) {
  pairs_left_ = has_equal_paths_ ? kMostHashedPairs : 0;
  Add(group, function, algorithm);
  if (has_equal_paths_ && leaf_pairs_ > 0) SpreadOverTwins();
  bytes_by_link.resize(links_.size());
  for (const LinkId link : used_) bytes_by_link[link] += links_[link].share * size;
  Clear();
}

Load LoadMeter::Add(const Communicator& group, Function function, Algorithm algorithm) {
  ++user_;
  load_ = {};
  const Shape& shape = group.shape();
  if (function == Function::kAllToAll)
    pairs_left_ -= std::min(pairs_left_, uint64_t{shape.most} * shape.domains * shape.domains);
  VisitStreams(group, function, algorithm, *this);
  Load load = load_;
  load.mean_network_path_ns /= std::max(load.network_streams, 1.0);
  const double senders = function == Function::kSend ? 1 : shape.ranks;
  for (double* sum : {&load.local_share, &load.network_share, &load.local_streams, &load.network_streams})
    *sum /= senders;
  return load;
}

void LoadMeter::Stream(Rank source, Rank destination, double share) {
  if (Route(source, destination)) AddPath(source, destination, share, /*both_ways=*/false);
}

// Without a choice of routes, the way back is the way there.
void LoadMeter::TwoWayStream(Rank a, Rank b, double share) {
  if (has_equal_paths_) return StreamVisitor::TwoWayStream(a, b, share);
  if (Route(a, b)) AddPath(a, b, share, /*both_ways=*/true);
}

void LoadMeter::AddPath(Rank source, Rank destination, double share, bool both_ways) {
  const bool local = source / fabric_.domain.gpus == destination / fabric_.domain.gpus;
  for (size_t hop = 0; hop < path_.size(); ++hop) {
    const Tier tier = local ? kLocal : NetworkTier(hop);
    Use(path_[hop], tier, share);
    if (both_ways) Use(Opposite(path_[hop]), tier, share);
  }
  const double streams = both_ways ? 2 : 1;
  CountPath(local, streams, streams * share);
}

// What the ends under one leaf send to those under another takes one route.
void LoadMeter::AllPairs(std::span<const LaneEnd> ends) {
  if (pairs_left_ > 0) return StreamVisitor::AllPairs(ends);
  struct Leaf {
    Rank rank = 0;
    double ends = 0;
    double share = 0;
    double receivers = 0;
  };
  Leaf all;
  for (const LaneEnd& end : ends) {
    all.share += end.share;
    all.receivers += end.receives ? 1 : 0;
  }
  const Tier port = fabric_.domain.wiring == DomainWiring::kPcie ? kLocal : kNic;
  std::map<NodeId, Leaf> leaves;
  for (size_t i = 0; i < ends.size(); ++i) {
    const LaneEnd& end = ends[i];
    if (!Route(end.rank, ends[(i + 1) % ends.size()].rank)) return;
    Use(path_[0], port, end.share * (all.receivers - (end.receives ? 1 : 0)));
    if (end.receives) Use(Opposite(path_[0]), port, all.share - end.share);
    Leaf& leaf = leaves[router_.links()[path_[0]].to];
    // Each end that was here before makes a pair with this one, over the leaf alone.
    if (leaf.ends > 0 && Route(end.rank, leaf.rank)) {
      CountPath(false, leaf.receivers + (end.receives ? leaf.ends : 0),
                end.share * leaf.receivers + (end.receives ? leaf.share : 0));
    }
    leaf = {end.rank, leaf.ends + 1, leaf.share + end.share, leaf.receivers + (end.receives ? 1 : 0)};
  }
  leaf_pairs_ += leaves.size() * leaves.size();
  if (leaf_pairs_ > kMostLeafPairs) {
    return status_.Update(OverLimit("an all-to-all may join at most ", kMostLeafPairs, " pairs of leaf switches"));
  }
  for (const auto& [to_id, to] : leaves) {
    for (const auto& [from_id, from] : leaves) {
      if (from_id == to_id || to.receivers == 0 || !Route(from.rank, to.rank)) continue;
      for (size_t hop = 1; hop + 1 < path_.size(); ++hop) Use(path_[hop], NetworkTier(hop), from.share * to.receivers);
      CountPath(false, from.ends * to.receivers, from.share * to.receivers);
    }
  }
}

bool LoadMeter::Route(Rank source, Rank destination) {
  path_.clear();
  if (status_.ok()) status_ = router_.Route({source, destination, kFirstSourcePort, kDestinationPort}, path_);
  return status_.ok();
}

// Of a link of the present path, which joins two domains.
Tier LoadMeter::NetworkTier(size_t hop) const {
  const size_t from_end = std::min(hop, path_.size() - 1 - hop);
  const size_t nic = fabric_.domain.wiring == DomainWiring::kPcie ? 1 : 0;
  return from_end < nic ? kLocal : from_end == nic ? kNic : kSpine;
}

void LoadMeter::Use(LinkId link, Tier tier, double share) {
  LinkState& state = links_[link];
  if (state.last_user != user_) used_.push_back(link);
  state = {state.share + share, user_, tier};
}

// `share` is that of all the streams together.
void LoadMeter::CountPath(bool local, double streams, double share) {
  double ns = 0;
  for (const LinkId link : path_) ns += router_.links()[link].latency_ns;
  load_.longest_path_ns = std::max(load_.longest_path_ns, ns);
  if (local) {
    load_.local_path_ns = std::max(load_.local_path_ns, ns);
  } else {
    load_.mean_network_path_ns += streams * ns;
  }
  (local ? load_.local_streams : load_.network_streams) += streams;
  (local ? load_.local_share : load_.network_share) += share;
}

void LoadMeter::SpreadOverTwins() {
  const std::vector<NodeId> first = FirstTwins(fabric_, {.upper_tiers = true});
  const std::span<const Link> links = router_.links();
  const auto ends_of = [&](LinkId link) { return std::pair(first[links[link].from], first[links[link].to]); };
  absl::flat_hash_map<std::pair<NodeId, NodeId>, std::pair<double, int>> trunks;
  for (LinkId link = 0; link < links.size(); ++link) {
    auto& [share, count] = trunks[ends_of(link)];
    share += links_[link].share;
    ++count;
  }
  for (const LinkId link : used_) links_[link].share = trunks[ends_of(link)].first / trunks[ends_of(link)].second;
}

void LoadMeter::Clear() {
  for (const LinkId link : used_) links_[link].share = 0;
  used_.clear();
  leaf_pairs_ = 0;
}

}  // namespace orrery::cluster::nccl
