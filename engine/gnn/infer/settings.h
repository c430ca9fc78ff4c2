// From a request's model and settings to a Model.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "engine/gnn/model/model.h"
#include "engine/gnn/model/plain_stack.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::gnn {

// The usual ones first.
inline constexpr std::array<std::string_view, 8> kActivationNames = {"relu", "elu",  "leaky_relu", "gelu",
                                                                     "silu", "tanh", "sigmoid",    "none"};
inline constexpr std::array<std::string_view, 3> kAggregatorNames = {"mean", "sum", "max"};

struct LoadedModel {
  bool gives_scores() const { return layer == depth; }

  Model model;  // Up to the layer that was asked for.
  std::string architecture;
  int layer = 0;
  int depth = 0;
  float class_threshold = 0;  // For an output of one value.

  // Only in 16 bits.
  std::string precision;
  std::optional<double> precision_error;  // On the probe, against float32.

  // Only of bare weights.
  std::optional<StackParts> stack;
  orrery::v1::GnnSettings settings;  // All that have an effect, defaults included, and no others.
};

// What is only compared, and never published, needs no word from the user.
enum class BareWeights : uint8_t { kOnlyAsPlainStack, kAlways };

// Refuses a model that does not fit the graph or the budget, or that fails its probe, and settings that it has no use
// for.
absl::StatusOr<LoadedModel> LoadModel(const orrery::v1::GnnModel& request, const Layout& graph, BareWeights bare,
                                      Bytes budget);

}  // namespace orrery::gnn
