// Follows the paths that ASTRA-sim's configuration files name, since the server may not see the user's files.
//
// A path is tried from the working directory, as ASTRA-sim does, and then from the folder of the file that names it.
// ASTRA-sim's examples name their custom algorithms from the root of its tree, so those are also tried by their last
// part beside that file, which the engine reports. What is not found, or cannot be parsed, is left for the engine too.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "base/os/file.h"

namespace orrery::v1 {
class CalibrateRunsRequest;
class SimulateRequest;
}  // namespace orrery::v1

namespace orrery::cli {

// A configuration file that the CLI has read.
struct ConfigText {
  Path path;
  std::string text;
};

// Adds the custom algorithms that a system JSON names to the request's references.
absl::Status AddSystemReferences(const ConfigText& system, v1::SimulateRequest& request);

// Adds the TOPOLOGY_FILE of an ns-3 configuration. Returns whether it names one that exists.
bool AddTopologyReference(const ConfigText& ns3_config, v1::SimulateRequest& request);

// Makes `file` stand in for the TOPOLOGY_FILE, which the engine reports. False if the configuration names none.
bool ReplaceTopologyReference(const ConfigText& ns3_config, const Path& file, v1::SimulateRequest& request);

// Adds the configs, or folders with one, that the column "model" of the table of runs names beside the table.
void AddConfigReferences(v1::CalibrateRunsRequest& request);

}  // namespace orrery::cli
