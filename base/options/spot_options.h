// The options of `orrery spot` and its subcommands that go into their requests.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/command_line/command_line.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::options {

struct Spot {
  v1::SpotProfileSource profile;
  v1::SpotRequest request;  // without the profile
  std::string step_simulation;
  uint32_t ranks_per_instance = 0;
  v1::SimulateRequest generated;
  std::optional<double> spot_price;
  std::vector<std::string> strategies;
};

void DeclareProfile(Command& command, v1::SpotProfileSource& profile);
void DeclareSpot(Command& command, Spot& options);
void DeclareComparison(Command& command, Spot& options);

absl::StatusOr<v1::SpotRequest> RequestOf(const Spot& options);
absl::StatusOr<v1::SpotCompareRequest> ComparisonOf(const Spot& options);

}  // namespace orrery::options
