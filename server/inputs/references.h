// Follows the paths that configuration files name.
//
// A path is tried from the working directory, as ASTRA-sim does, and then from the folder of the file that names it.
// ASTRA-sim's examples name their custom algorithms from the root of its tree, so those are also tried by their last
// part beside that file, which the engine reports. What is not found, or cannot be parsed, is left for the engine too.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "server/inputs/user_files.h"

namespace orrery::v1 {
class CalibrateRunsRequest;
class SimulateRequest;
}  // namespace orrery::v1

namespace orrery::server {

// Adds the custom algorithms that the request's system file names to its references.
absl::Status AddSystemReferences(UserFiles& user, v1::SimulateRequest& request);

struct NetworkFile {
  bool is_yaml = false;  // It describes the whole network.
  std::string topology;  // its TOPOLOGY_FILE, as written
};

absl::StatusOr<NetworkFile> ReadNetworkFile(UserFiles& user, const v1::SimulateRequest& request);

// Returns whether that file exists, or the request has it already.
bool AddTopologyReference(UserFiles& user, const std::string& written, v1::SimulateRequest& request);

// Makes `files` stand for a path, unless others do.
void AddReference(const std::string& written, const std::vector<Path>& files, v1::SimulateRequest& request);

// Adds the configs, or folders with one, that the column "model" of the table of runs names beside the table.
absl::Status AddConfigReferences(UserFiles& user, v1::CalibrateRunsRequest& request);

}  // namespace orrery::server
