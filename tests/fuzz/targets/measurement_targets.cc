// What profilers and benchmarks write, and people's tables of runs.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/run_table.h"
#include "engine/calibration/benchmark_log.h"
#include "engine/trace/replay.h"
#include "engine/trace/summary.h"
#include "engine/training/runs_table.h"
#include "orrery/v1/measurement.pb.h"
#include "orrery/v1/planning.pb.h"
#include "tests/fuzz/targets/target.h"
#include "tests/support/gzip.h"
#include "tests/support/memory_job.h"

namespace orrery::fuzz {
namespace {

constexpr std::string_view kNextRank = "\nNEXT RANK\n";

bool FuzzKineto(std::string_view input) {
  v1::TraceSummaryRequest request;
  v1::KinetoTraces& traces = *request.mutable_traces();
  for (const std::string_view file : absl::StrSplit(input, absl::MaxSplits(kNextRank, 2))) {
    const std::string name = absl::StrCat("device_", traces.files_size(), ".json");
    *traces.add_files() = InlineFile(name, std::string(file));
  }
  MemoryJob job;
  Warnings warnings;
  return Accepted(trace::Summarise(request, job.context())) &&
         Accepted(trace::ReadReplay(traces, job.context(), warnings));
}

std::string KinetoEvent(std::string_view category, std::string_view name, int start, int length,
                        std::string_view arguments = "") {
  return absl::StrCat(R"({"ph":"X","cat":")", category, R"(","name":")", name, R"(","pid":1,"tid":1,"ts":)", start,
                      R"(.5,"dur":)", length, R"(,"args":{)", arguments, "}},\n");
}

std::string KinetoFile(int rank, std::string_view events) {
  return absl::StrCat(
      R"({"deviceProperties":[{"name":"G\u00e9"}],"baseTimeNanoseconds":1000,"distributedInfo":{"rank":)", rank,
      R"(,"world_size":2,"pg_config":[{"pg_name":"0","ranks":[0,1]}]},"traceEvents":[)",
      KinetoEvent("user_annotation", "ProfilerStep#3", 0, 200), events, R"({"ph":"M"}]})");
}

Seeds KinetoSeeds() {
  const std::string shapes = R"("Input Dims":[[64,4]],"Input type":["float"])";
  const std::string nccl =
      absl::StrCat(KinetoEvent("cuda_runtime", "cudaLaunchKernel", 10, 4, R"("correlation":1)"),
                   KinetoEvent("kernel", "gemm", 20, 30, R"("device":0,"stream":7,"correlation":1)"),
                   KinetoEvent("user_annotation", "nccl:all_reduce|bytes=1024|pg=0", 21, 19, shapes),
                   KinetoEvent("cuda_runtime", "cudaStreamWaitEvent", 22, 2, R"("correlation":2)"),
                   KinetoEvent("cuda_runtime", "cudaLaunchKernelExC", 30, 4, R"("correlation":3)"),
                   KinetoEvent("kernel", "ncclDevKernel_AllReduce_Sum_f32", 55, 40, R"("stream":20,"correlation":3)"),
                   KinetoEvent("cuda_runtime", "cudaDeviceSynchronize", 60, 40, R"("correlation":4)"));
  const std::string gloo = absl::StrCat(
      KinetoEvent("cpu_op", "autograd::engine::evaluate_function: AccumulateGrad", 5, 40),
      KinetoEvent("cpu_op", "aten::mm", 10, 20),
      KinetoEvent("cpu_op", "c10d::allreduce_", 35, 5, R"("Concrete Inputs":["","","True","-1"])"),
      KinetoEvent("user_annotation", "gloo:all_reduce", 42, 50, shapes),
      KinetoEvent("user_annotation", "Optimizer.step#SGD.step", 100, 20), KinetoEvent("cpu_op", "aten::add_", 105, 9));
  const std::string send = absl::StrCat(
      KinetoEvent(
          "cpu_op", "record_param_comms", 5, 20,
          R"("Collective name":"send","dtype":"Half","In msg nelems":8,"Process Group Name":"1",)"
          R"("Group size":2,"Process Group Ranks":"[]","Global rank start":0,"Global rank stride":1,"Dst Rank":1)"),
      KinetoEvent("cuda_runtime", "cudaLaunchKernel", 10, 4, R"("correlation":1)"),
      KinetoEvent("kernel", "ncclDevKernel_SendRecv", 20, 30, R"("stream":7,"correlation":1)"),
      KinetoEvent("cuda_runtime", "cudaMemcpyAsync", 40, 30, R"("correlation":2)"),
      KinetoEvent("gpu_memcpy", "Memcpy DtoH", 55, 5, R"("stream":8,"correlation":2)"),
      KinetoEvent("cuda_sync", "Stream Wait Event", 30, 1,
                  R"("stream":8,"correlation":2,"wait_on_stream":7,"wait_on_cuda_event_record_corr_id":1)"));
  return {absl::StrCat(KinetoFile(0, nccl), kNextRank, KinetoFile(1, nccl)), KinetoFile(0, nccl), KinetoFile(0, gloo),
          KinetoFile(0, send), Gzip(KinetoFile(0, gloo))};
}

bool FuzzNcclLog(std::string_view input) {
  Warnings warnings;
  const auto tables = calibration::ReadBenchmarkLog("f", TextOf(input), warnings);
  if (!Accepted(tables)) return false;
  Require(!tables->empty());
  for (const calibration::LogTable& table : *tables) Require(!table.rows.empty());
  return true;
}

Seeds NcclLogSeeds() {
  const std::string text =
      "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 1\n"
      "#  Rank  0 Group  0 Pid 1 on a device  0 [0x1] X\n#  Rank  1 Group  0 Pid 2 on b device  1 [0x2] X\n"
      "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
      "1024 256 float sum -1 21.50 0.05 0.07 0 30.0 0.03 0.05 0\n"
      "[1,0]<stdout>:67108864 16777216 float sum 1000 67.11 100.66 2e-07 999.0 67.18 100.76 N/A\n";
  const std::string rccl_csv =
      "numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong\n"
      "0,AllReduce,2,4,2,1,1024,float,sum,0,21.5,0.05,0.07,0\n";
  return {
      text,
      rccl_csv,
      " 0: 1024 256 float sum -1a:1:1 [0] NCCL INFO Launch mode Parallel\n 0: 21.50 0.05 0.07 N/A 30.0 0.03 0.05 N/A\n",
      "Run 7\n\nSize (KiB);Time (ms);BusBW (GB/s)\n1;0,0215;0,07\n65536;1,0;100,66\n",
      "{\"name\": \"AllReduce\", \"gpus\": 4, \"size\": 1024, \"inPlace\": 0, \"time\": 21.5}\n{\"size\": 2}\n",
      R"({"args": ["./all_reduce_perf"], "config": {"ngpus": 2, "devices": [{"hostname": "a", "group": 0}]},
"results": [{"size": 1024, "out_of_place": {"time": 21.5, "alg_bw": 0.05}, "in_place": null}]})"};
}

bool FuzzRunTables(std::string_view input) {
  MemoryJob job;
  Warnings warnings;
  v1::CalibrateRunsRequest request;
  *request.mutable_runs() = InlineFile("f", std::string(input));
  const bool holds_runs = Accepted(training::ReadRuns(request, training::Framework(), job, warnings));
  std::vector<std::string> notes;
  const absl::StatusOr<v1::RunTable> table = cli::ParseRunTable("f", input, notes);
  if (!Accepted(table)) return holds_runs;
  Require(cli::WriteRunTable(*table) == input);
  for (const v1::RunRow& row : table->rows()) Require(row.cells_size() == table->columns_size());
  return true;
}

Seeds RunTableSeeds() {
  return {
      "Runs\nhidden,heads,layers,seq_len,vocab,gpus,tp,pp,global_batch,micro_batch,interleave,recompute,"
      "iteration_ms\n1024,16,24,2048,50257,8,2,2,64,2,2,full,\"1,234.5\"\n",
      "sep=;\nmodel;gpus;cp;ep;global_batch;sharding;zero;overlap;schedule;Iteration (s)\n"
      "mixtral-8x7b;16;1;8;64;;1;on;gpipe;1,5\nllama3-8b;16;2;;64;FULL_SHARD;;;;2,5\n",
      "title\nmode,alpha_us,run_dir\nstep,1.5,\"a,\"\"b\"\"\"\r\n\nlink,2\n"};
}

}  // namespace

std::vector<Target> MeasurementTargets() {
  return {{"kineto", FuzzKineto, KinetoSeeds},
          {"nccl_log", FuzzNcclLog, NcclLogSeeds},
          {"run_tables", FuzzRunTables, RunTableSeeds}};
}

}  // namespace orrery::fuzz
