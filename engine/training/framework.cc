#include "engine/training/framework.h"

#include "base/status.h"
#include "engine/document/scalars.h"
#include "engine/training/layout_text.h"
#include "engine/training/presets.h"
#include "engine/training/settings_file.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {
namespace {

std::vector<Key> KeysOf(Framework& framework) {
  std::vector<Key> keys = {
      {"launch", "style", false,
       Parsed(framework.launcher, [](std::string_view name) { return ParseName<Launcher>(name, kLauncherNames); })},
      {"state", "weight_bytes", false, Number(framework.weight_bytes, 1, 8)},
      {"state", "gradient_bytes", false, Number(framework.gradient_bytes, 1, 8)},
      {"state", "optimizer_bytes", false, Number(framework.optimizer_bytes, 0, 64)},
      {"state", "narrow_weights", false, Parsed(framework.narrow_weights, ParseSwitch)},
      {"state", "reshards_in_pipeline", false, Parsed(framework.reshards_in_pipeline, ParseSwitch)},
      {"kernels", "fused_accumulation", false, Parsed(framework.fused_accumulation, ParseSwitch)},
      {"kernels", "narrow_dispatch", false, Parsed(framework.narrow_dispatch, ParseSwitch)},
      {"kernels", "memory_passes", false, Number(framework.memory_passes, 0, 100)},
      {"kernels", "expert_passes", false, Number(framework.expert_passes, 0, 100)},
      {"kernels", "cast_passes", false, Number(framework.cast_passes, 0, 100)},
      {"kernels", "launch_share", false, Number(framework.launch_share, 0, 100)},
      {"range", "dense_low", false, Number(framework.dense_range.low, 0.01, 1)},
      {"range", "dense_high", false, Number(framework.dense_range.high, 1, 100)},
      {"range", "experts_low", false, Number(framework.expert_range.low, 0.01, 1)},
      {"range", "experts_high", false, Number(framework.expert_range.high, 1, 100)},
  };
  for (const std::string_view field :
       {"zero", "overlap", "sequence_parallel", "recompute", "schedule", "precision", "etp", "tp_overlap", "ep_overlap",
        "pp_overlap", "dispatcher", "cp_comm", "loss"}) {
    keys.push_back({"defaults", field, false, [&framework, field](const std::string& text) {
                      framework.defaults.emplace_back(field, text);
                      v1::Layout trial;
                      return SetField(field, text, trial);
                    }});
  }
  return keys;
}

}  // namespace

absl::StatusOr<Framework> ParseFramework(std::string_view file, std::string_view text) {
  Framework framework{.name = std::string(file), .text = std::string(text)};
  RETURN_IF_ERROR(ReadSettings(file, text, KeysOf(framework), framework.name));
  return framework;
}

absl::StatusOr<Framework> ReadFramework(const v1::FrameworkSource& source, const v1::RunsCalibration* calibration,
                                        FileSource& files) {
  if (source.has_file()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, source.file()));
    return ParseFramework(source.file().name(), text);
  }
  if (!source.has_preset() && calibration != nullptr && !calibration->framework_text().empty())
    return ParseFramework(calibration->framework(), calibration->framework_text());
  ASSIGN_OR_RETURN(const Preset preset,
                   At("`framework`", FindPreset("frameworks", source.has_preset() ? source.preset() : "megatron")));
  return ParseFramework(preset.name, preset.text);
}

}  // namespace orrery::training
