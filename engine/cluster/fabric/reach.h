// Which hosts of a fabric can reach each other. Only switches forward.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "engine/cluster/fabric/fabric.h"

namespace orrery::cluster {

struct Gap {
  NodeId from = 0;
  NodeId to = 0;
  bool bridged_by_hosts = false;  // every gap would close if hosts forwarded
};

// Two of `hosts` with no route between them, if there are any.
std::optional<Gap> FindGap(const Fabric& fabric, std::span<const NodeId> hosts);

// The most links on a shortest route between two of `hosts`, which must have no gap. Nothing if that would take more
// than about a second to find.
std::optional<uint32_t> Diameter(const Fabric& fabric, std::span<const NodeId> hosts);

// False if no message can have a choice of routes: the switches form a tree, and a GPU has one link to it.
bool HasEqualPaths(const Fabric& fabric);

}  // namespace orrery::cluster
