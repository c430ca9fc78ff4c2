// METIS within a bound on memory.
#pragma once

#include <cstdint>

#include "engine/gnn/partition/adjacency.h"

namespace orrery::gnn {

// Whether METIS can take all of a symmetric graph in `scratch` bytes.
absl::StatusOr<bool> FitsMetis(const Adjacency& graph, Bytes scratch);

// Whether it can take all nodes, with the heaviest edge of each.
bool NodesFitMetis(const Adjacency& graph, Bytes scratch);

// Returns the part of each node, balanced by `weights`, which is empty if all are 1. Unless the graph `fits`, METIS
// sees only as many of each node's heaviest edges as do.
absl::StatusOr<Array<uint32_t>> CutWithMetis(const Adjacency& graph, const Array<uint32_t>& weights, int parts,
                                             bool fits, Bytes scratch);

}  // namespace orrery::gnn
