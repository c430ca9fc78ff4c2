#include "server/jobs/job_executor.h"

#include <set>

#include "base/os/identity.h"
#include "base/os/process.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "orrery/v1/jobs.pb.h"
#include "server/jobs/exceptions.h"
#include "server/jobs/gnn_jobs.h"
#include "server/jobs/job_calibrations.h"
#include "server/jobs/job_folder.h"
#include "server/jobs/sweep_job.h"

namespace orrery::server {
namespace {

class StoredArtifact final : public ArtifactWriter {
 public:
  StoredArtifact(storage::Store& store, std::string_view job_id, std::string_view name)
      : jobs_(store.jobs()), job_id_(job_id), name_(name), content_(store.content()) {}

  absl::Status Append(std::string_view bytes) override { return content_.Append(bytes); }
  absl::Status Close() override { return jobs_.CommitArtifact(job_id_, name_, content_); }

 private:
  storage::JobStore& jobs_;
  const std::string job_id_;
  const std::string name_;
  storage::ContentStore::Writer content_;
};

class StoredArtifacts final : public ArtifactSink {
 public:
  StoredArtifacts(storage::Store& store, std::string_view job_id) : store_(store), job_id_(job_id) {}

  absl::StatusOr<std::unique_ptr<ArtifactWriter>> Create(std::string_view name) override {
    RETURN_IF_ERROR(CheckArtifactName(name));
    return std::make_unique<StoredArtifact>(store_, job_id_, name);
  }

 private:
  storage::Store& store_;
  const std::string job_id_;
};

absl::StatusOr<v1::JobRequest> LoadRequest(const storage::JobStore& jobs, const std::string& id) {
  ASSIGN_OR_RETURN(const std::string serialised, jobs.ReadRequest(id));
  return storage::ParseRecord<v1::JobRequest>(absl::StrCat("of job ", id, "'s request"), serialised);
}

// Equal messages give equal bytes, whatever the order of their maps.
std::string CanonicalBytes(const v1::JobRequest& request) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream coder(&sink);
    coder.SetSerializationDeterministic(true);
    std::ignore = request.SerializeToCodedStream(&coder);
  }
  return bytes;
}

// Calls `visit` with the parts that stand in the same place in two requests of the same shape.
template <typename Part, typename Visit>
void PairParts(v1::JobRequest& stored, const v1::JobRequest& sent, Visit visit) {
  const std::vector<Part*> kept = PartsOf<Part>(stored);
  const std::vector<const Part*> given = PartsOf<Part>(sent);
  for (size_t i = 0; i < std::min(kept.size(), given.size()); ++i) visit(*kept[i], *given[i]);
}

}  // namespace

absl::Status JobExecutor::CheckSlurmAllowed(const v1::JobRequest& request) const {
  if (limits_.allow_slurm || !request.sweep().has_slurm()) return absl::OkStatus();
  return absl::PermissionDeniedError("this server does not submit to Slurm; its operator can give --allow-slurm");
}

absl::StatusOr<bool> JobExecutor::WasMadeFrom(const std::string& job_id, const v1::JobRequest& request) const {
  ASSIGN_OR_RETURN(v1::JobRequest stored, LoadRequest(store_.jobs(), job_id));
  // Take out what Check() added.
  while (stored.sweep().calibrations_size() > request.sweep().calibrations_size()) {
    stored.mutable_sweep()->mutable_calibrations()->RemoveLast();
  }
  PairParts<v1::CalibrationReference>(stored, request, [](auto& kept, const auto& given) {
    if (!given.has_record()) kept.clear_record();
  });
  PairParts<v1::InputFile>(stored, request, [](auto& kept, const auto& given) {
    if (!given.has_stamp()) kept.clear_stamp();
  });
  return CanonicalBytes(stored) == CanonicalBytes(request);
}

absl::Status JobExecutor::Check(v1::JobRequest& request) const {
  // An option that is dropped in silence would give an answer to another question.
  if (const std::string holder = FindUnknownField(request); !holder.empty()) {
    return absl::UnimplementedError(absl::StrCat("the ", holder, " sets a field that this server (version ", Version(),
                                                 ") does not know; it needs a newer server"));
  }
  if (KindOf(request).empty()) return BadInput("the request names no kind of job");
  RETURN_IF_ERROR(CheckGnnJob(request));
  if (request.has_sweep()) RETURN_IF_ERROR(CheckSweep(request.sweep()));
  RETURN_IF_ERROR(CheckSlurmAllowed(request));
  RETURN_IF_ERROR(runner_.Check(request));
  std::set<std::string_view> uploads;
  for (v1::InputFile* file : InputFilesIn(request)) {
    if (file->has_server_path()) {
      RETURN_IF_ERROR(files_.Stamp(*file));
      continue;
    }
    if (file->has_stamp()) return BadInput(file->name(), ": only a server_path has a stamp");
    if (file->has_content()) {
      RETURN_IF_ERROR(At(file->name(), limits_.CheckUpload(file->content().size())));
      continue;
    }
    if (file->has_sha256()) {
      if (!uploads.insert(file->sha256()).second) continue;
      store_.blobs().Claim(file->sha256());
    }
    RETURN_IF_ERROR(files_.Read(*file).status());
  }
  RETURN_IF_ERROR(ResolveCalibrations(store_.calibrations(), limits_, request));
  return limits_.CheckRequest(request.ByteSizeLong());
}

absl::Status JobExecutor::Run(const Attempt& attempt) try {
  storage::JobStore& jobs = store_.jobs();
  RETURN_IF_ERROR(jobs.DropOutputs(attempt.job_id));
  ASSIGN_OR_RETURN(v1::JobRequest request, LoadRequest(jobs, attempt.job_id));
  if (!FindUnknownField(request).empty()) return absl::UnimplementedError("a newer server accepted this job");
  RETURN_IF_ERROR(CheckSlurmAllowed(request));
  if (IsGnnJob(request)) {
    ASSIGN_OR_RETURN(const std::string result, RunGnnJob(store_, files_, sets_, request, attempt));
    return jobs.WriteResult(attempt.job_id, result);
  }

  StoredArtifacts artifacts(store_, attempt.job_id);
  const JobContext context = {.files = files_,
                              .artifacts = artifacts,
                              .stop = attempt.stop,
                              .progress = attempt.progress,
                              .threads = AvailableCores()};
  ASSIGN_OR_RETURN(std::string result, Compute(request, attempt, context));
  if (!request.has_sweep()) {
    RETURN_IF_ERROR(StoreCalibration(store_.calibrations(), files_, attempt.job_id, std::move(request), result));
  }
  return jobs.WriteResult(attempt.job_id, result);
} catch (const std::exception& error) {
  return StatusOfException(error);
}

absl::StatusOr<std::string> JobExecutor::Compute(const v1::JobRequest& request, const Attempt& attempt,
                                                 const JobContext& context) {
  const bool apart = attempt.confined || attempt.is_suspect;
  // The server's copy of the request is the job's doing too.
  Confinement confinement = attempt.confinement;
  confinement.report_memory = [&attempt, held = static_cast<Bytes>(request.SpaceUsedLong())](Bytes used) {
    attempt.confinement.report_memory(held + used);
  };
  const auto run_in_child = [&](const v1::JobRequest& part, const Path& sweep_folder, const JobContext& within) {
    return ComputeInChild(part, sweep_folder, confinement, within);
  };
  if (!request.has_sweep()) return apart ? run_in_child(request, "", context) : RunHere(runner_, request, context);
  const Path folder = store_.jobs().WorkFolder(attempt.job_id);
  // A sweep on Slurm only waits here, and must live to cancel its tasks.
  if (apart && !request.sweep().has_slurm()) return RunSweepApart(run_in_child, request, folder, context);
  return RunSweepJob(runner_, request, folder, files_.allowed_roots(), context);
}

absl::StatusOr<std::string> JobExecutor::ComputeInChild(const v1::JobRequest& request, const Path& sweep_folder,
                                                        const Confinement& confinement, const JobContext& context) {
  const Path folder = store_.content().NewScratchPath();
  for (const v1::InputFile* file : PartsOf<v1::InputFile>(request)) {
    // Saves a copy. Where it fails, the copy is made.
    std::error_code ignored;
    if (const std::optional<Path> blob = store_.blobs().FileOf(file->sha256())) {
      create_directories(folder / "inputs", ignored);
      create_hard_link(*blob, folder / "inputs" / file->sha256(), ignored);
    }
  }
  return RunInChild(folder, request, context, {files_.allowed_roots(), sweep_folder}, confinement);
}

}  // namespace orrery::server
