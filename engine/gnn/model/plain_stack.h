// Makes a program of bare weights, on the user's word that forward() is a plain stack: layers in the order of their
// names, each followed by its BatchNorm, if any, and all but the last by one activation.
#pragma once

#include <optional>
#include <string>

#include "engine/gnn/model/parameters.h"
#include "engine/gnn/model/program.h"

namespace orrery::gnn {

// What the weights do not say.
struct StackOptions {
  Reduction aggregator = Reduction::kMean;
  bool normalize = false;
  double attention_slope = 0;
  double batch_norm_eps = 0;
  // Steps without their input.
  std::optional<Step> activation;
  std::optional<Step> final_activation;
};

// Which options have any effect.
struct StackParts {
  bool sage = false;
  bool attention = false;
  bool batch_norm = false;
};

struct PlainStack {
  Program program;
  StackParts parts;
};

// A tensor that no layer uses is an error.
absl::StatusOr<PlainStack> ReadPlainStack(StateDict dict, const StackOptions& options);

}  // namespace orrery::gnn
