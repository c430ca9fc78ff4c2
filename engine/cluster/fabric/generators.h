// The generators, one in each file of its name, and what they build with. Hosts come first, then switches.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/fabric/clos.h"
#include "engine/cluster/fabric/fabric.h"
#include "engine/cluster/fabric/spec.h"

namespace orrery::cluster {

absl::StatusOr<Fabric> GenerateSwitch(Spec& spec);
absl::StatusOr<Fabric> GenerateRing(Spec& spec);
absl::StatusOr<Fabric> GenerateMesh(Spec& spec);
absl::StatusOr<Fabric> GenerateTorus(Spec& spec);
absl::StatusOr<Fabric> GenerateTwistedTorus(Spec& spec);
absl::StatusOr<Fabric> GenerateFatTree(Spec& spec);
absl::StatusOr<Fabric> GenerateRail(Spec& spec);

inline Fabric HostsOnly(uint32_t hosts) { return {.is_switch = std::vector<bool>(hosts)}; }

// Returns the id of the first.
inline NodeId AddSwitches(Fabric& fabric, uint32_t count) {
  const NodeId first = fabric.node_count();
  fabric.is_switch.resize(first + count, true);
  return first;
}

inline void Connect(Fabric& fabric, NodeId a, NodeId b, LinkType link) {
  fabric.cables.push_back({a, b, link.bits_per_second, link.delay_ns});
}

// GPUs in domains of which the last may be short, and no network. `link` is all that one GPU has.
Fabric Domains(uint32_t gpus, Domain domain, LinkType link);

// Where the link that leaves the last point of a line leads, given the line's first point and its dimension.
using WrapAround = std::function<std::optional<uint32_t>(uint32_t first, size_t dimension)>;

// A grid of switches with one host on each. Options: bw and lat by dimension, host-bw, host-lat.
absl::StatusOr<Fabric> BuildLattice(Spec& spec, const WrapAround& wrap_around);

// Options: bw, lat, host-bw, host-lat, radix, levels, leaf, oversub, routing.
absl::StatusOr<ClosOptions> TakeClosOptions(Spec& spec);

}  // namespace orrery::cluster
