// Turns the paths of a simulation into its files.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/inputs/user_files.h"

namespace orrery::v1 {
class SimulateRequest;
}

namespace orrery::server {

// For a `recorded` workload, this also fills in run_ns3.py's default files, and if `compares` is set the traces that
// Chakra files were converted from. `notes` says so.
absl::Status AddInputs(UserFiles& user, bool compares, v1::SimulateRequest& request, std::vector<std::string>& notes);

}  // namespace orrery::server
