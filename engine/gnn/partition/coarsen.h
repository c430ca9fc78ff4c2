// Shrinks a graph on disk, by size-capped label propagation: each node in turn joins the cluster that most of its
// neighbours are in, unless that is full. Repeated edges stand for weights, so a coarse graph is an Adjacency too.
#pragma once

#include <cstdint>

#include "engine/gnn/partition/adjacency.h"

namespace orrery::gnn {

struct Clustering {
  Array<uint32_t> cluster_of;  // By node. Clusters are numbered from 0 without gaps.
  Array<uint32_t> weights;     // By cluster.
};

// `graph` is symmetric, and `weights` has one for each node, or is empty if all are 1. No two nodes share a cluster
// heavier than `cap`. It holds 12 bytes a node.
absl::StatusOr<Clustering> FindClusters(const Adjacency& graph, const Array<uint32_t>& weights, int64_t cap,
                                        const std::function<void(double fraction)>& progress);

// The graph of the edges between clusters.
absl::StatusOr<Adjacency> Contract(Workspace& workspace, const Adjacency& graph, const Array<uint32_t>& cluster_of,
                                   int64_t clusters, Bytes memory);

}  // namespace orrery::gnn
