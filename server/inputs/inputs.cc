#include "server/inputs/inputs.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/options/job_options.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"
#include "server/inputs/earlier_jobs.h"
#include "server/inputs/graph_files.h"
#include "server/inputs/named_sources.h"
#include "server/inputs/references.h"
#include "server/inputs/simulate_inputs.h"
#include "server/inputs/sweep_points.h"
#include "server/inputs/trace_files.h"

namespace orrery::server {
namespace {

using google::protobuf::Message;

v1::Manifest TakeManifest(v1::JobRequest& request) {
  v1::Manifest manifest = std::move(*request.mutable_manifest());
  request.clear_manifest();
  return manifest;
}

class Completer {
 public:
  // Without `blobs`, it only finds out what is needed.
  Completer(UserFiles& user, const Limits& limits, storage::BlobStore* blobs)
      : user_(user), limits_(limits), blobs_(blobs) {}

  absl::Status Run(v1::JobRequest& request) {
    RETURN_IF_ERROR(options::ApplyOptions(request, notes_));
    if (request.has_calibrate_runs()) RETURN_IF_ERROR(AddConfigReferences(user_, *request.mutable_calibrate_runs()));
    if (request.has_gnn_import()) RETURN_IF_ERROR(AddGraphFiles(user_, *request.mutable_gnn_import()));
    if (request.validate().has_path()) AddPrediction(*request.mutable_validate());
    if (request.sweep().vary().empty() && request.sweep().command().empty())
      return AddFiles(request, /*compares=*/request.has_simulate());
    return AddPoints(*request.mutable_sweep(), [&](v1::SweepPoint& point) {
      RETURN_IF_ERROR(limits_.CheckRequest(bytes_ += point.ByteSizeLong()));
      return AddFiles(point, /*compares=*/false);
    });
  }

  // A sweep's points repeat theirs.
  std::vector<std::string> DistinctNotes() && {
    std::set<std::string> seen;
    std::erase_if(notes_, [&](const std::string& note) { return !seen.insert(note).second; });
    return std::move(notes_);
  }

 private:
  void AddPrediction(v1::ValidateRequest& validate) {
    const std::string path = validate.path();
    if (!user_.Exists(path) && std::ranges::all_of(path, absl::ascii_isdigit)) return validate.set_job_id(path);
    *validate.mutable_file() = FileAt(user_.IsFolder(path) ? Path(path) / "prediction.json" : Path(path));
  }

  absl::Status AddFiles(Message& part, bool compares) {
    for (v1::SimulateRequest* simulation : PartsOf<v1::SimulateRequest>(part))
      RETURN_IF_ERROR(AddInputs(user_, compares, *simulation, notes_));
    for (v1::KinetoTraces* traces : PartsOf<v1::KinetoTraces>(part)) {
      if (traces->paths().empty()) continue;
      if (!traces->files().empty()) return BadInput("give the traces' `files` or their `paths`, not both");
      const std::vector<std::string> paths(traces->paths().begin(), traces->paths().end());
      ASSIGN_OR_RETURN(*traces, FindTraces(user_, paths, traces->tag(), notes_));
    }
    RETURN_IF_ERROR(AddNamedFiles(user_, part));
    // What is yet to be searched may change which files are meant.
    if (blobs_ == nullptr && !user_.unsearched().empty()) return absl::OkStatus();
    for (v1::InputFile* file : InputFilesIn(part)) RETURN_IF_ERROR(AddSource(*file));
    return absl::OkStatus();
  }

  absl::Status AddSource(v1::InputFile& file) {
    ASSIGN_OR_RETURN(const v1::InputFile* const source, user_.SourceOf(file));
    if (source == &file || blobs_ == nullptr) return absl::OkStatus();
    if (source == nullptr) {
      return BadInput(file.name().empty() ? "a file without a name" : file.name(),
                      ": one of sha256, content and server_path must be set, here or in the manifest");
    }
    std::string name = file.name();
    // Many points may name one file, so its content is not copied into each.
    const auto [stored, first_use] = stored_.try_emplace(source);
    if (!first_use && source->has_content()) {
      if (stored->second.empty()) {
        ASSIGN_OR_RETURN(stored->second, StoreBlob(*blobs_, source->content()));
      }
      file.set_sha256(stored->second);
    } else {
      file = *source;
      file.set_name(std::move(name));
    }
    return limits_.CheckRequest(bytes_ += file.ByteSizeLong());
  }

  UserFiles& user_;
  const Limits& limits_;
  storage::BlobStore* const blobs_;
  std::vector<std::string> notes_;
  std::map<const v1::InputFile*, std::string> stored_;
  uint64_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<v1::FindInputsResponse> Inputs::FindMissing(v1::JobRequest request) const {
  const v1::Manifest manifest = TakeManifest(request);
  UserFiles user(manifest, files_);
  const absl::Status status = Completer(user, limits_, nullptr).Run(request);
  v1::FindInputsResponse missing;
  missing.mutable_search()->Assign(user.unsearched().begin(), user.unsearched().end());
  if (user.unsearched().empty()) missing.mutable_read()->Assign(user.unread().begin(), user.unread().end());
  if (missing.ByteSizeLong() == 0) RETURN_IF_ERROR(status);
  return missing;
}

absl::StatusOr<std::vector<std::string>> Inputs::Complete(v1::JobRequest& request) const {
  const v1::Manifest manifest = TakeManifest(request);
  UserFiles user(manifest, files_);
  Completer completer(user, limits_, &store_.blobs());
  RETURN_IF_ERROR(completer.Run(request));
  RETURN_IF_ERROR(AddEarlierJobs(store_, request));
  return std::move(completer).DistinctNotes();
}

}  // namespace orrery::server
