// A generated model in place of a hand-written profile.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/spot/scenario.h"
#include "engine/training/training.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::spot {

// The job grows by "pipelines": the fewest whole instances that hold whole replicas and fit in memory.
class GeneratedJob {
 public:
  static absl::StatusOr<GeneratedJob> Create(const v1::SpotStepSimulation& simulation, FileSource& files,
                                             Warnings& warnings);

  // The keys that do not depend on the market.
  const v1::SpotProfile& profile() const { return profile_; }

  // Whether each pipeline holds all of the optimizer's state, so that the others can stand in for it.
  bool is_replicated() const { return layout_.zero == 0; }
  int64_t pipeline_gpus() const { return layout_.world(); }

  // The global batch is shared out as evenly as it can be, so the fullest replica sets the pace.
  v1::SimulateRequest StepOn(int pipelines) const;

  // To write or to read one.
  double CheckpointMs(int pipelines) const;

 private:
  v1::SimulateRequest request_;
  training::Hardware hardware_;
  training::Layout layout_;  // of one pipeline
  uint32_t global_batch_ = 0;
  double checkpoint_bytes_ = 0;
  v1::SpotProfile profile_;
};

}  // namespace orrery::spot
