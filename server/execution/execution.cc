#include "server/execution/execution.h"

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"
#include "server/execution/job_calibrations.h"
#include "server/execution/job_folder.h"

namespace orrery::server {

absl::StatusOr<std::string> Execution::ComputeAndStore() const {
  ASSIGN_OR_RETURN(std::string result, InChild(request, context));
  RETURN_IF_ERROR(StoreCalibration(site.store.calibrations(), site.files, attempt.job_id, request, result));
  return result;
}

absl::StatusOr<std::string> Execution::InChild(const v1::JobRequest& part, const JobContext& within,
                                               const Path& folder) const {
  const Path place = folder.empty() ? site.store.content().NewScratchPath() : folder;
  const absl::Cleanup tidy = [&] {
    if (folder.empty()) RemoveTree(place);
    site.spare.Refill();
  };
  Confinement confinement = attempt.confinement;
  // The server's copy of the request is the job's doing too.
  confinement.report_memory = [this, held = static_cast<Bytes>(request.SpaceUsedLong())](Bytes used) {
    attempt.confinement.report_memory(held + used);
  };
  for (const v1::InputFile* file : PartsOf<v1::InputFile>(part)) {
    // Saves a copy. Where it fails, the copy is made.
    std::error_code ignored;
    if (const std::optional<Path> blob = site.store.blobs().FileOf(file->sha256())) {
      create_directories(place / kInputsFolder, ignored);
      create_hard_link(*blob, place / kInputsFolder / file->sha256(), ignored);
    }
  }
  RETURN_IF_ERROR(WriteJobFolder(place, part, site.files));
  return RunChild(place, [&] { return site.spare.Take(place); }, confinement, within);
}

}  // namespace orrery::server
