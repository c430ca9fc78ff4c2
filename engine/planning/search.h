// The layouts of a model on one cluster, best first.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/training/training.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::planning {

struct SearchOptions {
  int top = 0;
  double memory_margin = 0;
};

// `run` has the model, the cluster and the choices that are fixed, a world and a global batch among them; `setup` is
// its own. Gives the best layout of each way to divide the GPUs, the counts and the explanation.
absl::StatusOr<v1::PlanResult> Search(const v1::SimulateRequest& run, const training::Setup& setup,
                                      const SearchOptions& options, const JobContext& context, Warnings& warnings);

}  // namespace orrery::planning
