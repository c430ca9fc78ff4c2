// Turns a request into a Scenario: reads every file, fills in the defaults and checks the parts against each other.
// docs/inputs.md gives the rules.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/config/scenario.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"

namespace orrery::v1 {
class SimulateRequest;
}

namespace orrery::cluster {

struct Resolved {
  Scenario scenario;
  Warnings warnings;
  // Every setting in words, defaults included.
  std::vector<std::pair<std::string, std::string>> settings;
  // Such as "auto3d_4x4x8", "dims_4x4" or "file_<stem>"; safe in a folder's name.
  std::string topo_desc;
  // The configuration for the run folder, by file name. These files read back to the same scenario.
  std::vector<std::pair<std::string, std::string>> config_files;
};

// What other engines put into a scenario.
struct Supplied {
  // Stands in for the request's workload. Its ranks and message sizes are already as the request asks.
  std::optional<Workload> workload;
  std::string workload_description;
  uint32_t recorded_world = 0;  // before any expansion

  // For a request that describes no network.
  std::shared_ptr<const MeasuredNetwork> network;

  // Likewise, a fabric for as many ranks as the workload has.
  std::function<absl::StatusOr<Fabric>(uint32_t world)> fabric;

  // Replaces the latency of every link.
  std::optional<double> link_latency_ns;
};

absl::StatusOr<Resolved> ResolveScenario(const v1::SimulateRequest& request, const JobContext& context,
                                         Supplied supplied = {});

}  // namespace orrery::cluster
