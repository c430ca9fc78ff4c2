// One operation of a model, and the table of the operations that there are.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/gnn/layers/layer.h"
#include "engine/gnn/layers/tensor.h"

namespace orrery::gnn {

// docs/gnn-design.md says what each operation makes of these.
struct Step {
  std::string op;
  std::vector<int> inputs;  // The steps whose rows it takes.
  std::vector<double> numbers;
  std::optional<Tensor> weight;
  std::optional<Tensor> bias;
  std::optional<Tensor> edge_term;
  std::optional<EdgeOptions> edges;
  int width = 0;  // Of the rows that it gives.
};

struct Operation {
  static constexpr int kAnyNumber = 0;

  std::string_view name;
  int inputs = 1;
  int numbers = 0;
  // Of the rows that it gives, from those of its inputs; 0 if they do not fit the step.
  int (*width)(const Step&, std::span<const int>) = nullptr;

  // Of an operation on rows. "linear" and "standardize" need more than their step, and have none.
  void (*apply)(const Step&, std::span<const Rows> in, Rows out) = nullptr;
  bool in_place = false;  // `out` may be the first input.

  // Of one that passes messages. The first input is what sources send, and any second is the targets' own.
  std::unique_ptr<Layer> (*layer)(const Step&) = nullptr;
};

// Null if there is none of this name.
const Operation* FindOperation(std::string_view name);

// Also checks all else about the step, so that its operation can run it.
absl::StatusOr<int> WidthOf(const Step& step, std::span<const int> input_widths);

}  // namespace orrery::gnn
