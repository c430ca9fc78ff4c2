#pragma once

#include "engine/simulate/request.h"

namespace orrery::simulate {

// Simulates copies of the scenario with each level of links twice as fast, with half the latency, and with GPUs twice
// as fast. Lists their steps in the upgrades of `result`, shortest first. It has its own step, and its spread if it has
// several seeds; each copy then gets as many.
absl::Status TryUpgrades(const Scenario& scenario, uint64_t max_events, const JobContext& context, Warnings& warnings,
                         v1::SimulateResult& result);

}  // namespace orrery::simulate
