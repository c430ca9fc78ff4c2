// What NCCL's topology detection would find in a fabric that does not say.
#pragma once

#include <optional>
#include <vector>

#include "engine/cluster/fabric/fabric.h"

namespace orrery::cluster {

// The domains of its GPUs; a domain of one GPU if they only have NICs. Nothing for a mesh, a torus or another direct
// network, whose GPUs are not all alike distant.
std::optional<Domain> DetectDomain(const Fabric& fabric);

// By cable: whether it lies inside a domain. None does if the domains are unknown.
std::vector<bool> LocalCables(const Fabric& fabric);

}  // namespace orrery::cluster
