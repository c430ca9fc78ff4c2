#include "engine/spot/spot.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/spot/figures.h"
#include "engine/spot/scenario.h"
#include "engine/spot/study.h"

namespace orrery::spot {
namespace {

constexpr double kTableProbabilities[] = {0.01, 0.05, 0.1, 0.25, 0.5};

bool NeverFinishes(const absl::Status& status) { return absl::IsFailedPrecondition(status) && !IsShortage(status); }

absl::StatusOr<v1::SpotResult> RunOrRefuse(const Scenario& scenario, const StrategyKind& strategy,
                                           const JobContext& context, FirstRun* first_run = nullptr) {
  absl::StatusOr<v1::SpotResult> result = RunStudy(scenario, strategy, context, first_run);
  if (NeverFinishes(result.status())) return BadInput("the run can never finish: ", result.status().message());
  return result;
}

absl::Status AddTable(Scenario scenario, const StrategyKind& strategy, const JobContext& context,
                      v1::SpotResult& result) {
  v1::SpotTable table;
  if (scenario.hourly() && !scenario.draws.removal_probability) {
    for (const double probability : kTableProbabilities) {
      scenario.draws.removal_probability = probability;
      v1::SpotTableRow& row = *table.add_rows();
      row.set_removal_probability(probability);
      ASSIGN_OR_RETURN(*row.mutable_result(), At(absl::StrCat("at a removal probability of ", probability),
                                                 RunOrRefuse(scenario, strategy, context)));
    }
  } else {
    v1::SpotTableRow& row = *table.add_rows();
    if (scenario.draws.removal_probability) row.set_removal_probability(*scenario.draws.removal_probability);
    *row.mutable_result() = result;
  }
  RETURN_IF_ERROR(WriteTable(scenario, table, context.artifacts));
  *result.mutable_table() = std::move(table);
  return absl::OkStatus();
}

void Rank(const Scenario& scenario, v1::SpotCompareResult& comparison) {
  const bool to_completion = scenario.steps != kNever;
  const auto badness = [&](const v1::SpotResult& result) {
    return std::tuple(-result.deadline_probability(), -result.finished_share(),
                      to_completion && result.finished_share() == 1 ? result.cost() : -result.value());
  };
  auto& ranking = *comparison.mutable_ranking();
  std::stable_sort(ranking.begin(), ranking.end(),
                   [&](const auto& a, const auto& b) { return badness(a) < badness(b); });
  comparison.set_ranked_by(scenario.deadline != kNever ? "the chance of meeting the deadline, then cost"
                           : to_completion             ? "the cost of finishing"
                                                       : "value");
}

}  // namespace

absl::StatusOr<v1::SpotResult> Simulate(const v1::SpotRequest& request, const JobContext& context) {
  Warnings warnings;
  const std::span<const std::string> named(&request.strategy(), request.strategy().empty() ? 0 : 1);
  ASSIGN_OR_RETURN(Scenario scenario, ResolveScenario(request, named, /*compares=*/false, context, warnings));
  const StrategyKind* strategy = scenario.strategies[0];
  FirstRun first_run;
  ASSIGN_OR_RETURN(v1::SpotResult result,
                   RunOrRefuse(scenario, *strategy, context, request.generate_graphs() ? &first_run : nullptr));
  if (request.generate_graphs()) RETURN_IF_ERROR(WriteGraphs(scenario, first_run, context.artifacts));
  if (request.generate_table()) RETURN_IF_ERROR(AddTable(std::move(scenario), *strategy, context, result));
  for (const std::string& warning : result.warnings()) warnings.Add(warning);
  result.clear_warnings();
  warnings.CopyTo(result);
  return result;
}

absl::StatusOr<v1::SpotCompareResult> Compare(const v1::SpotCompareRequest& request, const JobContext& context) {
  v1::SpotRequest shared = request.scenario();
  if (!shared.strategy().empty() || shared.generate_graphs() || shared.generate_table()) {
    return BadInput("a comparison's scenario takes no strategy, graphs or table");
  }
  shared.set_checkpoints(true);
  Warnings warnings;
  const std::vector<std::string> named(request.strategies().begin(), request.strategies().end());
  ASSIGN_OR_RETURN(const Scenario scenario, ResolveScenario(shared, named, /*compares=*/true, context, warnings));
  v1::SpotCompareResult comparison;
  for (const StrategyKind* strategy : scenario.strategies) {
    absl::StatusOr<v1::SpotResult> result = RunStudy(scenario, *strategy, context);
    if (NeverFinishes(result.status())) {
      v1::SpotUnfinished& unfinished = *comparison.add_unfinished();
      unfinished.set_strategy(strategy->name);
      unfinished.set_reason(result.status().message());
      continue;
    }
    RETURN_IF_ERROR(result.status());
    for (const std::string& warning : result->warnings()) warnings.Add(strategy->name, ": ", warning);
    *comparison.add_ranking() = *std::move(result);
  }
  if (comparison.ranking().empty())
    return BadInput("the run can never finish, with any strategy: ", comparison.unfinished(0).reason());
  Rank(scenario, comparison);
  warnings.CopyTo(comparison);
  return comparison;
}

}  // namespace orrery::spot
