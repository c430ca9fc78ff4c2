// Recognises a model's layers from the names of its weights.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gnn/model/plain_layers.h"

namespace orrery::gnn {

struct LayerKind {
  std::string_view name;
  std::string_view marker;  // The end of a key that only this kind has, or else that no kind before it has.
  PlainLayer* make;
};

struct LayerKeys {
  const LayerKind* kind = nullptr;
  std::string prefix;                      // Such as "convs.0." or "module.conv1.".
  std::optional<std::string> norm_prefix;  // Of the BatchNorm that follows it.
};

// In the order of the numbers in their names. Keys that belong to none of them are left for the caller to find.
absl::StatusOr<std::vector<LayerKeys>> RecogniseLayers(const StateDict& dict);

}  // namespace orrery::gnn
