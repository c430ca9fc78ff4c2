#include "engine/gnn/model/program.h"

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace orrery::gnn {

absl::StatusOr<int> Program::Add(Step step) {
  if (std::ssize(steps) > kMostSteps) return OverLimit("a model may have at most ", kMostSteps, " steps");
  std::vector<int> widths;
  for (const int input : step.inputs) {
    if (input < 0 || input >= std::ssize(steps)) return BadInput("it takes a value that no earlier step gives");
    widths.push_back(width(input));
  }
  ASSIGN_OR_RETURN(step.width, WidthOf(step, widths));
  output = static_cast<int>(steps.size());
  steps.push_back(std::move(step));
  return output;
}

std::string Program::Describe() const {
  std::vector<std::string_view> kinds;
  std::vector<int> widths = {width(0)};
  if (!layers.empty() && width(layers[0].input) != width(0)) widths.push_back(width(layers[0].input));
  for (const LayerCall& layer : layers) {
    if (kinds.empty() || kinds.back() != layer.kind) kinds.push_back(layer.kind);
    widths.push_back(width(layer.output));
  }
  if (layers.empty() || widths.back() != width(output)) widths.push_back(width(output));
  return absl::StrCat(layers.empty() ? "MLP" : absl::StrJoin(kinds, "+"), " ", absl::StrJoin(widths, "-"));
}

}  // namespace orrery::gnn
