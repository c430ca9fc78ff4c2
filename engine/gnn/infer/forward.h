// Runs a model over a whole graph, a layer at a time, within the workspace's memory.
//
// Each pass but the last leaves its output in the workspace, under a name that it gets only when it is whole. A run
// that finds such a file carries on from it, so the workspace must not outlive a change of graph or model.
#pragma once

#include <functional>
#include <vector>

#include "engine/gnn/infer/stored_graph.h"
#include "engine/gnn/model/model.h"

namespace orrery::gnn {

// Gets the output of `nodes` nodes from `first_slot` on. Calls come one at a time, in the order of the slots.
using RowSink = std::function<absl::Status(int64_t first_slot, int64_t nodes, Rows rows)>;

// What the sink needs.
struct SinkNeeds {
  Bytes memory = 0;
  Bytes disk = 0;
};

struct PassTime {
  int layer = 0;
  double seconds = 0;
  double computing_seconds = 0;
  Bytes read_bytes = 0;
};

struct ForwardReport {
  std::vector<PassTime> passes;
  int split_parts = 0;
  int resumed_layers = 0;
};

// Runs all of the model's passes. The result does not depend on the number of threads.
absl::StatusOr<ForwardReport> Forward(const StoredGraph& graph, const Model& model, Workspace& workspace,
                                      SinkNeeds needs, const RowSink& sink);

// Removes what a run has left, so that another model can run.
absl::Status ForgetLayers(const Workspace& workspace);

}  // namespace orrery::gnn
