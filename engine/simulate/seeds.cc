#include "engine/simulate/seeds.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/status.h"
#include "engine/core/parallel.h"
#include "engine/core/statistics.h"

namespace orrery::simulate {

uint32_t SeedCount(const OutputRequest& output, const Scenario& scenario) {
  // By chance alone, the ranges of two such sets of draws fail to overlap once in 126 times.
  constexpr uint32_t kSeedsToCompare = 5;
  if (output.seeds > 0) return output.seeds;
  return output.what_if && DependsOnDraw(scenario) ? kSeedsToCompare : 1;
}

absl::StatusOr<v1::Spread> SpreadOver(uint32_t seeds, const Scenario& scenario, std::optional<double> first_ms,
                                      uint64_t max_events, const JobContext& context, std::string_view stage) {
  std::vector<double> steps(seeds, first_ms.value_or(0));
  const uint32_t known = first_ms ? 1 : 0;
  const int count = static_cast<int>(seeds - known);
  SimulationOptions options{
      .max_events = max_events, .stop = context.stop, .threads = std::max(1, context.threads / std::max(1, count))};
  if (count == 1) options.progress = [&](double fraction) { context.progress(stage, fraction); };
  RETURN_IF_ERROR(ParallelFor(context, stage, count, [&](int64_t index) -> absl::Status {
    const auto seed = static_cast<uint32_t>(known + index);
    const Scenario drawn = Redrawn(scenario, seed);
    Warnings repeated;
    const absl::StatusOr<Outcome> outcome = RunSimulation(drawn, options, repeated);
    if (!outcome.ok()) return seed == 0 ? outcome.status() : At(absl::StrCat("with seed ", seed), outcome.status());
    steps[seed] = StepNanos(drawn, *outcome) / 1e6;
    return absl::OkStatus();
  }));

  v1::Spread spread;
  spread.mutable_step_ms()->Add(steps.begin(), steps.end());
  spread.set_mean_ms(Mean(steps));
  double squares = 0;
  for (const double step : steps) squares += (step - spread.mean_ms()) * (step - spread.mean_ms());
  spread.set_stddev_ms(seeds > 1 ? std::sqrt(squares / (seeds - 1)) : 0);
  spread.set_min_ms(std::ranges::min(steps));
  spread.set_max_ms(std::ranges::max(steps));
  return spread;
}

}  // namespace orrery::simulate
