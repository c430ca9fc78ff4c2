#include "server/execution/job_executor.h"

#include <set>

#include "base/os/identity.h"
#include "base/os/process.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "orrery/v1/jobs.pb.h"
#include "server/execution/exceptions.h"
#include "server/execution/job_calibrations.h"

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

}  // namespace

bool JobExecutor::InBackground(std::string_view kind) const {
  const auto row = kinds_.find(kind);
  return row != kinds_.end() && row->second.in_background;
}

absl::StatusOr<bool> JobExecutor::WasMadeFrom(const std::string& job_id, const v1::JobRequest& request) const {
  ASSIGN_OR_RETURN(v1::JobRequest stored, LoadRequest(site_.store.jobs(), job_id));
  // Take out what Check() added.
  DropResolvedCalibrations(stored, request);
  const std::vector<v1::InputFile*> kept = PartsOf<v1::InputFile>(stored);
  const std::vector<const v1::InputFile*> given = PartsOf<v1::InputFile>(request);
  for (size_t i = 0; i < std::min(kept.size(), given.size()); ++i) {
    if (!given[i]->has_stamp()) kept[i]->clear_stamp();
  }
  return CanonicalBytes(stored) == CanonicalBytes(request);
}

absl::Status JobExecutor::CheckKnown(v1::JobRequest& request) {
  // An option that is dropped in silence would give an answer to another question.
  if (const std::string holder = FindUnknownField(request); !holder.empty()) {
    return absl::UnimplementedError(absl::StrCat("the ", holder, " sets a field that this server (version ", Version(),
                                                 ") does not know; it needs a newer server"));
  }
  return KindOf(request).empty() ? BadInput("the request names no kind of job") : absl::OkStatus();
}

absl::StatusOr<Demand> JobExecutor::Check(v1::JobRequest& request) const {
  ASSIGN_OR_RETURN(const JobKind* const kind, KindIn(kinds_, request));
  if (kind->check) RETURN_IF_ERROR(kind->check(request, site_.limits));
  std::set<std::string_view> uploads;
  for (v1::InputFile* file : InputFilesIn(request)) {
    if (file->has_server_path()) {
      RETURN_IF_ERROR(site_.files.Stamp(*file));
      continue;
    }
    if (file->has_stamp()) return BadInput(file->name(), ": only a server_path has a stamp");
    if (file->has_content()) {
      RETURN_IF_ERROR(At(file->name(), site_.limits.CheckUpload(file->content().size())));
      continue;
    }
    if (file->has_sha256()) {
      if (!uploads.insert(file->sha256()).second) continue;
      site_.store.blobs().Claim(file->sha256());
    }
    RETURN_IF_ERROR(site_.files.Read(*file).status());
  }
  RETURN_IF_ERROR(ResolveCalibrations(site_.store.calibrations(), site_.limits, request));
  RETURN_IF_ERROR(site_.limits.CheckRequest(request.ByteSizeLong()));
  return kind->demand ? kind->demand(request) : Demand();
}

absl::Status JobExecutor::Run(const Attempt& attempt) try {
  storage::JobStore& jobs = site_.store.jobs();
  RETURN_IF_ERROR(jobs.DropOutputs(attempt.job_id));
  ASSIGN_OR_RETURN(v1::JobRequest request, LoadRequest(jobs, attempt.job_id));
  if (!FindUnknownField(request).empty()) return absl::UnimplementedError("a newer server accepted this job");
  ASSIGN_OR_RETURN(const JobKind* const kind, KindIn(kinds_, request));
  // This server may allow less than the one that accepted the job.
  if (kind->check) RETURN_IF_ERROR(kind->check(request, site_.limits));

  StoredArtifacts artifacts(site_.store, attempt.job_id);
  const JobContext context = {.files = site_.files,
                              .artifacts = artifacts,
                              .stop = attempt.stop,
                              .progress = attempt.progress,
                              .announce = attempt.announce,
                              .threads = AvailableCores()};
  const Execution execution{site_, attempt, request, context};
  ASSIGN_OR_RETURN(const std::string result, kind->run ? kind->run(execution) : execution.ComputeAndStore());
  return jobs.WriteResult(attempt.job_id, result);
} catch (const std::exception& error) {
  return StatusOfException(error);
}

}  // namespace orrery::server
