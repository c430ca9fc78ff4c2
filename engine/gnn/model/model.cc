#include "engine/gnn/model/model.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"

namespace orrery::gnn {

Rows Place::In(const Frame& frame) const {
  const std::array areas = {frame.own.data, frame.kept.data, frame.output.data, frame.output_kept.data, frame.scratch};
  return {areas[static_cast<int>(area)] + int64_t{offset} * kTileRows, width};
}

void Pass::Gather(Neighbours neighbours, Rows target_rows, Rows state_rows) const {
  if (!layer->edges().weighted) neighbours.weights = nullptr;  // They may be there for the next layer's degrees.
  layer->Gather(neighbours, target_rows, state_rows);
}

void Pass::Finish(const Frame& frame, Rows state_rows) const {
  if (layer != nullptr) {
    layer->GatherLoops(frame.tile, frame.own, targets.In(frame), state_rows);
    layer->Finish(frame.tile, frame.own, state_rows, result.In(frame));
  }
  absl::InlinedVector<Rows, 4> inputs;
  for (const Instruction& instruction : instructions) {
    inputs.clear();
    for (const Place& place : instruction.inputs) inputs.push_back(place.In(frame));
    instruction.kernel(frame, inputs, instruction.output.In(frame));
  }
}

bool Model::reads_weights() const { return std::ranges::any_of(passes, &Pass::reads_weights); }

}  // namespace orrery::gnn
