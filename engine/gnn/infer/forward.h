// Runs a model over a whole graph, a layer at a time, within the workspace's memory.
//
// Each pass but the last leaves its output in the workspace, under a name that it gets only when it is whole. A run
// that finds such a file carries on from it, so the workspace must not outlive a change of graph or model.
#pragma once

#include <functional>
#include <vector>

#include "engine/gnn/infer/strategy.h"

namespace orrery::gnn {

// Gets the output of `nodes` nodes from `first_slot` on. Calls come one at a time, in the order of the slots.
using RowSink = std::function<absl::Status(int64_t first_slot, int64_t nodes, Rows rows)>;

struct PassReport {
  int layer = 0;
  Method method = Method::kNone;
  int scans = 0;
  Bytes planned_read_bytes = 0;
  Bytes planned_written_bytes = 0;
  double seconds = 0;
  double computing_seconds = 0;
  Bytes read_bytes = 0;
};

struct ForwardReport {
  std::string plan;
  std::vector<PassReport> passes;
  int split_parts = 0;
  int resumed_layers = 0;
};

// Runs all of the model's passes. The result does not depend on the number of threads. It announces its plan
// before any work.
absl::StatusOr<ForwardReport> Forward(const StoredGraph& graph, const Model& model, Workspace& workspace,
                                      SinkNeeds needs, const RowSink& sink);

// Removes what a run has left, so that another model can run.
absl::Status ForgetLayers(const Workspace& workspace);

}  // namespace orrery::gnn
