#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "engine/cluster/config/transport.h"
#include "engine/formats/ns3_config.h"

namespace orrery::cluster {

Transport TransportOf(const Ns3Config& config);

// Such as "DCQCN".
std::string_view RateControlName(RateControl control);

// The CC_MODE of a scheme's name.
absl::StatusOr<int> CcModeOf(std::string_view name);

}  // namespace orrery::cluster
