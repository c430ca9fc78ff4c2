#pragma once

#include <string>
#include <vector>

#include "engine/simulate/simulate.h"
#include "tests/engine/calibration/fake_job.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery {

inline v1::SimulateRequest Replaying(const std::vector<std::string>& traces, uint32_t world = 0) {
  v1::SimulateRequest request;
  *request.mutable_kineto() = AsRequest(traces);
  request.set_virtual_world(world);
  return request;
}

inline v1::SimulateRequest Traced(const FakeJob& job) { return Replaying(RunJob(job).traces); }

inline absl::StatusOr<v1::SimulateResult> Predict(const v1::SimulateRequest& request) {
  MemoryJob job;
  return simulate::Simulate(request, job.context());
}

// Fails the test on an error.
inline v1::SimulateResult Predicted(const v1::SimulateRequest& request) {
  const absl::StatusOr<v1::SimulateResult> result = Predict(request);
  EXPECT_THAT(result, IsOk());
  return result.value_or(v1::SimulateResult());
}

}  // namespace orrery
