// One run: a market, a job and a strategy, event by event.
#pragma once

#include <span>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/spot/trial/job.h"
#include "engine/spot/trial/market.h"
#include "engine/spot/trial/strategy.h"

namespace orrery::spot {

struct TrialPlan {
  const Model* model = nullptr;
  const StrategyKind* strategy = nullptr;
  Goal goal;
  Nanos duration = kNever;
  Nanos warning_period = 0;
  // A run without a duration is given up when it has got no further for this long.
  Nanos patience = kNever;
  std::span<const double> prices;  // what the market's price events refer to
  const PriceCurve* price_history = nullptr;
  Nanos price_offset = 0;
  // The job moves to on-demand for good once it has been idle so long, or so many losses have interrupted it.
  Nanos longest_wait = kNever;
  int64_t most_interruptions = kNever;
};

struct TrialResult {
  Nanos elapsed = 0;
  int64_t steps = 0;
  bool finished = false;
  int64_t preemptions = 0;
  double mean_preemption_gap_s = 0;
  double mean_lifetime_s = 0;
  Ledger ledger;
};

// At equal times the market's events go first, then warnings, then instances that have booted, then the job.
// A run without a duration that cannot finish fails with kFailedPrecondition.
absl::StatusOr<TrialResult> RunTrial(const TrialPlan& plan, Market& market, const std::stop_token& stop,
                                     std::vector<Sample>* history = nullptr);

}  // namespace orrery::spot
