#pragma once

#include "absl/status/status.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/simulation/outcome.h"
#include "engine/core/job_context.h"

namespace orrery::cluster {

// The `sys[N]` lines that ASTRA-sim prints as each rank finishes, which users' scripts parse. Their time stamps show
// simulated time, so that equal runs give equal logs.
absl::Status WriteAstraLog(const Scenario& scenario, const Outcome& outcome, ArtifactWriter& writer);

}  // namespace orrery::cluster
