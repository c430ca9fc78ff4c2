#include "server/inputs/earlier_jobs.h"

#include <vector>

#include "base/os/sha256.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "base/wire/planning_figures.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::server {
namespace {

absl::StatusOr<v1::Job> SucceededJob(const storage::JobStore& jobs, const std::string& id) {
  ASSIGN_OR_RETURN(const storage::JobRecord record, jobs.Get(id));
  RETURN_IF_ERROR(At("job " + id, OutcomeOf(record.job())));
  return record.job();
}

absl::Status AddReported(storage::Store& store, v1::ReportedJob& reported) {
  const auto keep = [&](const std::string& name, const SharedBytes& bytes, v1::InputFile& file) -> absl::Status {
    file.set_name(name);
    ASSIGN_OR_RETURN(*file.mutable_sha256(), StoreBlob(store.blobs(), bytes.view()));
    return absl::OkStatus();
  };
  const storage::JobStore& jobs = store.jobs();
  ASSIGN_OR_RETURN(const v1::Job job, SucceededJob(jobs, reported.id()));
  if (reported.description().empty()) reported.set_description(job.description());
  ASSIGN_OR_RETURN(const SharedBytes result, jobs.ReadResult(job.id()));
  RETURN_IF_ERROR(keep("the result of job " + job.id(), result, *reported.mutable_result()));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, jobs.ArtifactNames(job.id()));
  for (const std::string& name : names) {
    const bool drawn = name == "pipeline.json" || name == "timeline.json" || name.ends_with(".svg");
    if (!drawn || job.kind() == "report") continue;
    ASSIGN_OR_RETURN(const SharedBytes bytes, jobs.ReadArtifact(job.id(), name));
    RETURN_IF_ERROR(keep(name, bytes, *reported.add_artifacts()));
  }
  return absl::OkStatus();
}

absl::Status AddPredicted(const storage::JobStore& jobs, v1::ValidateRequest& validate) {
  ASSIGN_OR_RETURN(const v1::Job job, SucceededJob(jobs, validate.job_id()));
  if (job.kind() != "simulate") return BadInput("job ", job.id(), " is not a simulation");
  ASSIGN_OR_RETURN(const SharedBytes bytes, jobs.ReadResult(job.id()));
  v1::JobResult result;
  if (!result.ParseFromString(bytes.view())) return absl::DataLossError("the stored result is damaged");
  validate.mutable_result()->Swap(result.mutable_simulate());
  return absl::OkStatus();
}

}  // namespace

absl::Status AddEarlierJobs(storage::Store& store, v1::JobRequest& request) {
  if (request.validate().has_job_id()) return AddPredicted(store.jobs(), *request.mutable_validate());
  if (request.report().jobs_size() > kMostReportedJobs)
    return OverLimit("a report shows at most ", kMostReportedJobs, " jobs");
  for (v1::ReportedJob* reported : PartsOf<v1::ReportedJob>(request)) {
    if (!reported->has_result()) RETURN_IF_ERROR(AddReported(store, *reported));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> StoreBlob(storage::BlobStore& blobs, std::string_view bytes) {
  std::string sha256 = Sha256::Of(bytes);
  blobs.Claim(sha256);
  if (blobs.Has(sha256)) return sha256;
  storage::BlobStore::Upload upload(blobs);
  RETURN_IF_ERROR(upload.Append(bytes));
  RETURN_IF_ERROR(upload.Commit(sha256));
  return sha256;
}

}  // namespace orrery::server
