// What failures cost a job that checkpoints and restarts on machines of its own.
#pragma once

#include <cstdint>
#include <stop_token>

#include "absl/status/statusor.h"
#include "engine/spot/trial/limits.h"

namespace orrery::spot {

struct FailingJob {
  int64_t steps = 0;
  Nanos step = 0;
  double save_ns = 0;
  double restart_ns = 0;
  double between_failures_ns = 0;  // the mean, of any of its machines
};

// Means for the whole job, with checkpoints at Daly's interval.
struct Losses {
  double interval_ns = 0;
  double failures = 0;
  double saving_ns = 0;
  double redone_ns = 0;
  double restarting_ns = 0;
};

// Runs the checkpoint strategy against seeded exponential failures. Fails if the job could never finish.
absl::StatusOr<Losses> ExpectedLosses(const FailingJob& job, const std::stop_token& stop);

}  // namespace orrery::spot
