// The options of `orrery simulate` that go into its request. The CLI parses them, and so does the server, for a
// request's `options` and for the points of a sweep. None of them looks at a file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/command_line/command_line.h"
#include "base/units.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::options {

// Each text is empty if it was not given. ASTRA-sim's word `empty` means no file, not even a default one.
struct Simulation {
  v1::SimulateRequest request;
  std::vector<std::string> notes;  // of options without effect

  std::string workload;
  std::string model_tag;
  bool only_profiler_traces = false;
  bool world_from_dimensions = false;
  std::string trace_dir;
  std::string collective;
  std::optional<Bytes> size;
  uint32_t world = 0;
  std::string system;
  std::string network;
  std::string remote_memory;
  std::string comm_group;
  std::string phys_topo;
  std::string topo;
};

void DeclareSimulation(Command& command, Simulation& options);

// Those of `calibrate step`, but for the traces.
void DeclareStepCalibration(Command& command, Simulation& options);

// Checks the options against each other, and completes the request.
absl::Status Finish(Simulation& options);

}  // namespace orrery::options
