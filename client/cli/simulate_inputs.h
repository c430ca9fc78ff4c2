// Turns the paths on a `simulate` command line into the files of its request.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace orrery::v1 {
class FabricSource;
class SimulateRequest;
}  // namespace orrery::v1

namespace orrery::cli {

// Each is empty if it was not given. ASTRA-sim's word `empty` means no file, not even a default one.
struct SimulateInputs {
  std::string workload;
  std::string model_tag;
  bool only_profiler_traces = false;
  bool world_from_dimensions = false;
  std::string system;
  std::string network;
  std::string remote_memory;
  std::string comm_group;
  std::string phys_topo;
  std::string topo;
};

// For a recorded workload, fills in run_ns3.py's default files under configs/astra-sim, where they exist, and returns
// notes that say so. The request's virtual world and cluster must be set already.
absl::StatusOr<std::vector<std::string>> AddInputs(const SimulateInputs& inputs, v1::SimulateRequest& request);

// Adds the profiler traces that a Chakra workload was converted from, if they are in `folder`, or else where
// run_ns3.py looks for them.
absl::Status AddMeasuredTraces(const std::string& folder, v1::SimulateRequest& request,
                               std::vector<std::string>& notes);

// A file, one in configs/astra-sim/topos, or else a generator's spec.
absl::StatusOr<v1::FabricSource> FindFabric(const std::string& file_or_spec);

// True for `empty`, with or without quotes.
bool MeansNoFile(const std::string& value);

}  // namespace orrery::cli
