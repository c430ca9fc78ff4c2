#include <random>

#include "absl/strings/str_replace.h"
#include "base/trace_name.h"
#include "engine/trace/json_scanner.h"
#include "engine/trace/summary.h"
#include "tests/engine/calibration/fake_job.h"
#include "tests/support/gzip.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Property;

constexpr Nanos kMs = 1'000'000;

absl::StatusOr<v1::TraceSummaryResult> Summarise(const std::vector<std::string>& traces) {
  v1::TraceSummaryRequest request;
  *request.mutable_traces() = AsRequest(traces);
  MemoryJob job;
  return trace::Summarise(request, job.context());
}

auto Finds(const std::string& kind) { return Contains(Property(&v1::TraceFinding::kind, kind)); }

// 10 ms: compute from 1 to 5 on two streams, communication from 4 to 7, and a copy from 6 to 8.
std::vector<std::string> OneStep(std::string_view kernel = "gemm") {
  return {Span("user_annotation", "ProfilerStep#4", 0, 10 * kMs),
          Span("gpu_user_annotation", "ProfilerStep#4", kMs, 7 * kMs),
          Span("gpu_user_annotation", "nccl:all_reduce", 4 * kMs, 3 * kMs),
          Span("kernel", kernel, kMs, 3 * kMs, R"("stream": 7)"),
          Span("kernel", "relu", 2 * kMs, 3 * kMs, R"("stream": 8)"),
          Span("kernel", "ncclKernel_AllReduce", 4 * kMs, 3 * kMs, R"("stream": 9)"),
          Span("gpu_memcpy", "Memcpy DtoD", 6 * kMs, 2 * kMs, R"("stream": 7)")};
}

void ExpectOneStep(const absl::StatusOr<v1::TraceSummaryResult>& result) {
  ASSERT_THAT(result, IsOk());
  ASSERT_EQ(result->ranks(0).steps_size(), 1);
  const v1::StepSummary& step = result->ranks(0).steps(0);
  EXPECT_EQ(step.step(), 4);
  EXPECT_THAT((std::array{step.step_ms(), step.compute_ms(), step.comm_ms(), step.exposed_comm_ms(),
                          step.exposed_memory_ms(), step.idle_ms()}),
              testing::ElementsAre(10, 4, 3, 2, 1, 3));
}

TEST(TraceSummary, CountsOverlapOnceAndInMicroseconds) { ExpectOneStep(Summarise({TraceOf(OneStep())})); }

TEST(TraceSummary, ReadsEverySpellingOfAFile) {
  const std::string plain = TraceOf(OneStep());
  ExpectOneStep(Summarise({Gzip(plain)}));
  ExpectOneStep(Summarise({"\xef\xbb\xbf" + absl::StrReplaceAll(plain, {{"\n", "\r\n"}})}));
  ExpectOneStep(Summarise({absl::StrReplaceAll(plain, {{"\"kernel\"", "\"Kernel\""},
                                                       {"gpu_memcpy", "Memcpy"},
                                                       {"\"user_annotation", "\"Operator"},
                                                       {"\"tid\": 1", R"("tid": "stream 7")"}})}));
}

TEST(TraceSummary, ReadsPyTorchsInvalidJsonWithAWarning) {
  for (const std::string name : {R"(say "hi" twice)", R"(C:\Users\me\train.py(3): <module>)", "stray \xff\xfe bytes",
                                 R"(f("a", "b"))", R"(ends in \)", "tab\there"}) {
    SCOPED_TRACE(name);
    const auto result = Summarise({TraceOf(OneStep(name))});
    ExpectOneStep(result);
    ASSERT_THAT(result, IsOk());
    EXPECT_THAT(result->warnings(), Contains(HasSubstr("is not valid JSON")));
  }
  EXPECT_THAT(Summarise({TraceOf(OneStep(R"(say \"hi\" \u00e9)"))})->warnings(), IsEmpty());
}

TEST(JsonScanner, UnescapesAsPythonEscapes) {
  EXPECT_EQ(trace::Unescape(R"(\u00e9\u20ac\ud83d\ude00\n)"), "é€😀\n");
  EXPECT_EQ(trace::Unescape(R"(\ud83dx\u12)"), R"(�x\u12)");
}

TEST(TraceSummary, ReadsEventsThatStraddleItsWindow) {
  std::vector<std::string> events(30'000, Span("python_function", std::string(201, 'x'), 0, 1));
  std::ranges::copy(OneStep(), std::back_inserter(events));
  for (const std::string& text : {TraceOf(events), Gzip(TraceOf(events))}) {
    const auto result = Summarise({text});
    ExpectOneStep(result);
    EXPECT_EQ(result->ranks(0).events(), events.size());
  }
}

TEST(TraceSummary, AgreesWithAPaintedTimeline) {
  std::mt19937 dice(7);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 50; ++round) {
    constexpr int kLength = 200;
    std::vector<int> painted(kLength + 100);
    std::vector<std::string> events = {Span("user_annotation", "ProfilerStep#1", 20 * kMs, (kLength - 20) * kMs)};
    for (int i = 0; i < 12; ++i) {
      const int start = dice() % kLength;
      const int length = 1 + dice() % 40;
      const bool communicates = dice() % 3 == 0;
      events.push_back(communicates ? Span("user_annotation", "gloo:all_reduce", start * kMs, length * kMs, "", 2)
                                    : Span("cpu_op", "aten::mm", start * kMs, length * kMs));
      for (int at = start; at < start + length; ++at) painted[at] |= communicates ? 2 : 1;
    }
    std::ranges::shuffle(events, dice);
    const auto count = [&](int paint) { return std::count(painted.begin() + 20, painted.begin() + kLength, paint); };
    const v1::StepSummary step = Summarise({TraceOf(events)})->ranks(0).steps(0);
    EXPECT_EQ(step.compute_ms(), count(1) + count(3));
    EXPECT_EQ(step.comm_ms(), count(2) + count(3));
    EXPECT_EQ(step.exposed_comm_ms(), count(2));
    EXPECT_EQ(step.idle_ms(), count(0));
  }
}

TEST(TraceSummary, RefusesGzipThatUnpacksOutOfAllProportion) {
  const std::string mebibyte = Gzip(R"({"ph": "i", "name": ")" + std::string(kMiB, 'x') + R"("},)");
  std::string packed = Gzip(R"({"traceEvents": [)");
  for (int i = 0; i < 270; ++i) packed += mebibyte;
  EXPECT_THAT(Summarise({packed}), IsOverLimit("device_0.json: unpacks to more than 100 times its size"));
}

TEST(TraceSummary, RefusesEveryTruncationAndSurvivesDamage) {
  const std::string whole = TraceOf(OneStep());
  for (size_t length = 1; length < whole.size(); ++length) {
    ASSERT_THAT(Summarise({whole.substr(0, length)}), IsBadInput("device_0.json: is cut short")) << length;
  }
  EXPECT_THAT(Summarise({Gzip(whole).substr(0, 150)}), IsBadInput("is cut short"));
  EXPECT_THAT(Summarise({""}), IsBadInput("device_0.json: is empty"));
  EXPECT_THAT(Summarise({TraceOf({})}), IsBadInput("record with activities"));
  EXPECT_THAT(Summarise({R"({"schema": "1.0.1", "nodes": []})"}), IsBadInput("not the execution trace"));
  std::mt19937 dice(3);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = whole;
    damaged[dice() % damaged.size()] = "\"\\{}[],:-9e"[dice() % 11];
    const absl::Status status = Summarise({damaged}).status();
    ASSERT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
  }
}

TEST(TraceSummary, FindsTheRankThatOthersWaitForAcrossSkewedClocks) {
  FakeJob job{.ranks = 4, .clock_skew_ns = -5 * kMs};
  job.kernel_ns = [](int rank, int) { return rank == 2 ? 500'000 : 400'000; };
  ASSERT_OK_AND_ASSIGN(const v1::TraceSummaryResult result, Summarise(RunJob(job).traces));
  EXPECT_EQ(result.slowest_rank(), 2);
  EXPECT_EQ(result.ranks(2).waited_ms(), 0);
  const v1::CollectiveSummary& collectives = result.ranks(0).steps(1).collectives(0);
  EXPECT_EQ(collectives.kind(), "all_reduce");
  EXPECT_EQ(collectives.count(), 3);
  EXPECT_EQ(collectives.input_bytes(), 4 * kKiB + 17 * kMiB);
}

TEST(TraceSummary, ReadsWholeNumbersWithAPoint) {
  const std::string trace = absl::StrReplaceAll(TraceOf(OneStep(), 3, 4), {{R"("rank": 3)", R"("rank": 3.0)"}});
  EXPECT_EQ(Summarise({trace})->ranks(0).rank(), 3);
}

TEST(TraceSummary, Diagnoses) {
  const auto findings = [](const FakeJob& job) { return Summarise(RunJob(job).traces)->findings(); };
  EXPECT_THAT(findings({}), IsEmpty());
  EXPECT_THAT(findings({.rocm = true}), IsEmpty());
  EXPECT_THAT(findings({.host_ns = 2 * kMs}), Finds("host_bound"));
  EXPECT_THAT(findings({.synchronizes = false}), Finds("host_ahead"));
  EXPECT_THAT(findings({.records_sizes = false}), Finds("sizes_missing"));
  const std::string one = RunJob({}).traces[0];
  EXPECT_THAT(Summarise({one})->findings(), Finds("ranks_missing"));
  EXPECT_THAT(Summarise({absl::StrReplaceAll(one, {{"gemm", "vllm::cross_device_reduce_1stage"}})})->findings(),
              Finds("foreign_communication"));
  EXPECT_THAT(
      Summarise({absl::StrReplaceAll(one, {{R"("kernel", "name": "gemm)", R"("lost", "name": "gemm)"}})})->findings(),
      Finds("events_missing"));
  EXPECT_THAT(Summarise({absl::StrReplaceAll(one, {{"ProfilerStep", "Other"}})})->findings(), Finds("no_steps"));
}

TEST(TraceName, GivesRankTagAndEpoch) {
  const TraceName device = ParseTraceName("a/device_3_res_net50.json.gz");
  EXPECT_EQ(device.rank, 3);
  EXPECT_EQ(device.tag, "res_net50");
  EXPECT_EQ(ParseTraceName("trace_rank_3_epoch_1.json").epoch, 1);
  EXPECT_EQ(ParseTraceName("rank-34.Jul_15.1074.pt.trace.json.gz").rank, 34);
  EXPECT_TRUE(ParseTraceName("host_0_resnet50.json").is_host_trace);
  EXPECT_FALSE(ParseTraceName("host_1234.1700.pt.trace.json").is_host_trace);
}

}  // namespace
}  // namespace orrery
