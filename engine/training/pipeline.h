// The order in which a stage of a pipeline runs its passes.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/training/layout.h"

namespace orrery::training {

// A backward pass is whole, or comes in two parts: the gradients of its inputs, and later those of its weights.
enum class PassKind : uint8_t { kForward, kBackward, kInputs, kWeights };

// One micro-batch through one chunk of layers.
struct Pass {
  PassKind kind = PassKind::kForward;
  // This forward pass runs together with the backward pass after it, so that each hides the other's all-to-alls.
  bool paired = false;
  uint32_t micro_batch = 0;
  uint32_t chunk = 0;  // of the whole model

  bool forward() const { return kind == PassKind::kForward; }
  // Whether it is the last to need its activations.
  bool finishes() const { return kind == PassKind::kBackward || kind == PassKind::kWeights; }
};

// The micro-batches of a chunk keep their order in each kind of pass.
std::vector<Pass> PassesOf(const Layout& layout, uint32_t stage);

}  // namespace orrery::training
