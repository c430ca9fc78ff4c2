// The front doors of the training engine. docs/training.md describes the model.
#pragma once

#include "absl/status/statusor.h"
#include "engine/training/block.h"

namespace orrery::v1 {
class GenerateRequest;
class GenerateResult;
class SimulateRequest;
class TrainingWorkload;
}  // namespace orrery::v1

namespace orrery::training {

// The request's cluster, under its calibration of runs if it has one.
absl::StatusOr<Hardware> HardwareOf(const v1::SimulateRequest& request, FileSource& files, Warnings& warnings);

// The calibration of runs in the request, or null.
const v1::RunsCalibration* RunsCalibrationOf(const v1::SimulateRequest& request);

// All of a Recipe but the layout.
struct Setup {
  Model model;
  Framework framework;
  Hardware hardware;

  Recipe With(const Layout& layout) const { return {model, framework, hardware, layout}; }
};

// `calibration` may be null.
absl::StatusOr<Setup> ReadSetup(const v1::TrainingWorkload& workload, Hardware hardware,
                                const v1::RunsCalibration* calibration, FileSource& files, Warnings& warnings);

// For the jobs that use nothing else of a simulation's request, and refuse it.
absl::StatusOr<Setup> ReadSetup(const v1::SimulateRequest& request, FileSource& files, Warnings& warnings);

// Of options that have no effect in this layout, and of a model that does not fit.
void WarnOfChoices(const v1::TrainingWorkload& given, const Recipe& recipe, const Blocks& blocks, Warnings& warnings);

absl::StatusOr<v1::GenerateResult> Generate(const v1::GenerateRequest& request, const JobContext& context);

}  // namespace orrery::training
