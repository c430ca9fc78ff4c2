// What a model computes: steps, each of which gives a row for every node from those of earlier steps.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/gnn/layers/step.h"

namespace orrery::gnn {

inline constexpr int kMostSteps = 4096;

// What the user calls a layer, and the steps that give its input and its output.
struct LayerCall {
  std::string kind;
  int input = 0;
  int output = 0;
};

struct Program {
  explicit Program(int features) : steps{Step{.width = features}} {}

  // Checks the step, makes it the output, and returns its number.
  absl::StatusOr<int> Add(Step step);

  int width(int step) const { return steps[step].width; }

  // Such as "SAGEConv 100-256-47".
  std::string Describe() const;

  std::vector<Step> steps;  // The first stands for the features.
  int output = 0;
  std::vector<LayerCall> layers;
};

}  // namespace orrery::gnn
