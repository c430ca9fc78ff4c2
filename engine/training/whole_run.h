// From one step to days and dollars.
#pragma once

#include <cstdint>
#include <stop_token>

#include "absl/status/statusor.h"
#include "engine/core/warnings.h"
#include "engine/training/block.h"

namespace orrery::v1 {
class RunFigures;
class TrainingRun;
}  // namespace orrery::v1

namespace orrery::training {

// From a failure to the start of reading a checkpoint: noticing it, finding another host, and starting the job.
inline constexpr double kUsualRestartNs = 300e9;

absl::Status CheckRun(const v1::TrainingRun& run);

// To train on the run's tokens.
int64_t StepsOf(const v1::TrainingRun& run, const Model& model, uint32_t global_batch);

// To write or to read `bytes` from `gpus` GPUs.
double StorageNs(const Hardware& hardware, double bytes, uint32_t gpus);

// `run` is checked and has tokens.
absl::StatusOr<v1::RunFigures> DescribeRun(const v1::TrainingRun& run, const Recipe& recipe, const Blocks& blocks,
                                           Nanos step, const std::stop_token& stop);

}  // namespace orrery::training
