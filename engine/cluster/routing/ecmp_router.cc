#include "engine/cluster/routing/ecmp_router.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/log/absl_check.h"
#include "base/status.h"
#include "engine/cluster/routing/ecmp_hash.h"

namespace orrery::cluster {
namespace {

// About 300 MB. Past it the searches are dropped and made again as needed.
constexpr size_t kMostVisits = size_t{1} << 23;

}  // namespace

EcmpRouter::EcmpRouter(const Fabric& fabric, std::pair<NodeId, NodeId> cut, uint32_t seed)
    : fabric_(fabric),
      salt_(seed == 0 ? 0 : Murmur3({seed}, 0)),
      switches_next_to_(fabric.node_count()),
      hosts_next_to_(fabric.node_count()),
      first_switch_(fabric.rank_capacity()),
      search_from_(fabric.node_count() - first_switch_) {
  ReserveLinks(2 * fabric.cables.size());
  for (const Cable& cable : fabric.cables) {
    for (const auto& [from, to] : {std::pair(cable.a, cable.b), std::pair(cable.b, cable.a)}) {
      const LinkId link = AddLink({from, to, cable.bits_per_second / 8e9, cable.delay_ns});
      if (cut == std::pair(from, to) || cut == std::pair(to, from)) continue;
      (fabric.is_switch[to] ? switches_next_to_ : hosts_next_to_)[from].push_back({to, link});
    }
  }
  for (std::vector<Neighbour>& neighbours : switches_next_to_) {
    std::ranges::sort(neighbours, std::greater(), &Neighbour::node);
    has_choices_ |= neighbours.size() > 1;
  }
}

std::vector<LinkId> EcmpRouter::LinksFrom(NodeId node) {
  std::vector<LinkId> leaving;
  if (node >= fabric_.node_count()) return leaving;
  for (const Neighbour& neighbour : switches_next_to_[node]) leaving.push_back(neighbour.link);
  for (const Neighbour& neighbour : hosts_next_to_[node]) leaving.push_back(neighbour.link);
  return leaving;
}

absl::Status EcmpRouter::Route(const FlowLabel& label, std::vector<LinkId>& path) {
  if (visit_count_ > kMostVisits) {
    search_from_.assign(search_from_.size(), {});
    visit_count_ = 0;
  }
  ABSL_CHECK(!IsSwitch(label.source) && !IsSwitch(label.destination));
  if (fabric_.domain.gpus > 0 && RouteOverSharedSwitch(label, path)) return absl::OkStatus();
  uint32_t turn = label.turn;
  for (NodeId at = label.source; at != label.destination; at = links()[path.back()].to) {
    FindChoices(at, label.destination);
    if (choices_.empty()) {
      return BadInput(fabric_.source, ": rank ", label.source, " has a message for rank ", label.destination,
                      ", but no route leads there (hosts do not forward)");
    }
    const bool hashed = choices_.size() > 1 && label.source_port != kFirstPath;
    const auto count = static_cast<uint32_t>(choices_.size());
    uint32_t choice = hashed ? EcmpHash(label, (IsSwitch(at) ? at : kHostHashSeed) ^ salt_) % count : 0;
    if (turn > 0 && IsSwitch(at)) choice = (choice + std::exchange(turn, turn / count)) % count;
    path.push_back(choices_[choice]);
  }
  return absl::OkStatus();
}

bool EcmpRouter::RouteOverSharedSwitch(const FlowLabel& label, std::vector<LinkId>& path) const {
  const Domain& domain = fabric_.domain;
  const bool same_domain = label.source / domain.gpus == label.destination / domain.gpus;
  if (label.source == label.destination || (same_domain && domain.wiring == DomainWiring::kMesh)) return false;
  const Neighbour* up = nullptr;
  const Neighbour* down = nullptr;
  bool is_tied = false;
  const auto rank_of = [&](const Neighbour& hub) {
    return std::pair(switches_next_to_[hub.node].empty(), fabric_.cables[hub.link / 2].bits_per_second);
  };
  for (const Neighbour& first : switches_next_to_[label.source]) {
    for (const Neighbour& last : switches_next_to_[label.destination]) {
      if (first.node != last.node) continue;
      // Inside a domain the NVSwitch is the fastest. Between domains a choice is ECMP's to make.
      if (up != nullptr && !same_domain) return false;
      if (up != nullptr && rank_of(first) == rank_of(*up)) is_tied = true;
      if (up != nullptr && rank_of(first) <= rank_of(*up)) continue;
      is_tied = false;
      up = &first;
      down = &last;
    }
  }
  if (up == nullptr || is_tied) return false;
  path.push_back(up->link);
  path.push_back(Opposite(down->link));
  return true;
}

void EcmpRouter::FindChoices(NodeId at, NodeId destination) {
  choices_.clear();
  for (const Neighbour& neighbour : (IsSwitch(at) ? switches_next_to_ : hosts_next_to_)[destination]) {
    if (neighbour.node == at) return choices_.push_back(Opposite(neighbour.link));
  }
  uint32_t best = kUnreachable;
  const auto offer = [&](uint32_t distance, std::span<const LinkId> offered) {
    if (distance < best || choices_.empty()) {
      best = distance;
      return choices_.assign(offered.begin(), offered.end());
    }
    for (const LinkId link : offered) {
      if (std::ranges::find(choices_, link) == choices_.end()) choices_.push_back(link);
    }
  };
  for (const Neighbour& last : switches_next_to_[destination]) {
    if (IsSwitch(at)) {
      const uint32_t distance = Distance(at, last.node);
      if (distance != kUnreachable && distance <= best) offer(distance, NextHops(at, last.node));
      continue;
    }
    for (const Neighbour& first : switches_next_to_[at]) {
      const uint32_t distance = Distance(first.node, last.node);
      if (distance != kUnreachable && distance <= best) offer(distance, {&first.link, 1});
    }
  }
}

const EcmpRouter::Neighbour* EcmpRouter::OnlyWayUp(NodeId from_switch) const {
  const std::vector<Neighbour>& neighbours = switches_next_to_[from_switch];
  return neighbours.size() == 1 && switches_next_to_[neighbours[0].node].size() > 1 ? neighbours.data() : nullptr;
}

uint32_t EcmpRouter::Distance(NodeId from_switch, NodeId to_switch) {
  if (from_switch == to_switch) return 0;
  if (switches_next_to_[to_switch].empty()) return kUnreachable;
  // Spares a whole search for a switch that only joins hosts, such as an NVLink island's.
  if (switches_next_to_[from_switch].empty()) return kUnreachable;
  // And the last level of a search, which is the widest, for a leaf with one trunk.
  if (const Neighbour* above = OnlyWayUp(from_switch)) {
    const uint32_t rest = Distance(above->node, to_switch);
    return rest == kUnreachable ? kUnreachable : rest + 1;
  }
  Search& search = search_from_[to_switch - first_switch_];
  const auto reach = [&](NodeId node, uint32_t distance) {
    if (!search.visits.try_emplace(node, Visit{distance, static_cast<uint32_t>(search.reached.size())}).second) return;
    search.reached.push_back(node);
    ++visit_count_;
  };
  if (search.reached.empty()) reach(to_switch, 0);
  while (true) {
    if (const auto visit = search.visits.find(from_switch); visit != search.visits.end()) return visit->second.distance;
    if (search.expanded == search.reached.size()) return kUnreachable;
    const NodeId node = search.reached[search.expanded++];
    const uint32_t distance = search.visits.at(node).distance + 1;
    for (const Neighbour& neighbour : switches_next_to_[node]) reach(neighbour.node, distance);
  }
}

std::span<const LinkId> EcmpRouter::NextHops(NodeId from_switch, NodeId to_switch) {
  if (const Neighbour* above = OnlyWayUp(from_switch)) return {&above->link, 1};
  Search& search = search_from_[to_switch - first_switch_];
  Visit& visit = search.visits.at(from_switch);
  if (visit.choice_count == 0) {
    std::vector<std::pair<uint32_t, LinkId>> closer;
    for (const Neighbour& neighbour : switches_next_to_[from_switch]) {
      const auto next = search.visits.find(neighbour.node);
      if (next != search.visits.end() && next->second.distance < visit.distance) {
        closer.emplace_back(next->second.order, neighbour.link);
      }
    }
    std::ranges::sort(closer);
    visit.first_choice = static_cast<uint32_t>(search.choices.size());
    visit.choice_count = static_cast<uint32_t>(closer.size());
    for (const auto& [order, link] : closer) search.choices.push_back(link);
  }
  return std::span(search.choices).subspan(visit.first_choice, visit.choice_count);
}

}  // namespace orrery::cluster
