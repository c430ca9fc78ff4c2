// Traces as PyTorch and the tools around it really write them.
#include "absl/strings/str_replace.h"
#include "engine/trace/summary.h"
#include "tests/engine/calibration/predict.h"

namespace orrery {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr Nanos kMilli = 1'000'000;

absl::StatusOr<v1::TraceSummaryResult> SummaryOfFile(const std::string& text, const std::string& name = "t.json") {
  v1::TraceSummaryRequest request;
  *request.mutable_traces()->add_files() = InlineFile(name, text);
  MemoryJob job;
  return trace::Summarise(request, job.context());
}

std::string KernelAt(std::string_view name, Nanos start, Nanos length, int correlation) {
  return Span("kernel", name, start, length, absl::StrCat(R"("stream": 7, "correlation": )", correlation));
}

std::string LaunchAt(Nanos start, int correlation, std::string_view name = "cudaLaunchKernel") {
  return Span("cuda_runtime", name, start, 1'000, absl::StrCat("\"correlation\": ", correlation));
}

std::string EventsOf(const std::string& trace) {
  const size_t first = trace.find('[') + 1;
  return trace.substr(first, trace.rfind(']') - first);
}

TEST(OddTraces, MergedRanksAreToldApartByTheirRankOrTheirProcess) {
  const FakeRun run = RunJob(FakeJob{.kernel_ns = [](int rank, int) { return (rank + 1) * 400'000; }});
  for (const bool states_rank : {true, false}) {
    std::string merged;
    for (const int rank : {1, 0}) {
      const std::string mark = absl::StrCat("\"args\": {\"rank\": ", rank, ", ");
      const std::string own = EventsOf(run.traces[rank]);
      absl::StrAppend(&merged, merged.empty() ? "{\"traceEvents\": [" : ",",
                      states_rank
                          ? absl::StrReplaceAll(own, {{"\"args\": {}", mark + "\"a\": 0}"}, {"\"args\": {", mark}})
                          : absl::StrReplaceAll(own, {{"\"pid\": 1", absl::StrCat("\"pid\": ", 99 + rank)}}));
    }
    merged += "]}";
    ASSERT_OK_AND_ASSIGN(const v1::TraceSummaryResult summary, SummaryOfFile(merged));
    ASSERT_EQ(summary.ranks_size(), 2);
    EXPECT_NEAR(summary.ranks(1).steps(2).compute_ms(), 7 * 0.8, 1e-6);
    EXPECT_NEAR(Predicted(Replaying({merged})).step_ms(), run.step_ms, 0.002);
  }
}

TEST(OddTraces, GroupsShowTheWorldWithoutDistributedInfo) {
  const std::string group = R"("Collective name": "allreduce", "In msg nelems": 4096, "dtype": "Float", )"
                            R"("Group size": 4, "Process Group Ranks": "[4, 5, 6, 7]", "stream": 7)";
  ASSERT_OK_AND_ASSIGN(const v1::TraceSummaryResult summary,
                       SummaryOfFile(absl::StrCat("[", Span("kernel", "ncclDevKernel", 1, kMilli, group), "]")));
  EXPECT_EQ(summary.world(), 8);
  EXPECT_EQ(summary.ranks(0).rank(), 4);
}

TEST(OddTraces, AListOfTensorsCountsWhole) {
  const std::string shapes = R"("Input Dims": [[100], [30, 10]], "Input type": ["float", "c10::Half"])";
  ASSERT_OK_AND_ASSIGN(const v1::TraceSummaryResult summary,
                       SummaryOfFile(TraceOf({Span("user_annotation", "gloo:all_reduce", 1, kMilli, shapes)}, 0, 2)));
  EXPECT_EQ(summary.ranks(0).whole().collectives(0).input_bytes(), 1000);
}

TEST(OddTraces, CommunicationIsKnownWhoeverWroteItsKernel) {
  const std::pair<std::string_view, bool> kernels[] = {
      {"void deep_ep::intranode::dispatch<8, 768, 8192>(int4*)", true},
      {"void deep_ep::internode::combine<false, 2>(int4*)", true},
      {"void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)", true},
      {"void vllm::cross_device_reduce_1stage<__half, 8>(vllm::RankData*)", true},
      {"void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)", false},
      {"void deep_ep::internode::cached_notify<false, 8192>(int)", true},
      {"void c10d::symmetric_memory::barrier_kernel(unsigned int**)", true},
      {"small_reduce_kernel", false},
      {"triton_poi_fused_all_reduce_3", false},
      {"void softmax<WarpAllReduce<float> >(float*)", false}};
  for (const auto& [name, communicates] : kernels) {
    SCOPED_TRACE(name);
    const std::string trace = TraceOf({LaunchAt(0, 1), KernelAt("gemm", 2'000, kMilli, 1), LaunchAt(1'000, 2),
                                       KernelAt(name, 2'000 + kMilli, 3 * kMilli, 2)},
                                      0, 2);
    ASSERT_OK_AND_ASSIGN(const v1::TraceSummaryResult summary, SummaryOfFile(trace));
    EXPECT_DOUBLE_EQ(summary.ranks(0).whole().comm_ms(), communicates ? 3 : 0);
    v1::SimulateRequest request = Replaying({trace});
    request.set_compute_scale(2);
    const v1::SimulateResult result = Predicted(request);
    EXPECT_NEAR(result.step_ms(), communicates ? 5 : 8, 0.01);
    EXPECT_EQ(result.ranks(0).comm_ns(), communicates ? 3 * kMilli : 0);
  }
}

TEST(OddTraces, ACustomAllReduceWithShapesRespondsToItsSize) {
  const std::string shapes = R"("Input Dims": [[100000000], []], "Input type": ["float", ""])";
  const std::string trace = absl::StrReplaceAll(
      TraceOf({Span("cpu_op", "symm_mem::two_shot_all_reduce_", 0, 1'500, shapes), LaunchAt(0, 1),
               KernelAt("two_shot_all_reduce_kernel", 2'000, 3 * kMilli, 1)},
              0, 2),
      {{"\"world_size\": 2", R"("world_size": 2, "pg_config": [{"pg_name": "0", "ranks": [0, 1]}])"}});
  v1::SimulateRequest request = Replaying({trace});
  request.set_comm_scale(2);
  EXPECT_NEAR(Predicted(request).step_ms(), 6, 0.03);
}

TEST(OddTraces, KernelsLeftFromTheStepBeforeAreNotPartOfAnOnlyStep) {
  const std::string trace =
      TraceOf({Span("user_annotation", "ProfilerStep#1", kMilli, 14 * kMilli), KernelAt("gemm", 1, 5 * kMilli, 1),
               LaunchAt(2 * kMilli, 2), KernelAt("gemm", 5 * kMilli + 1, 10 * kMilli, 2)});
  v1::SimulateRequest request = Replaying({trace});
  EXPECT_NEAR(Predicted(request).step_ms(), 10, 0.001);
  EXPECT_NEAR(Predicted(request).calibration().real_step_ms(), 10, 0.001);
  request.set_compute_scale(2);
  EXPECT_NEAR(Predicted(request).step_ms(), 20, 0.001);
}

TEST(OddTraces, TheBranchesOfAGraphRunSideBySide) {
  const std::string trace =
      TraceOf({LaunchAt(0, 1, "cudaGraphLaunch"), KernelAt("gemm", 2'000, 10 * kMilli, 1),
               KernelAt("gemm", 3'000, 9 * kMilli, 1), KernelAt("ncclDevKernel_SendRecv", 4'000, 9 * kMilli, 1),
               KernelAt("gemm", 2'000 + 10 * kMilli, kMilli, 1)});
  v1::SimulateRequest request = Replaying({trace});
  EXPECT_NEAR(Predicted(request).step_ms(), 11, 0.01);
  request.set_compute_scale(2);
  EXPECT_NEAR(Predicted(request).step_ms(), 22, 0.01);
}

TEST(OddTraces, AWaitInsideAnOperatorIsNoCompute) {
  const std::string shapes = R"("Input Dims": [[100000000]], "Input type": ["float"])";
  v1::SimulateRequest request =
      Replaying({TraceOf({Span("cpu_op", "aten::mm", 0, kMilli), Span("cpu_op", "c10d::allreduce_", kMilli, 1'000),
                          Span("user_annotation", "gloo:all_reduce", kMilli + 1'000, 5 * kMilli, shapes, 2),
                          Span("cpu_op", "aten::add", kMilli + 2'000, 6 * kMilli),
                          Span("cpu_op", "_c10d_functional::wait_tensor", kMilli + 3'000, 5 * kMilli)},
                         0, 2)});
  request.set_comm_scale(0.2);
  EXPECT_NEAR(Predicted(request).step_ms(), 1 + 1 + 1, 0.02);
}

TEST(OddTraces, AJobWithoutItsAcceleratorsEventsIsRefused) {
  const std::string product = Span("cpu_op", "aten::mm", 1, kMilli);
  const auto on = [&](const std::string& backend) {
    return absl::StrReplaceAll(TraceOf({product}), {{"\"rank\"", "\"backend\": \"" + backend + "\", \"rank\""}});
  };
  EXPECT_THAT(SummaryOfFile(on("gloo")), IsOk());
  EXPECT_THAT(SummaryOfFile(on("nccl")), IsBadInput("ProfilerActivity.CUDA"));
  EXPECT_THAT(SummaryOfFile(TraceOf({product, Span("user_annotation", "nccl:all_reduce", 2, 1)})), IsBadInput("CUDA"));
  EXPECT_THAT(SummaryOfFile(on("hccl")), IsBadInput("accelerator whose events Orrery does not know ('hccl')"));
  EXPECT_THAT(SummaryOfFile(TraceOf({product, Span("xpu_runtime", "urEnqueue", 2, 1)})), IsBadInput("'xpu_runtime'"));
}

TEST(OddTraces, OtherToolsFilesAreNamed) {
  EXPECT_THAT(SummaryOfFile("\x01\x02", "run.nsys-rep"), IsBadInput("run.nsys-rep: is an Nsight Systems report"));
  EXPECT_THAT(SummaryOfFile(R"({"rocprofiler-sdk-tool": [{}]})"), IsBadInput("is a profile of rocprof"));
  EXPECT_THAT(SummaryOfFile(R"({"traceEvents": [{"ph": "M", "args": {"name": "/device:GPU:0"}}]})"),
              IsBadInput("is a profile of JAX"));
  v1::SimulateRequest request;
  *request.mutable_traces()->add_files() = InlineFile("gpt.txt", "HYBRID_TRANSFORMER 8\n3\n");
  EXPECT_THAT(Predict(request), IsBadInput("gpt.txt: is a text workload"));
}

TEST(OddTraces, AWorkloadWithoutCommunicationSaysThatNoNetworkMatters) {
  v1::SimulateRequest request = Traced({.buckets = {}});
  request.mutable_fabric()->set_spec("switch:2");
  EXPECT_THAT(Predicted(request).warnings(), Contains(HasSubstr("no network or message size can change its time")));
}

}  // namespace
}  // namespace orrery
