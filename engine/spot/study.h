// Many runs of one strategy, summed up.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "engine/spot/scenario.h"
#include "engine/spot/trial/trial.h"

namespace orrery::v1 {
class SpotResult;
}

namespace orrery::spot {

// What the graphs show.
struct FirstRun {
  std::vector<Sample> history;
  TrialResult result;
};

// The result's warnings are those that concern this strategy alone. If the steps can never be finished, fails with
// kFailedPrecondition and the reason.
absl::StatusOr<v1::SpotResult> RunStudy(const Scenario& scenario, const StrategyKind& strategy,
                                        const JobContext& context, FirstRun* first_run = nullptr);

}  // namespace orrery::spot
