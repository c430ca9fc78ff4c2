#include "engine/spot/trial/failures.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/spot/trial/statistics.h"
#include "engine/spot/trial/trial.h"

namespace orrery::spot {
namespace {

// So many failures bring the means within a per cent.
constexpr double kFailuresDrawn = 20'000;
constexpr double kMostTrials = 20'000;
// A longer job only repeats itself, so a part of it stands for the whole.
constexpr double kLongestTrialNs = kLongestRun / 100.0;
// Past this many mean times between failures, the work from one checkpoint to the next hardly ever gets through.
constexpr double kHopelessCycle = 4;

}  // namespace

absl::StatusOr<Losses> ExpectedLosses(const FailingJob& job, const std::stop_token& stop) {
  const double between = job.between_failures_ns;
  const auto step = static_cast<double>(job.step);
  const double interval = std::max(DalyInterval(job.save_ns, between), step);
  if (interval + job.save_ns + job.restart_ns > kHopelessCycle * between) {
    return BadInput("the run can never finish: it fails every ", FormatNanos(between), ", but a restart, a step and a ",
                    "checkpoint take ", FormatNanos(job.restart_ns + step + job.save_ns));
  }
  if (job.step < 1000 || std::max({step, job.save_ns, job.restart_ns}) > kLongestDelay)
    return OverLimit("a step must take at least 1 us, and a step, a checkpoint or a restart at most 30 days");

  // With nothing to pay for checkpoints and hardly any failures, a trial can be as long as the clock allows.
  const double longest =
      between > kLongestTrialNs ? kLongestRun / 2.0 : std::min(kLongestTrialNs * 4, between * kFailuresDrawn / 100);
  const int64_t steps = std::min<int64_t>(job.steps, std::llround(std::ceil(longest / step)));
  const Nanos restart = std::llround(job.restart_ns);
  const Timing timing{.step_ms = step / kMillisecond,
                      .global_prepare = restart,
                      .save = std::llround(job.save_ns),
                      .fastest_pipelines = 1};
  const Model model{.depths = {{.timings = {{.global_prepare = restart}, timing}}}};
  const TrialPlan plan{.model = &model,
                       .strategy = &kCheckpoint,
                       .goal = {.steps = steps,
                                .checkpoints = true,
                                .checkpoint_interval = std::llround(std::min<double>(interval, kLongestRun))},
                       .duration = kLongestRun};

  const double work = static_cast<double>(steps) * step;
  const auto trials = std::llround(std::clamp(kFailuresDrawn * between / work, 1.0, kMostTrials));
  Losses losses{.interval_ns = interval};
  double done = 0;
  for (int64_t trial = 0; trial < trials; ++trial) {
    const auto market = DrawLifetimes(1, std::llround(std::min(between, 9e18)), Random(0, trial));
    ASSIGN_OR_RETURN(const TrialResult result, RunTrial(plan, *market, stop));
    done += static_cast<double>(result.steps);
    losses.failures += static_cast<double>(result.ledger.fatal_failures);
    losses.saving_ns += static_cast<double>(result.ledger.saving);
    losses.redone_ns += static_cast<double>(result.ledger.redone);
    // The first start is no loss.
    losses.restarting_ns += static_cast<double>(std::max<Nanos>(result.ledger.global_prepare - restart, 0));
  }
  for (double* sum : {&losses.failures, &losses.saving_ns, &losses.redone_ns, &losses.restarting_ns})
    *sum *= static_cast<double>(job.steps) / std::max(done, 1.0);
  return losses;
}

}  // namespace orrery::spot
