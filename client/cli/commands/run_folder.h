// The folder that a simulation leaves on the user's side, laid out as run_ns3.py's.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"

namespace orrery::v1 {
class JobResult;
class SimulateResult;
}  // namespace orrery::v1

namespace orrery::cli {

struct RunFolderOptions {
  std::string log_dir;     // Empty for no run folder.
  std::string timeline;    // Empty leaves a timeline in the run folder.
  std::string calib_db;    // Gets a row if the run was calibrated; empty for none.
  bool print_log = false;  // Copies stdout.log to stdout.
};

// Makes <log_dir>/<time>_<run_name> with the job's artifacts, command.txt and out/metrics.csv, and fills in the
// metric "run_dir". Returns lines that say where the files went.
absl::StatusOr<std::string> WriteRunFolder(client::Client& client, const v1::Job& job, const std::string& command_line,
                                           const RunFolderOptions& options, v1::SimulateResult& result);

// The simulation of a `simulate` or a `calibrate step` job.
v1::SimulateResult& SimulationIn(v1::JobResult& result);

}  // namespace orrery::cli
