// Does one task in the folder that its argument names. Only this program links METIS and libtorch.
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <mutex>
#include <thread>

#include "base/os/process.h"
#include "base/status.h"
#include "engine/gnn/import/import.h"
#include "engine/gnn/infer/infer.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/stopwatch.h"
#include "orrery/gnn/v1/records.pb.h"
#include "server/jobs/exceptions.h"
#include "server/jobs/gnn_folders.h"
#include "server/jobs/progress_pipe.h"
#include "storage/row_table.h"

namespace orrery::server {
namespace {

using gnn::Workspace;
using gnn::v1::Outcome;
using gnn::v1::Task;

// Leaves without destructors: libtorch's take longer than a small job.
[[noreturn]] void Finish(const absl::StatusOr<Outcome>& result) {
  static std::mutex only_one_outcome;
  only_one_outcome.lock();
  if (IsShortage(result.status())) ExitForShortage(kProgressFd, result.status());
  Outcome outcome = result.value_or(Outcome());
  outcome.set_error_code(result.status().raw_code());
  outcome.set_error_message(result.status().message());
  // A disk that is full must still take the message.
  if (const absl::StatusOr<std::vector<std::string>> names = ListFolder("."); !result.ok() && names.ok()) {
    for (const std::string& name : *names) RemoveTree(name);
  }
  const absl::Status written = WriteFile(kOutcomeFile, outcome.SerializeAsString());
  if (IsShortage(written)) ExitForShortage(kProgressFd, written);
  _exit(written.ok() ? 0 : 1);
}

// The plan keeps within the budget. Should it ever be wrong, the job fails before it takes others' memory.
void EnforceBudget(Bytes budget) {
  std::thread([budget] {
    while (MemoryOf("self", "RssAnon:") <= budget) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    Finish(absl::InternalError(absl::StrCat("the worker outgrew its budget of ", FormatBytes(budget),
                                            ", which is a fault in Orrery; a larger --memory may get round it")));
  }).detach();
}

absl::StatusOr<v1::GnnInferResult> InferToFile(const v1::GnnInferRequest& request, Workspace& workspace) {
  ASSIGN_OR_RETURN(gnn::StreamWriter stream, gnn::StreamWriter::Create(workspace, kRowsFile));
  const auto append = [&](std::string_view bytes) { return stream.Append(bytes.data(), std::ssize(bytes)); };
  ASSIGN_OR_RETURN(const auto rows, storage::RowTableWriter::Create(append));
  const gnn::Publisher publish = [&](uint32_t slot, std::span<const float> row) {
    return rows->Add(slot, {reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  };
  ASSIGN_OR_RETURN(v1::GnnInferResult result, gnn::Infer(request, kGraphFolder, workspace, publish));
  workspace.progress("publishing", 0);
  RETURN_IF_ERROR(rows->Finish());
  ASSIGN_OR_RETURN(const gnn::BlockFile file, stream.Finish());
  RETURN_IF_ERROR(file.Sync());
  return result;
}

// Runs one of the engine's front doors within the request's budget, and adds what it took.
template <typename Request, typename Work>
auto Metered(const Request& request, Work work) -> decltype(work(request, std::declval<Workspace&>())) {
  const gnn::Stopwatch stopwatch;
  const auto budget = static_cast<Bytes>(std::min<uint64_t>(request.memory_bytes(), uint64_t{1} << 60));
  Workspace workspace = {.folder = ".",
                         .memory = budget > 0 ? budget : gnn::kDefaultBudget,
                         .threads = AvailableCores(),
                         .progress = ReportThrough(kProgressFd)};
  // A budget below this is about to be refused with the minimum, which needs the inputs' sizes.
  if (workspace.memory >= gnn::kProcessBytes) EnforceBudget(workspace.memory);
  ASSIGN_OR_RETURN(auto result, work(request, workspace));

  rusage used = {};
  getrusage(RUSAGE_SELF, &used);
  v1::GnnUsage& usage = *result.mutable_usage();
  usage.set_wall_s(stopwatch.seconds());
  usage.set_cpu_s(static_cast<double>(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
                  static_cast<double>(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1e-6);
  // getrusage(2) would count the peak of the server that started us.
  usage.set_peak_memory_bytes(MemoryOf("self", "VmHWM:"));
  usage.set_memory_bytes(workspace.memory);
  usage.set_read_bytes(workspace.read_bytes);
  usage.set_written_bytes(workspace.written_bytes);
  return result;
}

absl::StatusOr<Outcome> Perform(const Task& task) {
  Outcome outcome;
  if (task.has_import_graph()) {
    RemoveTree(kOutputFolder);
    const auto import = [](const v1::GnnImportRequest& request, Workspace& workspace) {
      return gnn::Import(request, kOutputFolder, workspace);
    };
    ASSIGN_OR_RETURN(*outcome.mutable_import_graph(), Metered(task.import_graph(), import));
  } else if (task.has_infer()) {
    ASSIGN_OR_RETURN(*outcome.mutable_infer(), Metered(task.infer(), InferToFile));
    outcome.mutable_infer()->mutable_set()->set_graph_version(task.graph_version());
  } else {
    const auto verify = [](const v1::GnnVerifyRequest& request, Workspace& workspace) {
      return gnn::Verify(request, kGraphFolder, workspace);
    };
    ASSIGN_OR_RETURN(*outcome.mutable_verify(), Metered(task.verify(), verify));
  }
  return outcome;
}

absl::StatusOr<Outcome> PerformOrFail(const Task& task) {
  try {
    return Perform(task);
  } catch (const std::exception& error) {
    return StatusOfException(error);
  }
}

}  // namespace
}  // namespace orrery::server

int main(int argc, char** argv) {
  namespace server = orrery::server;
  orrery::gnn::v1::Task task;
  const auto bytes = orrery::SharedBytes::Read(argc == 2 && chdir(argv[1]) == 0 ? server::kTaskFile : "");
  if (!bytes.ok() || !task.ParseFromString(bytes->view()) || task.kind_case() == task.KIND_NOT_SET) {
    std::fputs("orreryd starts this program for a job; use `orrery gnn`\n", stderr);
    return 2;
  }
  server::VolunteerForOomKill();
  // By default glibc raises this threshold as it goes, and then keeps large freed blocks resident.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  server::Finish(server::PerformOrFail(task));
}
