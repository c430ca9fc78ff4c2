// Reads what orrery.save_model writes: a program, its weights and its probe. Nothing in the file is ever run as code.
#pragma once

#include "engine/gnn/model/probe.h"
#include "engine/gnn/model/state_dict.h"

namespace orrery::gnn {

struct SavedModel {
  Program program;
  Probe probe;
};

// `file` has a program.
absl::StatusOr<SavedModel> ReadSavedModel(ModelFile file);

}  // namespace orrery::gnn
