// A graph's operations in the order of its program, on a clock that only the model's own compute advances. Where a
// collective lies on that clock says what it is for, whatever the network or the optimizer cost in the recorded run.
#pragma once

#include <vector>

#include "engine/cluster/workload/graph.h"

namespace orrery::cluster {

struct ProgramOrder {
  std::vector<OpIndex> ops;  // each after all that it waits for, and otherwise by index

  // By operation.
  std::vector<double> issued;  // the compute before it
  std::vector<double> needed;  // the compute before the first kernel that waits for it; infinite if none does

  // The places in `ops` by which gradients must be complete: the first kernel of each run of the optimizer, or if none
  // is known the end of each step. A place may be ops.size(). There is at least one.
  std::vector<size_t> updates;

  // The step of the first update.
  std::vector<OpIndex> step;
  double step_start = 0;
  double step_compute = 0;  // up to the update
};

ProgramOrder OrderOf(const Graph& graph);

inline bool IsOptimizer(const Op& op) { return op.kind == OpKind::kCompute && op.subject == Subject::kParameters; }

}  // namespace orrery::cluster
