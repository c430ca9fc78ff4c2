// The front door of every simulation, and of the calibrations that have to run one.
#pragma once

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "orrery/v1/calibrate.pb.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::simulate {

// Refuses too many ranks or hosts, as far as the request's own numbers show that.
absl::Status CheckSize(const v1::SimulateRequest& request);
absl::Status CheckSize(const v1::FabricSource& fabric);

// Reads the request's inputs, simulates them, and writes the run's artifacts.
absl::StatusOr<v1::SimulateResult> Simulate(const v1::SimulateRequest& request, const JobContext& context);

absl::StatusOr<v1::CalibrateStepResult> CalibrateStep(const v1::CalibrateStepRequest& request,
                                                      const JobContext& context);
absl::StatusOr<v1::CalibrateLinkResult> CalibrateLink(const v1::CalibrateLinkRequest& request,
                                                      const JobContext& context);

}  // namespace orrery::simulate
