#pragma once

#include <functional>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/simulation/outcome.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

inline constexpr uint64_t kDefaultMaxEvents = 10'000'000'000;
inline constexpr size_t kMostSpans = 2'000'000;

struct SimulationOptions {
  uint64_t max_events = kDefaultMaxEvents;
  std::vector<Rank> traced_ranks;  // whose operations Outcome::spans lists; each below the world size
  std::stop_token stop;
  std::function<void(double fraction)> progress = [](double) {};
  int threads = 1;  // for the packet network; no result depends on it
};

// Without running, checks the limits and what only the network can, such as whether each slow link exists.
absl::Status CheckRun(const Scenario& scenario, uint64_t max_events);

// Whether another seed can give a much different result: where ECMP picks paths, chunks can drift apart, or
// packets are marked or lost at random.
bool DependsOnDraw(const Scenario& scenario);

// The median time between the ends of consecutive steps, or the length of the only step. A workload without step
// marks has `scenario.steps` steps of equal length.
double StepNanos(const Scenario& scenario, const Outcome& outcome);

// Runs every rank to its end; of a symmetric workload, only one of each kind. A workload that cannot finish is an error
// that names the culprit.
absl::StatusOr<Outcome> RunSimulation(const Scenario& scenario, const SimulationOptions& options, Warnings& warnings);

}  // namespace orrery::cluster
