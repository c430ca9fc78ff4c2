// The three ways to name a model: a preset, a Hugging Face config, or plain dimensions.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"
#include "engine/training/model.h"

namespace orrery::v1 {
class TrainingWorkload;
}

namespace orrery::training {

// These limits keep the parameter count inside 64 bits.
inline constexpr int64_t kWidestHidden = 1 << 18;
inline constexpr int64_t kMostHeads = 1 << 12;
inline constexpr int64_t kWidestHead = 1 << 16;
inline constexpr int64_t kWidestFeedForward = 1 << 20;
inline constexpr int64_t kMostExperts = 1 << 10;
inline constexpr int64_t kMostLayers = 1 << 11;
inline constexpr int64_t kLargestVocab = 1 << 24;
inline constexpr int64_t kLongestSequence = 1 << 24;

inline constexpr int64_t kUsualSequence = 2048;

// "hidden=4096,heads=32,layers=32" and so on.
absl::StatusOr<Model> ParseDimensions(std::string_view text);

// Refuses a model_type whose layers it does not know.
absl::StatusOr<Model> ParseConfig(std::string_view file, std::string_view text, Warnings& warnings);

// The model with the workload's sequence length and attention.
absl::StatusOr<Model> ReadModel(const v1::TrainingWorkload& workload, FileSource& files, Warnings& warnings);

// For the two parsers. They give the sizes that are 0 their usual values.
absl::Status Complete(int64_t hidden, Attention& attention);
absl::Status Check(const Experts& experts);

}  // namespace orrery::training
