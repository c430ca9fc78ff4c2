// The front door of `orrery topology`.
#pragma once

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "orrery/v1/topology.pb.h"

namespace orrery::simulate {

// Reads or generates a fabric and checks it. On request, writes it as the artifact "topology.txt".
absl::StatusOr<v1::TopologyResult> DescribeTopology(const v1::TopologyRequest& request, const JobContext& context);

}  // namespace orrery::simulate
