#pragma once

#include <string>

#include "engine/cluster/workload/workload.h"

namespace orrery::cluster {

// One rank's Chakra file, which ASTRA-sim reads too. Groups appear by name; their members belong in a groups file.
// Times are whole microseconds, rounded such that their sums stay right; delays and step marks are compute nodes
// without a time. Further attributes give Orrery the exact times, streams and marks.
std::string WriteRecordedChakra(const Workload& workload, Rank rank);

// Names the groups by numbers, as ASTRA-sim wants them, and returns the JSON file that lists them.
std::string NumberGroups(Workload& workload);

}  // namespace orrery::cluster
