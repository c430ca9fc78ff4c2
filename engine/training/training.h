// The front doors of the training engine. docs/training.md describes the model.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "engine/training/hardware.h"
#include "engine/training/layout.h"

namespace orrery::v1 {
class GenerateRequest;
class GenerateResult;
class SimulateRequest;
}  // namespace orrery::v1

namespace orrery::training {

// The request's cluster, under its calibration of runs if it has one.
absl::StatusOr<Hardware> HardwareOf(const v1::SimulateRequest& request, FileSource& files, Warnings& warnings);

// The calibration of runs in the request, or null.
const v1::RunsCalibration* RunsCalibrationOf(const v1::SimulateRequest& request);

// For the jobs that use nothing else of a simulation's request.
absl::Status CheckOnlyModelAndCluster(const v1::SimulateRequest& request);

// Of options that have no effect in this layout, and of a model that does not fit.
void WarnOfChoices(const v1::Layout& given, const Model& model, const Layout& layout, const Hardware& hardware,
                   Warnings& warnings);

absl::StatusOr<v1::GenerateResult> Generate(const v1::GenerateRequest& request, const JobContext& context);

}  // namespace orrery::training
