#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/simulate/request.h"
#include "engine/trace/replay.h"
#include "engine/training/framework.h"

namespace orrery::simulate {

struct LoadedWorkload {
  Workload workload;  // with the ranks and message sizes that the request asks for
  std::string description;
  uint32_t recorded_world = 0;       // before any expansion
  std::vector<Rank> timeline_ranks;  // empty for the first few
  std::optional<v1::ParallelLayout> layout;
};

// One kind of workload. Each is in a file of its own.
class WorkloadSource {
 public:
  virtual ~WorkloadSource() = default;

  // Called once, first.
  virtual absl::StatusOr<LoadedWorkload> Load(const Request& request, const JobContext& context,
                                              Warnings& warnings) = 0;

  // The real run that the workload stands for, or null.
  virtual const trace::Replay* replay() const { return nullptr; }

  // How far real steps lie from a generated one.
  virtual training::StepRange range() const { return {}; }

  // Adds what only this kind of workload has to the result, and to the artifacts.
  virtual absl::Status AddFigures(const Request& /*request*/, const Scenario& /*scenario*/, const Outcome& /*outcome*/,
                                  const JobContext& /*context*/, v1::SimulateResult& /*result*/) const {
    return absl::OkStatus();
  }
};

std::unique_ptr<WorkloadSource> SourceOf(ChakraInput input);
std::unique_ptr<WorkloadSource> SourceOf(CollectiveInput input);
std::unique_ptr<WorkloadSource> SourceOf(const v1::KinetoTraces* traces);
std::unique_ptr<WorkloadSource> SourceOf(const v1::TrainingWorkload* model);

}  // namespace orrery::simulate
