// Divides a graph into parts of about equal size with few edges between them, in bounded memory.
//
// The graph is coarsened on disk until METIS can take it. METIS's answer is carried back to the nodes, and improved
// by moving single nodes to the part that most of their neighbours are in.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/gnn/partition/adjacency.h"

namespace orrery::gnn {

struct PartSize {
  int64_t nodes = 0;
  int64_t edges = 0;  // In their lists.
};

struct Partition {
  std::vector<PartSize> sizes;  // Of the parts that have nodes.

  // Where each node comes if they are listed part by part. Within a part, clusters stay together, so that neighbours'
  // rows are found in the cache.
  Array<uint32_t> place_of;
};

// `graph` is symmetric, without self-loops. This holds `memory`, which is over 12 bytes a node, and reads a bounded
// multiple of the graph's size.
absl::StatusOr<Partition> PartitionGraph(Workspace& workspace, const Adjacency& graph, int parts, Bytes memory);

}  // namespace orrery::gnn
