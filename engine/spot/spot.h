// The spot engine's front door. docs/spot-model.md describes the model.
#pragma once

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::spot {

// Refuses too many runs.
absl::Status CheckSize(const v1::SpotRequest& request);

absl::StatusOr<v1::SpotResult> Simulate(const v1::SpotRequest& request, const JobContext& context);

absl::StatusOr<v1::SpotCompareResult> Compare(const v1::SpotCompareRequest& request, const JobContext& context);

// The result's calibration has no creation time and no inputs; whoever stores it adds them.
absl::StatusOr<v1::SpotFitResult> Fit(const v1::SpotFitRequest& request, const JobContext& context);

}  // namespace orrery::spot
