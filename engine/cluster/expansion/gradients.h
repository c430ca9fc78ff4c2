// Adds data parallelism to a graph that has none.
#pragma once

#include "absl/status/statusor.h"
#include "engine/cluster/workload/graph.h"

namespace orrery::cluster {

// The bytes of gradients that the graph marks before its first update; 0 if it marks none.
Bytes MarkedGradients(const Graph& graph);

// All-reduces `bytes` before each update of the weights, on the group in `role`. Where the graph marks when gradients
// are ready, each bucket starts then, beside the backward pass. Otherwise all of it follows that pass.
absl::StatusOr<Graph> WithGradientExchange(const Graph& graph, Bytes bytes, uint32_t role);

}  // namespace orrery::cluster
