#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/cluster/resolve/resolve.h"
#include "engine/cluster/simulation/simulation.h"
#include "engine/core/job_context.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {

// Refuses too many ranks or hosts, as far as the request's own numbers show that.
absl::Status CheckSize(const v1::SimulateRequest& request);
absl::Status CheckSize(const v1::FabricSource& fabric);

// Reads the request's inputs, simulates them, and writes the run's artifacts.
absl::StatusOr<v1::SimulateResult> Simulate(const v1::SimulateRequest& request, const JobContext& context);

// Stands in for RunSimulation(). It may replace the workload's graphs, to which the outcome points.
using Runner = absl::FunctionRef<absl::StatusOr<Outcome>(Scenario&, const SimulationOptions&, Warnings&)>;

// The same after ResolveScenario(), for a caller that supplies or changes parts of the scenario.
absl::StatusOr<v1::SimulateResult> SimulateResolved(const v1::SimulateRequest& request, const JobContext& context,
                                                    Resolved& resolved, Runner run = RunSimulation);

}  // namespace orrery::cluster
