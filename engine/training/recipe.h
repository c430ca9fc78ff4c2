#pragma once

#include "engine/training/framework.h"
#include "engine/training/hardware.h"
#include "engine/training/layout.h"
#include "engine/training/model.h"

namespace orrery::training {

// All that a step depends on: what a model computes, what a framework does with it, and what a GPU sustains.
// A view, whose parts must outlive it.
struct Recipe {
  const Model& model;
  const Framework& framework;
  const Hardware& hardware;
  const Layout& layout;

  // The ZeRO stage by which weights and gradients are held and exchanged during a step.
  uint32_t sharding() const {
    return layout.zero > 1 && layout.pp > 1 && !framework.reshards_in_pipeline ? 1 : layout.zero;
  }
};

}  // namespace orrery::training
