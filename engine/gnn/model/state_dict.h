// Reads the tensors out of a model file. Nothing in the file is ever run. The tensors point into `bytes`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/gnn/model/parameters.h"

namespace orrery::gnn {

struct ModelFile {
  StateDict tensors;
  std::optional<std::string> program;  // As JSON, in a file from orrery.save_model.
};

// Tells the formats apart by content. `state_key` names an entry of a checkpoint, a prefix of the weights' names, or
// both, joined by a dot. It may leave out the entry if only one fits.
absl::StatusOr<ModelFile> ReadModelFile(std::string_view bytes, std::string_view state_key);

absl::StatusOr<ModelFile> ReadSafetensors(std::string_view bytes);

// The dicts that hold weights, by their path in the checkpoint. That of a bare state_dict is empty.
absl::StatusOr<std::map<std::string, StateDict>> ReadTorchFile(std::string_view bytes);

// Narrows the tensor's bytes to its elements, which start at element `offset`. False if they are not all there.
bool FitToStorage(StoredTensor& tensor, int64_t offset);

}  // namespace orrery::gnn
