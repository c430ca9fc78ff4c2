#include "engine/training/training.h"

#include <string_view>
#include <tuple>

#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "engine/training/memory.h"
#include "engine/training/read_model.h"
#include "engine/training/whole_run.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::training {

void WarnOfChoices(const v1::TrainingWorkload& workload, const Recipe& recipe, const Blocks& blocks,
                   Warnings& warnings) {
  const auto& [model, framework, hardware, layout] = recipe;
  const v1::Layout& given = workload.layout();
  const v1::TrainingRun& run = workload.run();
  const bool alone = layout.ShapeOf(Role::kData).size == 1;
  const bool dense = model.experts() == nullptr;
  const Modules present = dense ? ~kMoeModule : ~0;
  const std::tuple<bool, std::string_view, std::string_view> idle[] = {
      {given.sequence_parallel() && layout.tp == 1, "`sequence_parallel`", "it needs `tp` above 1"},
      {layout.recompute == Recompute::kSelective && model.flash_attention && layout.recomputed == 0,
       "`recompute` selective", "flash attention keeps no scores"},
      {!given.recompute_modules().empty() && (layout.recomputed & present) == 0, "`recompute_modules`",
       layout.recompute == Recompute::kFull ? "whole layers are recomputed" : "the model has no such module"},
      {given.zero() > 0 && alone, "`zero`", "there is one replica"},
      {given.has_overlap() && alone, "`overlap`", "there is one replica"},
      {layout.schedule != PipelineSchedule::k1F1B && layout.micro_batches == 1 && layout.pp == 1, "`schedule`",
       "there is one micro-batch and one stage"},
      {given.tp_overlap() && !layout.tp_overlap, "`tp_overlap`", "it needs `tp` above 1 and sequence parallelism"},
      {given.pp_overlap() && layout.pp == 1, "`pp_overlap`", "there is one stage"},
      {given.ep_overlap() && !layout.ep_overlap, "`ep_overlap`",
       "it needs `ep` above 1, several micro-batches, and the schedule 1f1b or dualpipe"},
      {!given.dispatcher().empty() && !SameName(given.dispatcher(), NameIn(kDispatcherNames, layout.dispatcher)),
       "`dispatcher`", "it needs `ep` above 1"},
      {given.expert_imbalance() > 1 && layout.ep == 1, "`expert_imbalance`", "it needs `ep` above 1"},
      {given.etp() > 1 && dense, "`etp`", "the model has no experts"},
      {!given.cp_comm().empty() && !SameName(given.cp_comm(), NameIn(kContextExchangeNames, layout.context_exchange)),
       "`cp_comm`", "it needs `cp` above 1"},
      {!run.has_tokens() && run.ByteSizeLong() > 0, "a price or a time of failures or checkpoints",
       "it needs `tokens`"},
      {run.has_tokens() && !run.has_gpu_mtbf_ns() && (run.has_checkpoint_ns() || run.has_restart_ns()),
       "`checkpoint_ns` or `restart_ns`", "without `gpu_mtbf_ns` nothing fails"},
      {hardware.has_other_host_rate && layout.world() <= hardware.domain_gpus, "`host_bits_per_second`",
       "all GPUs are in one host or NVLink domain"}};
  for (const auto& [applies, flag, reason] : idle) {
    if (applies) warnings.Add(flag, " has no effect: ", reason);
  }
  if (const double peak = PeakOf(MemoryOf(recipe, blocks)); peak > UsableMemory(recipe)) {
    warnings.Add("the model does not fit: a GPU needs ", FormatBytes(peak), " and has ",
                 FormatBytes(UsableMemory(recipe)), " for it; `orrery plan` finds layouts that fit");
  }
}

const v1::RunsCalibration* RunsCalibrationOf(const v1::SimulateRequest& request) {
  for (const v1::CalibrationReference& reference : request.calibrations()) {
    if (reference.record().has_runs()) return &reference.record().runs();
  }
  return nullptr;
}

absl::StatusOr<Hardware> HardwareOf(const v1::SimulateRequest& request, FileSource& files, Warnings& warnings) {
  const v1::RunsCalibration* calibration = RunsCalibrationOf(request);
  ASSIGN_OR_RETURN(Hardware hardware, ReadHardware(request.cluster(), calibration, files, warnings));
  if (calibration != nullptr && calibration->cluster() != hardware.name) {
    warnings.Add("the calibration was fitted on ", calibration->cluster(), ", and may not hold on ", hardware.name);
  }
  if (calibration == nullptr && hardware.is_default) {
    warnings.Add("no `cluster` is given, so it is ", kDefaultCluster);
  }
  return hardware;
}

absl::StatusOr<Setup> ReadSetup(const v1::TrainingWorkload& workload, Hardware hardware,
                                const v1::RunsCalibration* calibration, FileSource& files, Warnings& warnings) {
  Setup setup{.hardware = std::move(hardware)};
  RETURN_IF_ERROR(CheckRun(workload.run()));
  ASSIGN_OR_RETURN(setup.model, ReadModel(workload, files, warnings));
  ASSIGN_OR_RETURN(setup.framework, ReadFramework(workload.framework(), calibration, files));
  if (calibration != nullptr && !calibration->framework().empty() && calibration->framework() != setup.framework.name) {
    warnings.Add("the calibration was fitted with ", calibration->framework(), ", and may not hold with ",
                 setup.framework.name);
  }
  return setup;
}

absl::StatusOr<Setup> ReadSetup(const v1::SimulateRequest& request, FileSource& files, Warnings& warnings) {
  if (!request.has_model()) return BadInput("give a model: `model` NAME_OR_CONFIG, or `dimensions` DIMENSIONS");
  v1::SimulateRequest rest = request;
  rest.clear_model();
  rest.clear_cluster();
  if (rest.calibrations_size() == 1 && RunsCalibrationOf(rest) != nullptr) rest.clear_calibrations();
  if (rest.ByteSizeLong() > 0)
    return BadInput("this takes only a model, a cluster and one calibration from `orrery calibrate runs`");
  ASSIGN_OR_RETURN(Hardware hardware, HardwareOf(request, files, warnings));
  return ReadSetup(request.model(), std::move(hardware), RunsCalibrationOf(request), files, warnings);
}

}  // namespace orrery::training
