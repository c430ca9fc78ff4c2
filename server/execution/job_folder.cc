#include "server/execution/job_folder.h"

#include <sys/wait.h>
#include <unistd.h>

#include <exception>

#include "base/os/process.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"
#include "server/execution/exceptions.h"
#include "server/execution/job_files.h"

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
  ASSIGN_OR_RETURN(const bool failed, IsPresent(folder / kErrorFile));
  const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(folder / (failed ? kErrorFile : kResultFile));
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

absl::Status RunAndRecord(const JobKinds& kinds, const Path& folder, const std::vector<Path>& allowed_roots,
                          int progress_fd) {
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(folder / kRequestFile));
  v1::JobRequest request;
  if (!request.ParseFromString(bytes.view())) return BadInput(folder.native(), "/request is not a JobRequest");
  if (chdir(folder.c_str()) != 0) return SystemError("enter", folder.native());

  JobFiles files([&](const std::string& sha256) { return SharedBytes::Read(folder / kInputsFolder / sha256); },
                 allowed_roots);
  FolderArtifacts artifacts(folder);
  JobContext context = {.files = files, .artifacts = artifacts, .threads = AvailableCores()};
  if (progress_fd >= 0) ReportThrough(progress_fd, context);
  ASSIGN_OR_RETURN(const JobKind* const kind, KindIn(kinds, request));
  const absl::StatusOr<std::string> result = Computed(kind->compute, request, context);
  if (IsShortage(result.status())) return result.status();
  return result.ok() ? WriteFile(folder / kResultFile, *result)
                     : WriteFile(folder / kErrorFile, ToJobError(result.status()).SerializeAsString());
}

}  // namespace

absl::Status WriteJobFolder(const Path& folder, const v1::JobRequest& request, FileSource& files) {
  for (const v1::InputFile* file : PartsOf<v1::InputFile>(request)) {
    if (!file->has_sha256()) continue;
    ASSIGN_OR_RETURN(const std::unique_ptr<FileContent> content, files.Open(*file));
    const Path input = folder / kInputsFolder / file->sha256();
    std::error_code absent;
    if (file_size(input, absent) != content->bytes().size()) RETURN_IF_ERROR(WriteFile(input, content->bytes()));
  }
  return WriteFile(folder / kRequestFile, request.SerializeAsString());
}

absl::StatusOr<std::string> Computed(const Compute& compute, const v1::JobRequest& request, const JobContext& context) {
  try {
    ASSIGN_OR_RETURN(const v1::JobResult result, compute(request, context));
    RETURN_IF_ERROR(CheckNotRewritten(request));
    std::string bytes;
    if (!result.SerializeToString(&bytes)) return OverLimit("the result passes the 2 GiB that a message can hold");
    return bytes;
  } catch (const std::exception& error) {
    return StatusOfException(error);
  }
}

absl::StatusOr<std::string> RunChild(const Path& folder, absl::FunctionRef<absl::StatusOr<StartedChild>()> start,
                                     const Confinement& confinement, const JobContext& context) {
  for (const char* earlier : {kResultFile, kErrorFile, "artifacts"}) RemoveTree(folder / earlier);
  ASSIGN_OR_RETURN(const StartedChild child, start());
  ASSIGN_OR_RETURN(const int wait_status, AwaitReportingChild(child, context, confinement));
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

absl::Status RunJobFolder(const JobKinds& kinds, const Path& folder, const std::vector<Path>& allowed_roots,
                          int progress_fd) {
  VolunteerForOomKill();
  absl::Status status;
  try {
    status = RunAndRecord(kinds, absolute(folder), allowed_roots, progress_fd);
  } catch (const std::exception& error) {
    status = StatusOfException(error);
  }
  if (IsShortage(status) && progress_fd >= 0) ExitForShortage(progress_fd, status);
  return status;
}

}  // namespace orrery::server
