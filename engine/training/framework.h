// A framework file: what a training framework does with a model. docs/frameworks.md explains the keys.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"

namespace orrery::v1 {
class FrameworkSource;
class RunsCalibration;
}  // namespace orrery::v1

namespace orrery::training {

// Whose flags start a run.
enum class Launcher : uint8_t { kMegatron, kNemo, kTorchtitan };
inline constexpr std::array<std::string_view, 3> kLauncherNames = {"megatron", "nemo", "torchtitan"};

// A real step is likely to lie between the predicted one times these.
struct StepRange {
  double low = 1;
  double high = 1;
};

// The initial values are those of Megatron-LM.
struct Framework {
  std::string name;
  std::string text;  // of the file
  Launcher launcher = Launcher::kMegatron;
  // Fields of v1::Layout, with the values that they have unless a request gives others.
  std::vector<std::pair<std::string, std::string>> defaults;

  // Bytes for each parameter.
  double weight_bytes = 2;
  double gradient_bytes = 4;
  double optimizer_bytes = 12;
  bool narrow_weights = true;        // a matrix that runs in fewer bits is kept and gathered only in those
  bool reshards_in_pipeline = true;  // or else each stage keeps its weights whole during a step, even with FSDP

  bool fused_accumulation = true;  // a product adds a weight's gradient to its sum itself
  bool narrow_dispatch = false;    // DeepEP sends tokens in the format of the experts' products
  // Multiples of what fully fused kernels read and write: outside the experts, around them, and in casts.
  double memory_passes = 1.4;
  double expert_passes = 2.7;
  double cast_passes = 1;
  double launch_share = 1;  // of the kernels, that no CUDA graph replays

  StepRange dense_range{0.88, 1.25};
  StepRange expert_range{0.75, 1.5};
};

absl::StatusOr<Framework> ParseFramework(std::string_view file, std::string_view text);

// Without a preset or a file, the framework of `calibration`, else megatron. `calibration` may be null.
absl::StatusOr<Framework> ReadFramework(const v1::FrameworkSource& source, const v1::RunsCalibration* calibration,
                                        FileSource& files);

}  // namespace orrery::training
