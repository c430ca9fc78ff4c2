// What each GPU holds at the worst moment of a step.
#pragma once

#include <vector>

#include "engine/training/block.h"

namespace orrery::training {

// In bytes of allocated tensors.
struct StageMemory {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;  // kept for backward passes, with the logits
  double temporaries = 0;

  double total() const { return weights + gradients + optimizer + activations + temporaries; }
};

std::vector<StageMemory> MemoryOf(const Recipe& recipe, const Blocks& blocks);
double PeakOf(const std::vector<StageMemory>& stages);

// The most that tensors may take. The rest goes to the runtime, to communication buffers and to fragmentation.
double UsableMemory(const Recipe& recipe);

// Of all GPUs together: the weights, and the optimizer's state for those that are trained.
double CheckpointBytes(const Recipe& recipe, const Blocks& blocks);

}  // namespace orrery::training
