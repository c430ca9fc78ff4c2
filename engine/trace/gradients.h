// How large a rank's gradients are and when they are ready, from the shapes that the autograd engine recorded.
#pragma once

#include <vector>

#include "engine/trace/trace.h"

namespace orrery::trace {

struct GradientBucket {
  Nanos ready = 0;  // on the host
  Bytes bytes = 0;
};

// The buckets that DistributedDataParallel would all-reduce in the last backward pass of each update. Empty if the job
// exchanges its gradients already, if a shape is missing or may be a DTensor's, or if the passes of a step differ, as
// those of interleaved stages do.
std::vector<GradientBucket> FindGradientBuckets(const Trace& trace, const std::vector<Step>& steps);

}  // namespace orrery::trace
