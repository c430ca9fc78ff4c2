#include "engine/spot/study.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "engine/core/parallel.h"
#include "engine/spot/summary.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::spot {
namespace {

// Runs are summed in at most this many batches, which depend on their number alone and not on the threads.
constexpr int64_t kMostBatches = 256;
constexpr int64_t kPilotRuns = 32;
constexpr uint64_t kFirstPilotStream = uint64_t{1} << 32;

// A single run of a set length follows Bamboo, where the last instances stay.
bool Loops(const Scenario& scenario) { return scenario.steps != kNever || scenario.runs > 1; }

// Several runs of a trace start at one random point in each of as many equal parts of it.
std::unique_ptr<Market> MarketFor(const Scenario& scenario, int64_t run, int64_t runs, uint64_t first_stream = 0) {
  Random random(scenario.seed, first_stream + run);
  if (scenario.hourly()) return DrawHourly(scenario.peak_instances, scenario.draws, random);
  if (!scenario.trace) return DrawLifetimes(scenario.peak_instances, scenario.mean_lifetime, random);
  const Trace& trace = *scenario.trace;
  const double part = runs == 1 ? 0 : (static_cast<double>(run) + random.Uniform()) / static_cast<double>(runs);
  const int64_t length_ms = trace.length / kMillisecond;
  const Nanos offset = static_cast<Nanos>(part * static_cast<double>(length_ms)) * kMillisecond;
  std::unique_ptr<Market> market = ReplayTrace(trace, offset, Loops(scenario));
  return scenario.random_victims ? DrawVictims(std::move(market), random) : std::move(market);
}

Nanos Patience(const Scenario& scenario) {
  Nanos slowest = 0;
  for (const Depth& depth : scenario.model.depths) {
    for (const Timing& timing : depth.timings)
      slowest = std::max(slowest, FromMillis(timing.step_ms) + timing.Restart(true));
  }
  return 10 * (scenario.model.startup + slowest) + (scenario.trace ? 10 * scenario.trace->length : 90 * kDay);
}

TrialPlan PlanFor(const Scenario& scenario, const StrategyKind& strategy) {
  TrialPlan plan{.model = &scenario.model,
                 .strategy = &strategy,
                 .goal = {.steps = scenario.steps,
                          .checkpoints = &strategy != &kOnDemand && (scenario.checkpoints || &strategy != &kBamboo),
                          .deadline = scenario.deadline},
                 .duration = scenario.duration,
                 .warning_period = scenario.warning_period,
                 .price_history = scenario.price_history ? &*scenario.price_history : nullptr,
                 .longest_wait = scenario.longest_wait,
                 .most_interruptions = scenario.most_interruptions};
  if (scenario.duration == kNever && !strategy.rents)
    plan.patience = Patience(scenario) + (scenario.longest_wait != kNever ? scenario.longest_wait : 0);
  if (scenario.trace) plan.prices = scenario.trace->prices;
  return plan;
}

// Pilot runs without periodic checkpoints count the failures that would cost this strategy its unsaved work. One more
// is added, so that a strategy does not skip its checkpoints because it happened to see none.
absl::StatusOr<Nanos> MeanTimeBetweenFailures(const Scenario& scenario, TrialPlan plan, const JobContext& context) {
  const bool rents = plan.strategy->rents;
  plan.patience = plan.longest_wait = plan.most_interruptions = kNever;
  if (!rents) {
    plan.goal.steps = kNever;
    plan.duration = scenario.trace && scenario.trace->loops ? scenario.trace->length : 2 * kDay;
    if (scenario.mean_lifetime > 0)
      plan.duration = std::min(scenario.mean_lifetime / scenario.peak_instances, kLongestRun / 100) * 100;
    if (scenario.trace && !Loops(scenario)) plan.duration = scenario.duration;
  }
  const int64_t runs = scenario.trace && !scenario.random_victims && !rents ? 1 : kPilotRuns;
  std::vector<Ledger> ledgers(runs);
  RETURN_IF_ERROR(ParallelFor(context, "choosing the checkpoint interval", runs, [&](int64_t run) -> absl::Status {
    ASSIGN_OR_RETURN(const TrialResult result,
                     RunTrial(plan, *MarketFor(scenario, run, runs, kFirstPilotStream), context.stop));
    ledgers[run] = result.ledger;
    return absl::OkStatus();
  }));
  double exposed = 0;
  double failures = 1;
  for (const Ledger& ledger : ledgers) {
    exposed += static_cast<double>(rents ? ledger.on_spot : ledger.useful + ledger.redone + ledger.saving);
    failures += static_cast<double>(ledger.fatal_failures);
  }
  return exposed > 0 ? std::llround(std::min<double>(exposed / failures, kLongestRun)) : kHour;
}

Nanos SaveTime(const Scenario& scenario, const StrategyKind& strategy) {
  const Depth& depth = scenario.model.depths[0];
  return strategy.rents ? scenario.model.on_demand.save
                        : depth.timings[std::max(1, scenario.peak_instances / depth.stages)].save;
}

// Refuses at once what no run could finish.
absl::Status CheckFeasible(const Scenario& scenario, const StrategyKind& strategy, Warnings& warnings) {
  const OnDemand& cluster = scenario.model.on_demand;
  if (const int fewest = strategy.fewest_instances(scenario.model); scenario.peak_instances < fewest) {
    const std::string why = absl::StrCat("the ", strategy.name, " strategy needs ", fewest,
                                         " instances, but the market never offers more than ", scenario.peak_instances);
    if (scenario.duration == kNever && scenario.longest_wait == kNever) return absl::FailedPreconditionError(why);
    warnings.Add(why);
  }
  if (!strategy.rents) return absl::OkStatus();
  if (cluster.step == 0) return absl::FailedPreconditionError("on_demand_instances are too few for one pipeline");
  if (scenario.steps == kNever) return absl::OkStatus();
  if (scenario.steps > (kLongestRun - cluster.start_delay) / cluster.step) {
    return absl::FailedPreconditionError("even on-demand would pass the limit of 10 years");
  }
  if (const Nanos alone = cluster.start_delay + scenario.steps * cluster.step; alone > scenario.deadline) {
    warnings.Add("even on-demand alone misses the deadline: it takes ", FormatNanos(static_cast<double>(alone)));
  }
  if (&strategy == &kDeadline && scenario.peak_instances < cluster.instances) {
    warnings.Add("the deadline strategy takes spot only for the whole cluster of ", cluster.instances,
                 ", but the market never offers more than ", scenario.peak_instances, "; lower on_demand_instances");
  }
  return absl::OkStatus();
}

void WarnOfOutcome(const Scenario& scenario, const v1::SpotResult& result, Warnings& warnings) {
  if (result.steps() == 0) warnings.Add("no step was finished and kept");
  if (result.has_finished_share() && result.finished_share() < 1) {
    warnings.Add(
        absl::StrFormat("%.4g%% of the runs reached `duration_ns` first, so finish times and costs are lower bounds",
                        100 * (1 - result.finished_share())));
  }
  if (Loops(scenario) && result.extrapolated_share() > 0) {
    warnings.Add(absl::StrFormat("the trace lasts %s, so %.3g%% of the run is extrapolated: %s",
                                 FormatNanos(static_cast<double>(scenario.trace->length)),
                                 100 * result.extrapolated_share(),
                                 scenario.trace->loops ? "the trace loops" : "its instances stay"));
  }
}

}  // namespace

absl::StatusOr<v1::SpotResult> RunStudy(const Scenario& scenario, const StrategyKind& strategy,
                                        const JobContext& context, FirstRun* first_run) {
  Warnings warnings;
  RETURN_IF_ERROR(CheckFeasible(scenario, strategy, warnings));
  TrialPlan plan = PlanFor(scenario, strategy);
  Nanos between_failures = 0;
  if (scenario.checkpoint_interval && plan.goal.checkpoints) {
    plan.goal.checkpoint_interval = *scenario.checkpoint_interval;
  } else if (plan.goal.checkpoints) {
    ASSIGN_OR_RETURN(between_failures, MeanTimeBetweenFailures(scenario, plan, context));
    plan.goal.checkpoint_interval = std::llround(
        DalyInterval(static_cast<double>(SaveTime(scenario, strategy)), static_cast<double>(between_failures)));
  }

  const Trace no_spot;
  std::vector<Summary> batches(std::min(scenario.runs, kMostBatches));
  const int64_t count = std::ssize(batches);
  RETURN_IF_ERROR(ParallelFor(context, strategy.name, count, [&](int64_t batch) -> absl::Status {
    for (int64_t run = scenario.runs * batch / count; run < scenario.runs * (batch + 1) / count; ++run) {
      std::vector<Sample>* history = run == 0 && first_run != nullptr ? &first_run->history : nullptr;
      TrialPlan own = plan;
      if (scenario.price_history) own.price_offset = scenario.price_history->length() / scenario.runs * run;
      const std::unique_ptr<Market> market =
          &strategy == &kOnDemand ? ReplayTrace(no_spot, 0, /*loop=*/false) : MarketFor(scenario, run, scenario.runs);
      ASSIGN_OR_RETURN(const TrialResult result, RunTrial(own, *market, context.stop, history));
      if (history != nullptr) first_run->result = result;
      batches[batch].Add(scenario, result);
    }
    return absl::OkStatus();
  }));
  Summary all;
  for (const Summary& batch : batches) all.Merge(batch);

  v1::SpotResult result = std::move(all).Describe(scenario);
  result.set_strategy(strategy.name);
  if (plan.goal.checkpoints) result.set_checkpoint_interval_s(ToSeconds(plan.goal.checkpoint_interval));
  result.set_mean_time_between_failures_s(ToSeconds(between_failures));
  if (&strategy == &kOnDemand) result.clear_extrapolated_share();
  WarnOfOutcome(scenario, result, warnings);
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::spot
