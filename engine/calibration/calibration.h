// The front doors of the calibration engine. docs/calibration.md describes the models.
#pragma once

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "orrery/v1/calibrate.pb.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::calibration {

absl::StatusOr<v1::CalibrateNetworkResult> CalibrateNetwork(const v1::CalibrateNetworkRequest& request,
                                                            const JobContext& context);
absl::StatusOr<v1::CalibrateRunsResult> CalibrateRuns(const v1::CalibrateRunsRequest& request,
                                                      const JobContext& context);
absl::StatusOr<v1::ValidateResult> Validate(const v1::ValidateRequest& request, const JobContext& context);

}  // namespace orrery::calibration
