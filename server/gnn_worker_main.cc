// Runs the job folder of a GNN job. Only this program links METIS and oneDNN.
#include <malloc.h>
#include <sys/resource.h>

#include <cstdio>
#include <string_view>

#include "base/status.h"
#include "engine/gnn/import/import.h"
#include "engine/gnn/infer/infer.h"
#include "engine/gnn/infer/strategy.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/stopwatch.h"
#include "orrery/v1/jobs.pb.h"
#include "server/embeddings/gnn_folders.h"
#include "server/execution/job_folder.h"
#include "server/execution/progress_pipe.h"
#include "storage/row_table.h"

namespace orrery::server {
namespace {

using gnn::Workspace;

absl::StatusOr<v1::GnnInferResult> InferToFile(const v1::GnnInferRequest& request, Workspace& workspace) {
  ASSIGN_OR_RETURN(gnn::StreamWriter stream, gnn::StreamWriter::Create(workspace, kRowsFile));
  const auto append = [&](std::string_view bytes) { return stream.Append(bytes.data(), std::ssize(bytes)); };
  ASSIGN_OR_RETURN(const gnn::Layout layout, gnn::Layout::Load(kGraphFolder));
  std::unique_ptr<storage::RowTableWriter> rows;
  const gnn::Publisher publish = [&](uint32_t slot, std::span<const float> row) {
    if (rows == nullptr) {
      const Bytes block = gnn::PublishedBlockBytes(layout.nodes, static_cast<int>(row.size()));
      ASSIGN_OR_RETURN(rows, storage::RowTableWriter::Create(append, block));
    }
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
auto Metered(const Request& request, const JobContext& context, Work work)
    -> decltype(work(request, std::declval<Workspace&>())) {
  const gnn::Stopwatch stopwatch;
  const auto budget = static_cast<Bytes>(std::min<uint64_t>(request.memory_bytes(), uint64_t{1} << 60));
  Workspace workspace = {.folder = ".",
                         .memory = budget > 0 ? budget : gnn::kDefaultBudget,
                         .threads = context.threads,
                         .progress = context.progress,
                         .announce = context.announce};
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

absl::StatusOr<v1::JobResult> Perform(const v1::JobRequest& job, const JobContext& context) {
  v1::JobResult result;
  if (job.has_gnn_import()) {
    RemoveTree(kOutputFolder);
    const auto import = [](const v1::GnnImportRequest& request, Workspace& workspace) {
      return gnn::Import(request, kOutputFolder, workspace);
    };
    ASSIGN_OR_RETURN(*result.mutable_gnn_import(), Metered(job.gnn_import(), context, import));
  } else if (job.has_gnn_infer()) {
    ASSIGN_OR_RETURN(*result.mutable_gnn_infer(), Metered(job.gnn_infer(), context, InferToFile));
  } else {
    const auto verify = [](const v1::GnnVerifyRequest& request, Workspace& workspace) {
      return gnn::Verify(request, kGraphFolder, workspace);
    };
    ASSIGN_OR_RETURN(*result.mutable_gnn_verify(), Metered(job.gnn_verify(), context, verify));
  }
  return result;
}

absl::StatusOr<v1::JobResult> PerformOrClear(const v1::JobRequest& job, const JobContext& context) {
  absl::StatusOr<v1::JobResult> result = Perform(job, context);
  if (result.ok() || IsShortage(result.status())) return result;
  // A disk that is full must still take the message.
  for (const std::string& name : ListFolder(".").value_or(std::vector<std::string>())) RemoveTree(name);
  return result;
}

}  // namespace
}  // namespace orrery::server

int main(int argc, char** argv) {
  namespace server = orrery::server;
  if (argc < 3 || std::string_view(argv[1]) != "--run-job") {
    std::fputs("orreryd starts this program for a job; use `orrery gnn`\n", stderr);
    return 2;
  }
  // By default glibc raises this threshold as it goes, and then keeps large freed blocks resident.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  const server::JobKind kind = {.compute = server::PerformOrClear};
  const absl::Status status = server::RunJobFolder({{"gnn_import", kind}, {"gnn_infer", kind}, {"gnn_verify", kind}},
                                                   argv[2], {}, server::kProgressFd);
  if (!status.ok()) std::fputs(absl::StrCat("error: ", status.message(), "\n").c_str(), stderr);
  return status.ok() ? 0 : 1;
}
