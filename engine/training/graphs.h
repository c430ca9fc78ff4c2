// A training step as a Workload: one graph for each stage.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/workload/workload.h"
#include "engine/training/program.h"

namespace orrery::training {

// The roles of a rank's peers.
inline constexpr uint32_t kPreviousStage = 0;
inline constexpr uint32_t kNextStage = 1;

// If the program is priced, collectives and sends carry their prices as durations. Fails if the graphs would be too
// large.
absl::StatusOr<cluster::Workload> WorkloadOf(const Program& program);

// The operation of one member, which names its own input.
cluster::Op CollectiveOp(const Layout& layout, const Piece& piece);
cluster::Op SendOp(const Piece& piece, bool onward);

}  // namespace orrery::training
