// Binds graphs to the ranks of a world.
#pragma once

#include "absl/status/statusor.h"
#include "engine/cluster/workload/workload.h"
#include "engine/core/warnings.h"
#include "engine/formats/chakra/groups.h"
#include "engine/formats/chakra/recording.h"

namespace orrery::cluster {

// With k recorded ranks, rank r of `world` runs the graph of rank r mod k. A group of all k ranks becomes the whole
// world; smaller groups, and peers, repeat in each block of k. A groups file that names a rank past k is taken as it
// is. A group is defined by `from_file`, else by the traces, else it is the ranks that use it.
absl::StatusOr<Workload> AssembleWorkload(Recording recording, const GroupDefinitions& from_file, uint32_t world,
                                          Warnings& warnings);

}  // namespace orrery::cluster
