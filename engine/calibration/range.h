// Says how far to trust a simulated step: its range, what widens that, and how it compares with the measured run.
#pragma once

#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/calibration/doubt.h"
#include "engine/calibration/measured_models.h"
#include "engine/calibration/score.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/simulation/outcome.h"
#include "engine/core/job_context.h"
#include "engine/training/framework.h"

namespace orrery::v1 {
class NetworkCalibration;
class Prediction;
class RunsCalibration;
}  // namespace orrery::v1

namespace orrery::calibration {

// What a simulation rested on. Each pointer may be null.
struct Evidence {
  const CurveSet& curves;  // what the network was taken from; empty if it is only described
  const cluster::Scenario& scenario;
  const cluster::Outcome& outcome;
  const trace::Replay* replay = nullptr;
  const v1::StepCalibration* score = nullptr;
  const v1::NetworkCalibration* network = nullptr;
  const v1::RunsCalibration* runs = nullptr;
  training::StepRange model_range;  // of a generated model that no runs have calibrated
  bool replays = false;             // the replay is the workload
  bool own_network = false;         // and its collectives take their recorded times
  bool strong_scaling = false;
  bool is_one_collective = false;
};

absl::StatusOr<v1::Prediction> Assess(const v1::SimulateResult& result, const Evidence& evidence,
                                      const JobContext& context);

// The expected largest of `count` independent standard normal values.
double ExpectedMaximum(uint32_t count);

}  // namespace orrery::calibration
