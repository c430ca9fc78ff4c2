#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "engine/spot/generated_job.h"
#include "engine/spot/scenario.h"

namespace orrery::spot {

// Runs the cluster simulator for every number of pipelines that will be looked up, and makes the results the
// profile's step_ms.
absl::StatusOr<std::vector<SimulatedStep>> SimulateSteps(const v1::SpotStepSimulation& simulation,
                                                         const ModelNeeds& needs, const JobContext& context,
                                                         v1::SpotProfile& profile, Warnings& warnings);

// The same, with the times of checkpoints where the profile has none.
absl::StatusOr<std::vector<SimulatedStep>> SimulateSteps(const GeneratedJob& job, const ModelNeeds& needs,
                                                         const JobContext& context, v1::SpotProfile& profile,
                                                         Warnings& warnings);

}  // namespace orrery::spot
