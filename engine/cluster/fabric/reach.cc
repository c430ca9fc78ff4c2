#include "engine/cluster/fabric/reach.h"

#include <algorithm>
#include <map>
#include <vector>

#include "engine/core/union_find.h"

namespace orrery::cluster {
namespace {

constexpr uint32_t kUnreached = UINT32_MAX;

std::vector<std::vector<NodeId>> Neighbours(const Fabric& fabric) {
  std::vector<std::vector<NodeId>> neighbours(fabric.node_count());
  for (const Cable& cable : fabric.cables) {
    neighbours[cable.a].push_back(cable.b);
    neighbours[cable.b].push_back(cable.a);
  }
  return neighbours;
}

std::vector<uint32_t> HopsFrom(NodeId start, const Fabric& fabric, const std::vector<std::vector<NodeId>>& neighbours) {
  std::vector<uint32_t> hops(fabric.node_count(), kUnreached);
  std::vector<NodeId> queue = {start};
  hops[start] = 0;
  for (size_t i = 0; i < queue.size(); ++i) {
    const NodeId node = queue[i];
    for (const NodeId next : neighbours[node]) {
      if (hops[next] != kUnreached) continue;
      hops[next] = hops[node] + 1;
      if (fabric.is_switch[next]) queue.push_back(next);
    }
  }
  return hops;
}

// One host for each distinct set of `label(neighbour)`.
template <typename Label>
std::vector<NodeId> Representatives(std::span<const NodeId> hosts, const std::vector<std::vector<NodeId>>& neighbours,
                                    Label label) {
  std::map<std::vector<NodeId>, NodeId> seen;
  std::vector<NodeId> chosen;
  std::vector<NodeId> labels;
  for (const NodeId host : hosts) {
    labels.clear();
    for (const NodeId neighbour : neighbours[host]) labels.push_back(label(neighbour));
    std::ranges::sort(labels);
    if (seen.try_emplace(labels, host).second) chosen.push_back(host);
  }
  return chosen;
}

// True if one piece of the switches touches every host, as in nearly every real fabric.
bool OnePieceServesAll(const Fabric& fabric, std::span<const NodeId> hosts, UnionFind& pieces) {
  std::vector<bool> wanted(fabric.node_count());
  for (const NodeId host : hosts) wanted[host] = true;
  std::vector<uint64_t> touches;
  for (const Cable& cable : fabric.cables) {
    if (wanted[cable.a] && fabric.is_switch[cable.b]) touches.push_back(uint64_t{pieces.Find(cable.b)} << 32 | cable.a);
    if (wanted[cable.b] && fabric.is_switch[cable.a]) touches.push_back(uint64_t{pieces.Find(cable.a)} << 32 | cable.b);
  }
  std::ranges::sort(touches);
  touches.erase(std::ranges::unique(touches).begin(), touches.end());
  std::vector<uint32_t> served(fabric.node_count());
  return std::ranges::any_of(touches, [&](uint64_t touch) { return ++served[touch >> 32] == hosts.size(); });
}

}  // namespace

std::optional<Gap> FindGap(const Fabric& fabric, std::span<const NodeId> hosts) {
  UnionFind switched(fabric.node_count());
  UnionFind wired(fabric.node_count());
  for (const Cable& cable : fabric.cables) {
    wired.Unite(cable.a, cable.b);
    if (fabric.is_switch[cable.a] && fabric.is_switch[cable.b]) switched.Unite(cable.a, cable.b);
  }
  for (const NodeId host : hosts) {
    if (wired.Find(host) != wired.Find(hosts[0])) return Gap{hosts[0], host};
  }
  if (OnePieceServesAll(fabric, hosts, switched)) return std::nullopt;

  const std::vector<std::vector<NodeId>> neighbours = Neighbours(fabric);
  for (const NodeId from : Representatives(hosts, neighbours, [&](NodeId node) { return switched.Find(node); })) {
    const std::vector<uint32_t> hops = HopsFrom(from, fabric, neighbours);
    for (const NodeId to : hosts) {
      if (hops[to] == kUnreached) return Gap{from, to, true};
    }
  }
  return std::nullopt;
}

std::optional<uint32_t> Diameter(const Fabric& fabric, std::span<const NodeId> hosts) {
  constexpr size_t kMostVisits = 100'000'000;
  const std::vector<std::vector<NodeId>> neighbours = Neighbours(fabric);
  const std::vector<NodeId> starts = Representatives(hosts, neighbours, [](NodeId node) { return node; });
  if (starts.size() * (fabric.cables.size() + fabric.node_count()) > kMostVisits) return std::nullopt;
  uint32_t diameter = 0;
  for (const NodeId start : starts) {
    const std::vector<uint32_t> hops = HopsFrom(start, fabric, neighbours);
    for (const NodeId host : hosts) diameter = std::max(diameter, hops[host]);
  }
  return diameter;
}

bool HasEqualPaths(const Fabric& fabric) {
  UnionFind switched(fabric.node_count());
  std::vector<uint32_t> ports(fabric.node_count());
  const uint32_t plain_ports = fabric.domain.gpus > 1 && fabric.domain.wiring == DomainWiring::kSwitch ? 2 : 1;
  for (const Cable& cable : fabric.cables) {
    const int switch_ends = fabric.is_switch[cable.a] + fabric.is_switch[cable.b];
    if (switch_ends == 2 && !switched.Unite(cable.a, cable.b)) return true;
    if (switch_ends == 1 && ++ports[fabric.is_switch[cable.a] ? cable.b : cable.a] > plain_ports) return true;
  }
  return false;
}

}  // namespace orrery::cluster
