#pragma once

#include "engine/simulate/resolve.h"

namespace orrery::simulate {

// Adds to `result`, which has its figures, the comparison with the traced run and the range of the step, as far as
// the request holds evidence for them.
absl::Status Assess(const Resolved& resolved, const Outcome& outcome, const JobContext& context, Warnings& warnings,
                    v1::SimulateResult& result);

}  // namespace orrery::simulate
