// The topology text of ASTRA-sim's ns-3 network: the counts of nodes, switches and links; the switches' ids; then
// "a b rate delay error_rate" for each link. SimAI's differs in its first line, which also counts a server's GPUs and
// the NVSwitches, and names the GPU.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/cluster/fabric/fabric.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

absl::StatusOr<Fabric> ParseTopologyText(std::string_view file, std::string_view text, Warnings& warnings);

// Reads back to exactly the same nodes and cables.
std::string WriteTopologyText(const Fabric& fabric);

}  // namespace orrery::cluster
