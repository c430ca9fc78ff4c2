// Runs a job on a graph in the worker program, and publishes what it makes.
//
// The job's work folder outlasts the worker and the server, so an inference carries on from its last finished layer,
// with the graph and the model that it started with.
#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "absl/strings/numbers.h"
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
#include "server/embeddings/embedding_sets.h"
#include "server/embeddings/gnn_folders.h"
#include "server/execution/execution.h"
#include "server/execution/job_folder.h"
#include "server/limits.h"
#include "server/log.h"
#include "storage/durable_file.h"
#include "storage/row_table.h"

namespace orrery::server {
namespace {

using gnn::v1::Outcome;
using storage::LinkFile;
using storage::WriteDurably;
using Kind = storage::GnnStore::Kind;
using Record = storage::GnnStore::Record;

constexpr int kMostWorkerDeaths = 3;  // under one server
constexpr const char* kLockFile = "lock";
constexpr const char* kGraphVersionFile = "graph-version";
constexpr int kLockFd = kProgressFd + 1;  // In the worker, where the pinned inputs follow it.

std::string ToResult(const Outcome& outcome) {
  v1::JobResult result;
  if (outcome.has_import_graph()) *result.mutable_gnn_import() = outcome.import_graph();
  if (outcome.has_infer()) *result.mutable_gnn_infer() = outcome.infer();
  if (outcome.has_verify()) *result.mutable_gnn_verify() = outcome.verify();
  return result.SerializeAsString();
}

// The memory that the worker will keep within.
Bytes GnnBudget(const v1::JobRequest& request) {
  const uint64_t asked = std::max(
      {request.gnn_import().memory_bytes(), request.gnn_infer().memory_bytes(), request.gnn_verify().memory_bytes()});
  return asked > 0 ? static_cast<Bytes>(std::min<uint64_t>(asked, kUnlimited)) : gnn::kDefaultBudget;
}

class GnnJob {
 public:
  explicit GnnJob(const Execution& execution)
      : store_(execution.site.store),
        files_(execution.site.files),
        request_(execution.request),
        attempt_(execution.attempt),
        context_(execution.context),
        folder_(execution.work_folder()),
        kind_(request_.has_gnn_import() ? Kind::kGraph : Kind::kSet),
        name_(request_.has_gnn_import() ? request_.gnn_import().name() : request_.gnn_infer().name()) {}

  absl::StatusOr<Outcome> Run() {
    ASSIGN_OR_RETURN(const std::optional<Outcome> published, AlreadyPublished());
    if (published) return *published;
    ASSIGN_OR_RETURN(const UniqueFd lock, Lock());
    store_.content().AwaitDiscards();  // The worker is about to check the free space.
    ASSIGN_OR_RETURN(const bool begun, IsPresent(folder_ / kRequestFile));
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
    v1::JobRequest task = request_;
    if (task.has_gnn_import()) {
      RETURN_IF_ERROR(PlaceFiles(task));
    } else if (task.has_gnn_infer()) {
      ASSIGN_OR_RETURN(const uint32_t version, LinkGraph(task.gnn_infer().graph()));
      RETURN_IF_ERROR(WriteDurably(folder_ / kGraphVersionFile, absl::StrCat(version)));
      // A copy, since training may overwrite the file before the job resumes, and the set keeps it.
      v1::InputFile& model = *task.mutable_gnn_infer()->mutable_model()->mutable_file();
      ASSIGN_OR_RETURN(const SharedBytes bytes, files_.Read(model));
      RETURN_IF_ERROR(WriteDurably(folder_ / kModelFile, bytes.view()));
      RETURN_IF_ERROR(CheckNotRewritten(model));
      model.set_server_path(kModelFile);
      model.clear_stamp();
    } else {
      RETURN_IF_ERROR(PlaceFiles(task));
      RETURN_IF_ERROR(task.gnn_verify().set().empty() ? LinkGraph(task.gnn_verify().graph()).status()
                                                      : StartFromSet(*task.mutable_gnn_verify()));
    }
    return WriteDurably(folder_ / kRequestFile, task.SerializeAsString());
  }

  // Gives every input a path. A server_path reaches the worker as a descriptor, since only the server can check it.
  absl::Status PlaceFiles(v1::JobRequest& task) {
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
                    Quoted(set.graph()), ", which is gone; give `graph` and `model` instead");
  }

  absl::StatusOr<Outcome> RunWorker(const UniqueFd& lock) const {
    std::vector<int> fds = {lock.get()};
    for (const UniqueFd& input : pinned_) fds.push_back(input.get());
    const auto start = [&] { return StartReportingChild({SiblingProgram(kWorkerProgram), "--run-job", folder_}, fds); };
    Confinement confinement = attempt_.confinement;
    // The plan keeps within the budget. Should it ever be wrong, the job fails before it takes others' memory. A budget
    // that no process could keep is about to be refused with the minimum, which needs the inputs' sizes.
    if (const Bytes budget = GnnBudget(request_); budget >= gnn::kProcessBytes && budget < confinement.memory) {
      confinement.memory = budget;
      confinement.past_memory = OverLimit("the worker outgrew its budget of ", FormatBytes(budget),
                                          ", which is a fault in Orrery; a larger `memory_bytes` may get round it");
    }
    for (int deaths = 1;; ++deaths) {
      const absl::StatusOr<std::string> result = RunChild(folder_, start, confinement, context_);
      if (result.ok()) return ReadOutcome(*result);
      if (!absl::IsInternal(result.status()) || IsFile(folder_ / kErrorFile)) return result.status();
      Log(absl::StrCat("job ", attempt_.job_id, ": ", result.status().message()));
      if (deaths == kMostWorkerDeaths || !IsFile(folder_ / kRequestFile))
        return At(absl::StrCat("the worker died ", Counted(deaths, "time")), result.status());
    }
  }

  absl::StatusOr<Outcome> ReadOutcome(const std::string& bytes) const {
    v1::JobResult result;
    if (!result.ParseFromString(bytes)) return absl::DataLossError("the worker's result is damaged");
    Outcome outcome;
    if (result.has_gnn_import()) *outcome.mutable_import_graph() = result.gnn_import();
    if (result.has_gnn_verify()) *outcome.mutable_verify() = result.gnn_verify();
    if (!result.has_gnn_infer()) return outcome;
    ASSIGN_OR_RETURN(const SharedBytes text, SharedBytes::Read(folder_ / kGraphVersionFile));
    uint32_t version = 0;
    if (!absl::SimpleAtoi(text.view(), &version)) return absl::DataLossError("the job's work folder is damaged");
    *outcome.mutable_infer() = result.gnn_infer();
    outcome.mutable_infer()->mutable_set()->set_graph_version(version);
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
  const JobContext& context_;
  const Path folder_;
  const Kind kind_;
  const std::string name_;  // Of what it makes; empty for a comparison.
  std::vector<UniqueFd> pinned_;
};

absl::Status CheckGnnJob(const v1::JobRequest& request, const Limits&) {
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

// Running a job again after it has published gives its result and changes nothing.
absl::StatusOr<std::string> RunGnnJob(const Execution& execution) {
  const absl::StatusOr<Outcome> outcome = GnnJob(execution).Run();
  if (execution.request.has_gnn_infer()) execution.site.sets.Close(execution.request.gnn_infer().name());
  // While it waits, a job must not keep the disk that it has filled.
  if (outcome.ok() || IsShortage(outcome.status())) execution.site.store.content().Discard(execution.work_folder());
  RETURN_IF_ERROR(outcome.status());
  return ToResult(*outcome);
}

JobKind GnnKind() {
  return {.check = CheckGnnJob,
          .demand = [](const v1::JobRequest& request) { return Demand{.memory = GnnBudget(request)}; },
          .run = RunGnnJob};
}

const JobKindRow kGnnImportRow("gnn_import", GnnKind);
const JobKindRow kGnnInferRow("gnn_infer", GnnKind);
const JobKindRow kGnnVerifyRow("gnn_verify", GnnKind);

}  // namespace
}  // namespace orrery::server
