// Binds the graphs of a recording to its ranks.
#pragma once

#include "absl/status/statusor.h"
#include "engine/cluster/expansion/expand.h"
#include "engine/core/warnings.h"
#include "engine/formats/chakra/groups.h"
#include "engine/formats/chakra/recording.h"

namespace orrery::cluster {

// Gives the workload, expanded as `options` say. A group is defined by `from_file`, else by the traces, else it is the
// ranks that use it. A groups file that names a rank past the k recorded ones describes the expanded world itself, in
// which rank r runs the graph of rank r mod k.
absl::StatusOr<Expanded> AssembleWorkload(Recording recording, const GroupDefinitions& from_file, ExpandOptions options,
                                          Warnings& warnings);

}  // namespace orrery::cluster
