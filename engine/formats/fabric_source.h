#pragma once

#include "absl/status/statusor.h"
#include "engine/cluster/fabric/fabric.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"

namespace orrery::v1 {
class FabricSource;
}

namespace orrery::cluster {

// Reads ns-3 topology text, or runs a generator.
absl::StatusOr<Fabric> LoadFabric(const v1::FabricSource& source, FileSource& files, Warnings& warnings);

}  // namespace orrery::cluster
