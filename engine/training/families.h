// What a Hugging Face config leaves to the code of its model_type.
#pragma once

#include <cstdint>
#include <string_view>

#include "engine/training/model.h"

namespace orrery::training {

enum class RecurrenceKind : uint8_t { kNone, kMamba, kGatedDelta, kLightning };

struct Family {
  std::string_view types;  // between spaces
  // As YAML, the values of keys that a config may leave out: those of transformers, and fixed features under the keys
  // by which other families choose them.
  std::string_view defaults;
  int64_t norms = 2;  // in a layer
  int64_t norm_vectors = 1;
  bool gated = true;
  bool output_bias = true;  // whether a bias of queries, keys and values comes with one of the output
  bool learnt_positions = false;
  QkNorm qk_norm = QkNorm::kHead;  // if use_qk_norm is set
  bool output_gate = false;
  bool sinks = false;
  bool shared_gate = false;
  RecurrenceKind recurrence = RecurrenceKind::kNone;
};

// Null if the type is not known.
const Family* FindFamily(std::string_view model_type);

}  // namespace orrery::training
