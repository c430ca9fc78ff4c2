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

  // For each step, the place in `ops` by which its gradients must be complete: the optimizer's first kernel, or else
  // the step's end. It may be ops.size(). There is at least one.
  std::vector<size_t> updates;
  size_t first_step_end = 0;  // a place in `ops`
  double step_compute = 0;    // up to the first update
};

ProgramOrder OrderOf(const Graph& graph);

inline bool IsOptimizer(const Op& op) { return op.kind == OpKind::kCompute && op.subject == Subject::kParameters; }

}  // namespace orrery::cluster
