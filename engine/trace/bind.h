#pragma once

#include "absl/status/statusor.h"
#include "engine/trace/replay.h"

namespace orrery::trace {

// The traced run as a workload for Expand(), in which each collective has its size and its measured transfer. A rank
// that was not recorded runs the graph of one that was, and its groups have the same shapes.
absl::StatusOr<cluster::Workload> Bind(const Replay& replay);

}  // namespace orrery::trace
