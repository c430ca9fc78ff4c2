#pragma once

#include <optional>
#include <string_view>

#include "engine/simulate/request.h"

namespace orrery::simulate {

// How many draws a request gets. `scenario` has its trunks.
uint32_t SeedCount(const OutputRequest& output, const Scenario& scenario);

// Simulates each draw of a scenario that has its trunks, but not the first if its step is given.
absl::StatusOr<v1::Spread> SpreadOver(uint32_t seeds, const Scenario& scenario, std::optional<double> first_ms,
                                      uint64_t max_events, const JobContext& context, std::string_view stage);

}  // namespace orrery::simulate
