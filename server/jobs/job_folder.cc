#include "server/jobs/job_folder.h"

#include <sys/wait.h>

#include <exception>

#include "absl/cleanup/cleanup.h"
#include "base/os/identity.h"
#include "base/os/process.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"
#include "server/jobs/exceptions.h"
#include "server/jobs/job_files.h"
#include "server/jobs/sweep_job.h"

namespace orrery::server {
namespace {

class FolderArtifacts final : public ArtifactSink {
 public:
  explicit FolderArtifacts(Path job_folder) : job_folder_(std::move(job_folder)) {}

  absl::StatusOr<std::unique_ptr<ArtifactWriter>> Create(std::string_view name) override {
    RETURN_IF_ERROR(CheckArtifactName(name));
    auto writer = std::make_unique<Writer>();
    writer->draft = job_folder_ / "drafts" / name;
    writer->target = job_folder_ / "artifacts" / name;
    ASSIGN_OR_RETURN(writer->file, CreateFile(writer->draft));
    return writer;
  }

 private:
  struct Writer final : ArtifactWriter {
    absl::Status Append(std::string_view bytes) override { return WriteAll(file.get(), bytes, draft.native()); }
    // Not flushed: the server does that for its own copy.
    absl::Status Close() override {
      RETURN_IF_ERROR(MakeFolders(target.parent_path()));
      return rename(draft.c_str(), target.c_str()) == 0 ? absl::OkStatus() : SystemError("write", target.native());
    }

    Path draft;
    Path target;
    UniqueFd file;
  };

  const Path job_folder_;
};

absl::Status CopyArtifacts(const Path& folder, ArtifactSink& sink) {
  ASSIGN_OR_RETURN(const std::vector<Path> names, ListTree(folder));
  for (const Path& name : names) {
    ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(folder / name));
    RETURN_IF_ERROR(sink.Write(name.native(), bytes.view()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadOutcome(const Path& folder, ArtifactSink& sink) {
  ASSIGN_OR_RETURN(const bool failed, IsPresent(folder / "error"));
  const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(folder / (failed ? "error" : "result"));
  if (IsShortage(bytes.status())) return bytes.status();
  if (!bytes.ok()) return absl::InternalError("the job's process ended without a result");
  if (failed) {
    v1::JobError error;
    if (!error.ParseFromString(bytes->view())) return absl::InternalError("the job's error is unreadable");
    return FromJobError(error);
  }
  RETURN_IF_ERROR(CopyArtifacts(folder / "artifacts", sink));
  return std::string(bytes->view());
}

absl::Status RunAndRecord(const JobRunner& runner, const Path& folder, const ChildJob& job, int progress_fd) {
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(folder / "request"));
  v1::JobRequest request;
  if (!request.ParseFromString(bytes.view())) return BadInput(folder.native(), "/request is not a JobRequest");

  JobFiles files([&](const std::string& sha256) { return SharedBytes::Read(folder / "inputs" / sha256); },
                 job.allowed_roots);
  FolderArtifacts artifacts(folder);
  JobContext context = {.files = files, .artifacts = artifacts, .threads = AvailableCores()};
  if (progress_fd >= 0) context.progress = ReportThrough(progress_fd);
  const absl::StatusOr<std::string> result =
      job.sweep_folder.empty() ? RunHere(runner, request, context)
                               : RunSweepJob(runner, request, job.sweep_folder, job.allowed_roots, context);
  if (IsShortage(result.status())) return result.status();
  return result.ok() ? WriteFile(folder / "result", *result)
                     : WriteFile(folder / "error", ToJobError(result.status()).SerializeAsString());
}

}  // namespace

absl::Status WriteJobFolder(const Path& folder, const v1::JobRequest& request, FileSource& files) {
  for (const v1::InputFile* file : PartsOf<v1::InputFile>(request)) {
    if (!file->has_sha256()) continue;
    ASSIGN_OR_RETURN(const std::unique_ptr<FileContent> content, files.Open(*file));
    const Path input = folder / "inputs" / file->sha256();
    std::error_code absent;
    if (file_size(input, absent) != content->bytes().size()) RETURN_IF_ERROR(WriteFile(input, content->bytes()));
  }
  return WriteFile(folder / "request", request.SerializeAsString());
}

absl::StatusOr<std::string> RunHere(const JobRunner& runner, const v1::JobRequest& request, const JobContext& context) {
  try {
    ASSIGN_OR_RETURN(const v1::JobResult result, runner.Run(request, context));
    RETURN_IF_ERROR(CheckNotRewritten(request));
    std::string bytes;
    if (!result.SerializeToString(&bytes)) return OverLimit("the result passes the 2 GiB that a message can hold");
    return bytes;
  } catch (const std::exception& error) {
    return StatusOfException(error);
  }
}

absl::StatusOr<std::string> RunInChild(const Path& folder, const v1::JobRequest& request, const JobContext& context,
                                       const ChildJob& job, const Confinement& confinement) {
  const absl::Cleanup remove_folder = [&] { RemoveTree(folder); };
  RETURN_IF_ERROR(WriteJobFolder(folder, request, context.files));
  std::vector<std::string> argv = {kThisProgram, "--run-job", folder, "--progress-fd", absl::StrCat(kProgressFd)};
  for (const Path& root : job.allowed_roots) argv.insert(argv.end(), {"--allow-root", root});
  if (!job.sweep_folder.empty()) argv.insert(argv.end(), {"--sweep-folder", job.sweep_folder});
  ASSIGN_OR_RETURN(const int wait_status, RunReportingChild(argv, {}, context.stop, context.progress, confinement));
  if (WIFSIGNALED(wait_status)) {
    return absl::InternalError(absl::StrCat("the job ran in a process of its own, which ", DescribeExit(wait_status),
                                            ". It may need more memory than there is, or have hit a fault in Orrery"));
  }
  if (wait_status != 0) {
    return absl::InternalError(
        absl::StrCat("the job's process ", DescribeExit(wait_status), "; the server's log has the cause"));
  }
  return ReadOutcome(folder, context.artifacts);
}

absl::Status RunJobFolder(const JobRunner& runner, const Path& folder, const ChildJob& job, int progress_fd) {
  VolunteerForOomKill();
  absl::Status status;
  try {
    status = RunAndRecord(runner, folder, job, progress_fd);
  } catch (const std::exception& error) {
    status = StatusOfException(error);
  }
  if (IsShortage(status) && progress_fd >= 0) ExitForShortage(progress_fd, status);
  return status;
}

}  // namespace orrery::server
