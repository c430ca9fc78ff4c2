#include "engine/cluster/fabric/domains.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/cluster/fabric/trunks.h"

namespace orrery::cluster {
namespace {

constexpr double kFastestNicBitsPerSecond = 1600e9;

// The GPUs that a node is cabled to.
struct Attached {
  uint32_t gpus = 0;
  NodeId lowest = kMostNodes;
  NodeId highest = 0;
  bool has_uplink = false;

  // Whether they are one of the runs of `size` that the GPUs are cut into.
  bool Fills(uint32_t size, uint32_t all_gpus) const {
    return lowest % size == 0 && gpus == highest - lowest + 1 && gpus == std::min(size, all_gpus - lowest);
  }
};

std::optional<Domain> MeshDomain(const Fabric& fabric, std::vector<Attached>& attached) {
  const uint32_t gpus = fabric.rank_capacity();
  const uint32_t size = attached[0].gpus + 1;
  for (NodeId gpu = 0; gpu < gpus; ++gpu) {
    Attached& with_itself = attached[gpu];
    with_itself = {with_itself.gpus + 1, std::min(with_itself.lowest, gpu), std::max(with_itself.highest, gpu)};
    if (!with_itself.Fills(size, gpus)) return std::nullopt;
  }
  return Domain{size, DomainWiring::kMesh};
}

// An NVSwitch joins only GPUs, and is the fastest thing that they are cabled to. If it is the only thing, it is
// faster than any NIC.
Domain SwitchedDomain(const Fabric& fabric, const std::vector<Cable>& trunks, const std::vector<Attached>& attached) {
  std::multimap<double, NodeId> first_gpu_links;
  for (const Cable& trunk : trunks) {
    if (trunk.a == 0 || trunk.b == 0) first_gpu_links.emplace(trunk.bits_per_second, trunk.a + trunk.b);
  }
  if (first_gpu_links.empty()) return {.gpus = 1};
  const auto [rate, hub] = *first_gpu_links.rbegin();
  if (first_gpu_links.size() == 1 && rate <= kFastestNicBitsPerSecond) return {.gpus = 1};
  const uint32_t size = attached[hub].gpus;
  const uint32_t gpus = fabric.rank_capacity();
  std::vector<bool> has_hub((gpus - 1) / size + 1);
  for (const Attached& node : attached) {
    if (node.gpus > 0 && !node.has_uplink && node.highest < gpus && node.Fills(size, gpus)) {
      has_hub[node.lowest / size] = true;
    }
  }
  return {.gpus = std::find(has_hub.begin(), has_hub.end(), false) == has_hub.end() ? size : 1};
}

}  // namespace

std::optional<Domain> DetectDomain(const Fabric& fabric) {
  if (fabric.domain.gpus > 0) return fabric.domain;
  if (fabric.rank_capacity() == 0) return std::nullopt;
  const std::vector<Cable> trunks = Trunks(fabric, FirstTwins(fabric, {.first_tier = true}));
  std::vector<Attached> attached(fabric.node_count());
  bool gpus_are_cabled = false;
  for (const Cable& trunk : trunks) {
    gpus_are_cabled |= !fabric.is_switch[trunk.a] && !fabric.is_switch[trunk.b];
    for (const auto& [node, other] : {std::pair(trunk.a, trunk.b), std::pair(trunk.b, trunk.a)}) {
      Attached& at = attached[node];
      at = fabric.is_switch[other]
               ? Attached{at.gpus, at.lowest, at.highest, true}
               : Attached{at.gpus + 1, std::min(at.lowest, other), std::max(at.highest, other), at.has_uplink};
    }
  }
  // In a lattice each GPU has a router of its own, which is cabled to those of its neighbours.
  const auto is_router = [&](NodeId node) { return fabric.is_switch[node] && attached[node].gpus == 1; };
  if (std::ranges::any_of(trunks, [&](const Cable& trunk) { return is_router(trunk.a) && is_router(trunk.b); })) {
    return std::nullopt;
  }
  return gpus_are_cabled ? MeshDomain(fabric, attached) : SwitchedDomain(fabric, trunks, attached);
}

std::vector<bool> LocalCables(const Fabric& fabric) {
  std::vector<bool> local(fabric.cables.size());
  const auto [gpus, wiring] = fabric.domain;
  if (gpus < 2) return local;
  // A node belongs to the network if it joins two domains or, unless it is the root of a PCIe tree, another switch.
  std::vector<bool> in_network(fabric.node_count());
  std::vector<std::optional<uint32_t>> domain_of(fabric.node_count());
  for (const Cable& cable : fabric.cables) {
    const auto [low, high] = std::minmax(cable.a, cable.b);
    if (fabric.is_switch[low]) {
      if (wiring != DomainWiring::kPcie) in_network[low] = in_network[high] = true;
    } else if (std::exchange(domain_of[high], low / gpus).value_or(low / gpus) != low / gpus) {
      in_network[high] = true;
    }
  }
  for (size_t i = 0; i < local.size(); ++i) {
    const auto [low, high] = std::minmax(fabric.cables[i].a, fabric.cables[i].b);
    local[i] = !fabric.is_switch[low] && !in_network[high];
  }
  return local;
}

}  // namespace orrery::cluster
