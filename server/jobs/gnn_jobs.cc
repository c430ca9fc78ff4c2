#include "server/jobs/gnn_jobs.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "base/os/identity.h"
#include "base/os/process.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "engine/gnn/graph/layout.h"
#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/io/workspace.h"
#include "orrery/gnn/v1/records.pb.h"
#include "orrery/v1/jobs.pb.h"
#include "server/jobs/gnn_folders.h"
#include "server/jobs/job_executor.h"
#include "server/jobs/progress_pipe.h"
#include "server/limits.h"
#include "server/log.h"
#include "storage/durable_file.h"
#include "storage/row_table.h"

namespace orrery::server {
namespace {

using gnn::v1::Outcome;
using gnn::v1::Task;
using storage::LinkFile;
using storage::WriteDurably;
using Kind = storage::GnnStore::Kind;
using Record = storage::GnnStore::Record;

constexpr const char* kLockFile = "lock";
constexpr int kLockFd = kProgressFd + 1;  // In the worker, where the pinned inputs follow it.

std::string ToResult(const Outcome& outcome) {
  v1::JobResult result;
  if (outcome.has_import_graph()) *result.mutable_gnn_import() = outcome.import_graph();
  if (outcome.has_infer()) *result.mutable_gnn_infer() = outcome.infer();
  if (outcome.has_verify()) *result.mutable_gnn_verify() = outcome.verify();
  return result.SerializeAsString();
}

class GnnJob {
 public:
  GnnJob(storage::Store& store, const JobFiles& files, const v1::JobRequest& request, const Attempt& attempt)
      : store_(store),
        files_(files),
        request_(request),
        attempt_(attempt),
        folder_(store.jobs().WorkFolder(attempt.job_id)),
        kind_(request.has_gnn_import() ? Kind::kGraph : Kind::kSet),
        name_(request.has_gnn_import() ? request.gnn_import().name() : request.gnn_infer().name()) {}

  absl::StatusOr<Outcome> Run() {
    ASSIGN_OR_RETURN(const std::optional<Outcome> published, AlreadyPublished());
    if (published) return *published;
    ASSIGN_OR_RETURN(const UniqueFd lock, Lock());
    store_.content().AwaitDiscards();  // The worker is about to check the free space.
    ASSIGN_OR_RETURN(const bool begun, IsPresent(folder_ / kTaskFile));
    if (!request_.has_gnn_infer() || !begun) RETURN_IF_ERROR(Prepare());
    Record record;
    record.set_job_id(attempt_.job_id);
    ASSIGN_OR_RETURN(*record.mutable_outcome(), RunWorker(lock));
    RETURN_IF_ERROR(request_.has_gnn_infer() ? AssembleSet() : CheckNotRewritten(request_));
    if (request_.has_gnn_verify()) return record.outcome();
    RETURN_IF_ERROR(store_.gnn().Publish(kind_, name_, folder_ / kOutputFolder, record));
    return record.outcome();
  }

 private:
  absl::StatusOr<std::optional<Outcome>> AlreadyPublished() const {
    std::optional<Outcome> outcome;
    const auto take = [&](const Record& record, const Path&) {
      if (record.job_id() == attempt_.job_id) outcome = record.outcome();
      if (record.previous().job_id() == attempt_.job_id) outcome = record.previous().outcome();
      return absl::OkStatus();
    };
    if (absl::Status found = store_.gnn().Use(kind_, name_, take); !absl::IsNotFound(found)) RETURN_IF_ERROR(found);
    return outcome;
  }

  // The worker shares the lock, so this waits for one that has not yet noticed the death of its server.
  absl::StatusOr<UniqueFd> Lock() const {
    ASSIGN_OR_RETURN(UniqueFd lock, CreateFile(folder_ / kLockFile));
    while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      if (attempt_.stop.stop_requested()) return absl::CancelledError("stopped");
      attempt_.progress("waiting for the last worker to exit", 0);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return lock;
  }

  absl::Status Prepare() {
    ASSIGN_OR_RETURN(const std::vector<std::string> left_over, ListFolder(folder_));
    for (const std::string& name : left_over) {
      if (name != kLockFile) RemoveTree(folder_ / name);
    }
    Task task;
    if (request_.has_gnn_import()) {
      *task.mutable_import_graph() = request_.gnn_import();
      RETURN_IF_ERROR(PlaceFiles(task));
    } else if (request_.has_gnn_infer()) {
      *task.mutable_infer() = request_.gnn_infer();
      ASSIGN_OR_RETURN(const uint32_t version, LinkGraph(task.infer().graph()));
      task.set_graph_version(version);
      // A copy, since training may overwrite the file before the job resumes, and the set keeps it.
      v1::InputFile& model = *task.mutable_infer()->mutable_model()->mutable_file();
      ASSIGN_OR_RETURN(const SharedBytes bytes, files_.Read(model));
      RETURN_IF_ERROR(WriteDurably(folder_ / kModelFile, bytes.view()));
      RETURN_IF_ERROR(CheckNotRewritten(model));
      model.set_server_path(kModelFile);
      model.clear_stamp();
    } else {
      *task.mutable_verify() = request_.gnn_verify();
      RETURN_IF_ERROR(PlaceFiles(task));
      RETURN_IF_ERROR(task.verify().set().empty() ? LinkGraph(task.verify().graph()).status()
                                                  : StartFromSet(*task.mutable_verify()));
    }
    return WriteDurably(folder_ / kTaskFile, task.SerializeAsString());
  }

  // Gives every input a path. A server_path reaches the worker as a descriptor, since only the server can check it.
  absl::Status PlaceFiles(Task& task) {
    int placed = 0;
    for (v1::InputFile* file : InputFilesIn(task)) {
      if (file->has_server_path()) {
        ASSIGN_OR_RETURN(pinned_.emplace_back(), files_.Pin(*file));
        file->clear_stamp();
        file->set_server_path(JobFiles::PathOf(kLockFd + static_cast<int>(pinned_.size())).native());
        continue;
      }
      ASSIGN_OR_RETURN(const SharedBytes bytes, files_.Read(*file));
      const std::string name = absl::StrCat("input-", ++placed);
      const std::optional<Path> blob = store_.blobs().FileOf(file->sha256());
      RETURN_IF_ERROR(blob ? LinkFile(*blob, folder_ / name) : WriteFile(folder_ / name, bytes.view()));
      file->set_server_path(name);
    }
    return absl::OkStatus();
  }

  // Returns the graph's version.
  absl::StatusOr<uint32_t> LinkGraph(const std::string& name) const {
    uint32_t version = 0;
    const Path draft = folder_ / "graph.part";
    const auto link_files = [&](const Record& record, const Path& graph) -> absl::Status {
      version = record.version();
      ASSIGN_OR_RETURN(const std::vector<std::string> files, ListFolder(graph));
      for (const std::string& file : files) RETURN_IF_ERROR(LinkFile(graph / file, draft / file));
      return MakeFolders(draft);
    };
    RETURN_IF_ERROR(store_.gnn().Use(Kind::kGraph, name, link_files));
    ASSIGN_OR_RETURN(const UniqueFd opened, OpenFile(draft, O_RDONLY | O_DIRECTORY));
    RETURN_IF_ERROR(CommitFile(opened.get(), draft, folder_ / kGraphFolder));
    return version;
  }

  absl::Status StartFromSet(v1::GnnVerifyRequest& verify) const {
    v1::GnnEmbeddingSet set;
    RETURN_IF_ERROR(store_.gnn().Use(Kind::kSet, verify.set(), [&](const Record& record, const Path& folder) {
      set = record.outcome().infer().set();
      return LinkFile(folder / kModelFile, folder_ / kModelFile);
    }));
    *verify.mutable_model() = set.model();
    verify.mutable_model()->mutable_file()->set_server_path(kModelFile);
    const absl::StatusOr<uint32_t> version = LinkGraph(set.graph());
    if (version.ok() ? *version == set.graph_version() : !absl::IsNotFound(version.status())) return version.status();
    return BadInput(Quoted(set.name()), " was computed on version ", set.graph_version(), " of the graph ",
                    Quoted(set.graph()), ", which is gone; give --graph and --model instead");
  }

  absl::StatusOr<Outcome> RunWorker(const UniqueFd& lock) const {
    RemoveTree(folder_ / kOutcomeFile);
    std::vector<int> fds = {lock.get()};
    for (const UniqueFd& input : pinned_) fds.push_back(input.get());
    for (int deaths = 1;; ++deaths) {
      ASSIGN_OR_RETURN(const int wait_status,
                       RunReportingChild({SiblingProgram(kWorkerProgram), folder_.native()}, fds, attempt_.stop,
                                         attempt_.progress, attempt_.confinement));
      if (wait_status == 0) return ReadOutcome();
      Log(absl::StrCat("the worker of job ", attempt_.job_id, " ", DescribeExit(wait_status)));
      if (deaths < kMostWorkerDeaths && IsFile(folder_ / kTaskFile)) continue;
      return absl::InternalError(absl::StrCat("the job's worker died ", deaths, " times, and last ",
                                              DescribeExit(wait_status),
                                              ". If the machine has less free memory than --memory, lower that"));
    }
  }

  absl::StatusOr<Outcome> ReadOutcome() const {
    const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(folder_ / kOutcomeFile);
    if (IsShortage(bytes.status())) return bytes.status();
    Outcome outcome;
    if (!bytes.ok() || !outcome.ParseFromString(bytes->view())) {
      return absl::InternalError("the job's worker ended without a result");
    }
    RETURN_IF_ERROR(absl::Status(static_cast<absl::StatusCode>(outcome.error_code()), outcome.error_message()));
    return outcome;
  }

  // A set has its own node index, so nothing that happens to the graph can change whose row is whose.
  absl::Status AssembleSet() const {
    const Path output = folder_ / kOutputFolder;
    RemoveTree(output);
    RETURN_IF_ERROR(LinkFile(folder_ / kModelFile, output / kModelFile));
    for (const char* name : gnn::NodeIndex::kFiles) {
      ASSIGN_OR_RETURN(const bool present, IsPresent(folder_ / kGraphFolder / name));
      if (present) RETURN_IF_ERROR(LinkFile(folder_ / kGraphFolder / name, output / name));
    }
    return storage::RowTable::Ingest(folder_ / kRowsFile, output / kRowsFolder);
  }

  storage::Store& store_;
  const JobFiles& files_;
  const v1::JobRequest& request_;
  const Attempt& attempt_;
  const Path folder_;
  const Kind kind_;
  const std::string name_;  // Of what it makes; empty for a comparison.
  std::vector<UniqueFd> pinned_;
};

}  // namespace

bool IsGnnJob(const v1::JobRequest& request) {
  return request.has_gnn_import() || request.has_gnn_infer() || request.has_gnn_verify();
}

Bytes GnnBudget(const v1::JobRequest& request) {
  if (!IsGnnJob(request)) return 0;
  const uint64_t asked = std::max(
      {request.gnn_import().memory_bytes(), request.gnn_infer().memory_bytes(), request.gnn_verify().memory_bytes()});
  return asked > 0 ? static_cast<Bytes>(std::min<uint64_t>(asked, kUnlimited)) : gnn::kDefaultBudget;
}

absl::Status CheckGnnJob(const v1::JobRequest& request) {
  if (request.gnn_import().splits_size() > gnn::kMostSplits) {
    return OverLimit("a graph may have at most ", gnn::kMostSplits, " splits");
  }
  if (request.has_gnn_import()) return storage::GnnStore::CheckName(Kind::kGraph, request.gnn_import().name());
  if (request.has_gnn_infer()) {
    if (!request.gnn_infer().model().has_file()) return BadInput("the request names no model file");
    return storage::GnnStore::CheckName(Kind::kSet, request.gnn_infer().name());
  }
  const v1::GnnVerifyRequest& verify = request.gnn_verify();
  if (!verify.set().empty() && (!verify.graph().empty() || verify.has_model())) {
    return BadInput("an embedding set brings its own graph, model and settings; name the set or those, not both");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> RunGnnJob(storage::Store& store, const JobFiles& files, EmbeddingSets& sets,
                                      const v1::JobRequest& request, const Attempt& attempt) {
  const absl::StatusOr<Outcome> outcome = GnnJob(store, files, request, attempt).Run();
  if (request.has_gnn_infer()) sets.Close(request.gnn_infer().name());
  // While it waits, a job must not keep the disk that it has filled.
  if (outcome.ok() || IsShortage(outcome.status())) store.content().Discard(store.jobs().WorkFolder(attempt.job_id));
  RETURN_IF_ERROR(outcome.status());
  return ToResult(*outcome);
}

}  // namespace orrery::server
