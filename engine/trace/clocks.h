#pragma once

#include <vector>

#include "engine/trace/matching.h"

namespace orrery::trace {

// By trace: what to add to its times for a common clock, on which the first trace's `origin` is 0. Hosts' clocks
// differ, but the members of an exchange finish together. Ranks that share none with the first are reached through
// others.
std::vector<Nanos> AlignClocks(const Run& run, Nanos origin, const std::vector<Exchange>& exchanges);

}  // namespace orrery::trace
