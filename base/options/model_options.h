// The options that describe a generated model and a cluster, which several commands share.
#pragma once

#include <functional>
#include <string>

#include "base/command_line/command_line.h"

namespace orrery::v1 {
class ClusterSource;
class FrameworkSource;
class PlanRequest;
class SimulateRequest;
}  // namespace orrery::v1

namespace orrery::options {

// --model, and all below.
void DeclareModel(Command& command, v1::SimulateRequest& request);

// The rest of the shape, the layout without the number of GPUs, the framework and the whole run.
void DeclareModelOptions(Command& command, v1::SimulateRequest& request);

// --gpus.
void DeclareGpus(Command& command, v1::SimulateRequest& request);

// `source` is called only if one of the options is given.
void DeclareClusterSource(Command& command, const std::function<v1::ClusterSource*()>& source);
void DeclareFramework(Command& command, const std::function<v1::FrameworkSource*()>& source);

// Those of `workload generate`: with --gpus and --calibration, and nothing else of `simulate`.
void DeclareModelAndCluster(Command& command, v1::SimulateRequest& request);

// Those of `plan`, where --cluster and --price may repeat. Call the result when all are parsed.
std::function<absl::Status()> DeclarePlan(Command& command, v1::PlanRequest& plan);

// Fails unless the request names a model.
absl::Status CheckModel(const v1::SimulateRequest& request);

}  // namespace orrery::options
