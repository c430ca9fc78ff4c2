#include "server/execution/job_calibrations.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/os/sha256.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "orrery/v1/calibration.pb.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::server {
namespace {

absl::Status AddInputs(const JobFiles& files, v1::JobRequest request, v1::Calibration& calibration) {
  for (const v1::InputFile* file : InputFilesIn(request)) {
    v1::CalibrationInput& input = *calibration.add_inputs();
    input.set_name(file->name());
    input.set_sha256(file->sha256());
    if (file->has_sha256()) continue;
    ASSIGN_OR_RETURN(const SharedBytes bytes, files.Read(*file));
    input.set_sha256(Sha256::Of(bytes.view()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ResolveCalibrations(const storage::CalibrationStore& store, const Limits& limits,
                                 v1::JobRequest& request) {
  std::set<std::string> in_sweep;
  for (const v1::Calibration& record : request.sweep().calibrations()) in_sweep.insert(record.name());
  size_t added_bytes = 0;
  for (v1::CalibrationReference* reference : PartsOf<v1::CalibrationReference>(request)) {
    if (reference->has_record() || (request.has_sweep() && !in_sweep.insert(reference->name()).second)) continue;
    v1::Calibration& record =
        request.has_sweep() ? *request.mutable_sweep()->add_calibrations() : *reference->mutable_record();
    ASSIGN_OR_RETURN(record, store.Get(reference->name()));
    RETURN_IF_ERROR(limits.CheckRequest(added_bytes += record.ByteSizeLong()));
  }
  for (const v1::CalibrationTarget* target : PartsOf<v1::CalibrationTarget>(request)) {
    RETURN_IF_ERROR(store.CheckTarget(target->name(), target->replace()));
  }
  return absl::OkStatus();
}

void DropResolvedCalibrations(v1::JobRequest& resolved, const v1::JobRequest& sent) {
  while (resolved.sweep().calibrations_size() > sent.sweep().calibrations_size())
    resolved.mutable_sweep()->mutable_calibrations()->RemoveLast();
  const std::vector<v1::CalibrationReference*> kept = PartsOf<v1::CalibrationReference>(resolved);
  const std::vector<const v1::CalibrationReference*> given = PartsOf<v1::CalibrationReference>(sent);
  for (size_t i = 0; i < std::min(kept.size(), given.size()); ++i) {
    if (!given[i]->has_record()) kept[i]->clear_record();
  }
}

absl::Status StoreCalibration(storage::CalibrationStore& store, const JobFiles& files, std::string_view job_id,
                              const v1::JobRequest& request, std::string& result) {
  const std::vector<const v1::CalibrationTarget*> targets = PartsOf<v1::CalibrationTarget>(request);
  if (targets.empty()) return absl::OkStatus();
  v1::JobResult parsed;
  if (!parsed.ParseFromString(result)) return absl::DataLossError("the job's result is damaged");
  const std::vector<v1::Calibration*> made = PartsOf<v1::Calibration>(parsed);
  if (made.empty()) return absl::OkStatus();

  std::vector<v1::Calibration> batch = {*made[0]};
  batch[0].set_name(targets[0]->name());
  batch[0].clear_create_time();
  if (batch[0].inputs().empty()) RETURN_IF_ERROR(AddInputs(files, request, batch[0]));
  RETURN_IF_ERROR(store.Put(batch, targets[0]->replace(), job_id));
  *made[0] = batch[0];
  result = parsed.SerializeAsString();
  return absl::OkStatus();
}

}  // namespace orrery::server
