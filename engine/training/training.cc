#include "engine/training/training.h"

#include <string_view>
#include <tuple>

#include "base/status.h"
#include "base/text.h"
#include "engine/training/memory.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::training {

void WarnOfChoices(const v1::Layout& given, const Model& model, const Layout& layout, const Hardware& hardware,
                   Warnings& warnings) {
  const bool alone = layout.ShapeOf(Role::kData).size == 1;
  const std::tuple<bool, std::string_view, std::string_view> idle[] = {
      {given.sequence_parallel() && layout.tp == 1, "--sequence-parallel", "it needs --tp above 1"},
      {layout.recompute == Recompute::kSelective && model.flash_attention, "--recompute selective",
       "flash attention keeps no scores"},
      {layout.zero > 0 && alone, "--zero", "there is one replica"},
      {given.has_overlap() && alone, "--overlap", "there is one replica"},
      {layout.gpipe && layout.micro_batches == 1, "--schedule", "there is one micro-batch"},
      {hardware.has_other_host_rate && layout.world() <= hardware.domain_gpus, "--host-bandwidth",
       "all GPUs are in one host or NVLink domain"}};
  for (const auto& [applies, flag, reason] : idle) {
    if (applies) warnings.Add(flag, " has no effect: ", reason);
  }
  if (const double peak = PeakOf(MemoryOf(model, layout)); peak > UsableMemory(hardware)) {
    warnings.Add("the model does not fit: a GPU needs ", FormatBytes(peak), " and has ",
                 FormatBytes(UsableMemory(hardware)), " for it; `orrery plan` finds layouts that fit");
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
  if (calibration == nullptr && request.cluster().source_case() == v1::ClusterSource::SOURCE_NOT_SET) {
    warnings.Add("no --cluster is given, so it is ", kDefaultCluster);
  }
  return hardware;
}

absl::Status CheckOnlyModelAndCluster(const v1::SimulateRequest& request) {
  if (!request.has_model()) return BadInput("give a model: --model NAME_OR_CONFIG, or --transformer DIMENSIONS");
  v1::SimulateRequest rest = request;
  rest.clear_model();
  rest.clear_cluster();
  if (rest.calibrations_size() == 1 && RunsCalibrationOf(rest) != nullptr) rest.clear_calibrations();
  if (rest.ByteSizeLong() == 0) return absl::OkStatus();
  return BadInput("this takes only a model, a cluster and one calibration from `orrery calibrate runs`");
}

}  // namespace orrery::training
