#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "engine/calibration/score.h"
#include "engine/cluster/expansion/expand.h"
#include "engine/core/job_context.h"

namespace orrery::calibration {

using Timing = std::function<Nanos(const cluster::Op& op, const cluster::Traffic& traffic)>;

// Simulates one rank for each graph of a trace's workload, with collectives that take the given times. The other ranks
// only copy those, so no time changes by leaving them out.
absl::StatusOr<SimulatedSteps> QuickReplay(const cluster::Workload& workload, const Timing& time, double compute_scale,
                                           const JobContext& context);

}  // namespace orrery::calibration
