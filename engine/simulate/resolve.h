// Puts a request's workload on its machine, and checks the parts against each other.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/simulate/request.h"
#include "engine/simulate/workload_source.h"

namespace orrery::simulate {

using NamedTexts = std::vector<std::pair<std::string, std::string>>;

// Points into the message.
struct Resolved {
  Request request;  // whose links have moved into the scenario
  std::unique_ptr<WorkloadSource> source;
  std::string workload_description;
  uint32_t recorded_world = 0;
  std::optional<v1::ParallelLayout> layout;
  std::vector<Rank> timeline_ranks;
  // With the fabric as it is built. RunSimulation() takes it through WithTrunks().
  Scenario scenario;
  // Such as "auto3d_4x4x8", "dims_4x4" or "file_<stem>"; safe in a folder's name.
  std::string topo_desc;
  std::vector<std::string> link_fits;  // how a calibration changed the links, in words
  Warnings warnings;
};

absl::StatusOr<Resolved> Resolve(const v1::SimulateRequest& message, const JobContext& context);

// What a link calibration does: every link gets that latency, and NCCL's own latencies are multiplied.
void SetLinkLatency(double nanos, double nccl_scale, Scenario& scenario);

// Every setting in words, defaults included.
NamedTexts DescribeSettings(const Resolved& resolved);

// The configuration for the run folder, by file name. These files read back to the same scenario.
absl::StatusOr<NamedTexts> ConfigFiles(const Resolved& resolved);

}  // namespace orrery::simulate
