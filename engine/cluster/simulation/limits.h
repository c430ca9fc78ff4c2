#pragma once

#include "engine/cluster/simulation/interconnect.h"

namespace orrery::cluster {

inline constexpr uint64_t kMostMessagesInFlight = uint64_t{1} << 23;

// Refuses a run of every rank that is sure to need more than `max_events`, or too many messages at once.
absl::Status CheckLimits(const Scenario& scenario, const Interconnect& interconnect, uint64_t max_events);

}  // namespace orrery::cluster
