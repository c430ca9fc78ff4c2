#pragma once

#include "engine/cluster/simulation/interconnect.h"
#include "engine/cluster/simulation/simulation.h"

namespace orrery::cluster {

// Runs each rank's operations in the order of time, with no folding.
absl::StatusOr<Outcome> RunEveryRank(const Scenario& scenario, const Interconnect& interconnect,
                                     const SimulationOptions& options, Warnings& warnings);

}  // namespace orrery::cluster
