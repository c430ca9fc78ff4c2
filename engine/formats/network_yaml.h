// ASTRA-sim's analytical network YAML: four lists with one entry for each dimension.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/fabric/dimension.h"

namespace orrery::cluster {

// Tells it from ns-3 configuration text.
bool LooksLikeNetworkYaml(std::string_view text);

absl::StatusOr<std::vector<NetworkDimension>> ParseNetworkYaml(std::string_view file, std::string_view text);

// Reads back to the same, for a grid that came from ParseNetworkYaml().
std::string WriteNetworkYaml(std::span<const NetworkDimension> grid);

std::vector<uint32_t> SizesOf(std::span<const NetworkDimension> grid);
std::string_view WiringName(Wiring wiring);

}  // namespace orrery::cluster
