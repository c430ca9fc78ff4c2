// A request, read and checked: everything about a study but the strategy.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"
#include "engine/spot/build_model.h"
#include "engine/spot/trial/market.h"
#include "engine/spot/trial/strategy.h"

namespace orrery::v1 {
class SpotRequest;
}

namespace orrery::spot {

struct SimulatedStep {
  int pipelines = 0;
  int world = 0;
  double step_ms = 0;
};

struct Scenario {
  Model model;
  std::vector<const StrategyKind*> strategies;  // that it is prepared for
  std::vector<SimulatedStep> simulated_steps;

  // The market is the trace if there is one, else exponential lifetimes if they have a mean, else hourly draws.
  std::optional<Trace> trace;
  bool random_victims = false;
  Nanos mean_lifetime = 0;
  HourlyDraws draws;
  int peak_instances = 0;
  Nanos warning_period = 0;
  std::optional<PriceCurve> price_history;
  Nanos longest_wait = kNever;
  int64_t most_interruptions = kNever;

  int64_t steps = kNever;
  Nanos duration = kNever;
  Nanos deadline = kNever;
  // Whether the bamboo strategy uses them; the others always do.
  bool checkpoints = false;
  std::optional<Nanos> checkpoint_interval;
  int64_t runs = 1;
  uint64_t seed = 0;

  bool moves_to_on_demand() const { return longest_wait != kNever || most_interruptions != kNever; }
  bool hourly() const { return !trace && mean_lifetime == 0; }
};

// Prepares what the strategies of these names need. Without names, that is the default one, or for a comparison all
// that apply. A comparison also gets on-demand.
absl::StatusOr<Scenario> ResolveScenario(const v1::SpotRequest& request, std::span<const std::string> strategies,
                                         bool compares, const JobContext& context, Warnings& warnings);

}  // namespace orrery::spot
