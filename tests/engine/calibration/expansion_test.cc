#include <random>

#include "absl/strings/str_format.h"
#include "engine/trace/convert.h"
#include "engine/trace/gradients.h"
#include "engine/trace/summary.h"
#include "tests/engine/calibration/hybrid_job.h"
#include "tests/engine/calibration/predict.h"

namespace orrery {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

HybridJob RandomJob(std::mt19937& dice) {
  HybridJob job{.tensor = 1 << dice() % 2,
                .stages = 1 + static_cast<int>(dice() % 3),
                .sharding = static_cast<HybridJob::Sharding>(dice() % 3),
                .stages_outermost = dice() % 2 == 0,
                .described = dice() % 2 == 0,
                .batches_sends = dice() % 2 == 0,
                .layers = 2 + static_cast<int>(dice() % 3),
                .micro_batches = 1 + static_cast<int>(dice() % 3),
                .clock_skew_ns = dice() % 2 == 0 ? 0 : 3'000'000};
  if (job.sharding == HybridJob::kWeights && dice() % 2 == 0) {
    job.shard_size = 2;
    job.replicas = 4;
  } else if (dice() % 2 == 0) {
    job.features = 4 * kMiB;
  }
  return job;
}

std::string Label(const HybridJob& job) {
  return absl::StrFormat("tp %d dp %d pp %d sharding %d of %d, megatron %d described %d batched %d features %d",
                         job.tensor, job.replicas, job.stages, job.sharding, job.shard_size, job.stages_outermost,
                         job.described, job.batches_sends, job.features);
}

double TrueStep(HybridJob job, int replicas) {
  job.replicas = replicas;
  return RunHybrid(job).step_ms;
}

std::vector<std::string> Rows(const v1::ParallelLayout& layout) {
  std::vector<std::string> rows;
  for (const v1::GroupFamily& one : layout.groups())
    rows.push_back(absl::StrCat(one.role(), " ", one.count(), "x", one.ranks(), one.grows() ? " grows" : ""));
  return rows;
}

TEST(Expansion, PredictsTheJobWithMoreReplicas) {
  std::mt19937 dice(5);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 60; ++round) {
    const HybridJob job = RandomJob(dice);
    const int replicas = job.shard_size > 0 ? 8 : std::array{3, 8}[round % 2];
    const FakeRun small = RunHybrid(job);
    SCOPED_TRACE(Label(job));
    EXPECT_NEAR(Predicted(Replaying(small.traces)).step_ms() / small.step_ms, 1, 0.002);
    const v1::SimulateResult large = Predicted(Replaying(small.traces, job.world() / job.replicas * replicas));
    EXPECT_NEAR(large.step_ms() / TrueStep(job, replicas), 1, 0.02);
    EXPECT_LT(large.prediction().low_ms(), TrueStep(job, replicas));
    EXPECT_GT(large.prediction().high_ms(), TrueStep(job, replicas));
  }
}

TEST(Expansion, IsTheSameAfterAConversion) {
  std::mt19937 dice(6);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 30; ++round) {
    HybridJob job = RandomJob(dice);
    if (round % 5 == 0 && job.shard_size == 0) job = {.tensor = 2, .replicas = 1, .stages = job.stages};
    SCOPED_TRACE(Label(job));
    v1::SimulateRequest direct = Replaying(RunHybrid(job).traces, 4 * job.world());
    direct.mutable_cluster()->set_preset("dgx-a100");
    direct.set_comm_scale(round % 2 + 1);
    if (job.replicas == 1) direct.set_gradient_bytes(kGiB);
    v1::TraceConvertRequest conversion;
    *conversion.mutable_traces() = direct.kineto();
    MemoryJob files;
    ASSERT_OK_AND_ASSIGN(const v1::TraceConvertResult written, trace::Convert(conversion, files.context()));
    v1::SimulateRequest converted = direct;
    for (const std::string& name : written.files()) {
      *(name.ends_with(".et") ? converted.mutable_traces()->add_files() : converted.mutable_comm_group()) =
          InlineFile(name, files.artifacts().at(name));
    }
    const v1::SimulateResult expected = Predicted(direct);
    const v1::SimulateResult got = Predicted(converted);
    EXPECT_NEAR(got.step_ms() / expected.step_ms(), 1, 1e-6);
    EXPECT_THAT(Rows(got.layout()), testing::UnorderedElementsAreArray(Rows(expected.layout())));
  }
}

TEST(Expansion, FindsTheRolesWithOrWithoutDescriptions) {
  for (const bool described : {true, false}) {
    const std::vector<std::string> traces = RunHybrid({.tensor = 2, .stages = 2, .described = described}).traces;
    v1::TraceSummaryRequest request;
    *request.mutable_traces() = AsRequest(traces);
    MemoryJob job;
    ASSERT_OK_AND_ASSIGN(const v1::TraceSummaryResult summary, trace::Summarise(request, job.context()));
    EXPECT_THAT(Rows(summary.layout()), ElementsAre("tensor 4x2", "data 4x2 grows", "pipeline 4x2", "embedding 4x2"));
    const v1::SimulateResult result = Predicted(Replaying(traces, 32));
    EXPECT_EQ(result.layout().groups(1).expanded_ranks(), 8);
    EXPECT_EQ(std::ranges::count(result.collectives(), "broadcast", &v1::CollectiveTimes::kind), 0);
    EXPECT_EQ(std::ranges::count(result.collectives(), "send", &v1::CollectiveTimes::kind), 16 * 4 * 4);
  }
}

TEST(Expansion, AsksWhereOneRankCannotTellTheEmbeddingFromTheReplicas) {
  const HybridJob job{.tensor = 2, .stages = 2, .described = false};
  v1::SimulateRequest request = Replaying({RunHybrid(job).traces[0]}, 32);
  EXPECT_THAT(Predict(request), IsBadInput("; name the data-parallel group with `grow`"));
  request.set_grow("nothing");
  EXPECT_THAT(Predict(request), IsBadInput("no collective runs on a group 'nothing'; there are '27000'"));
  request.set_grow("19000");
  EXPECT_NEAR(Predicted(request).step_ms() / TrueStep(job, 8), 1, 0.02);
}

TEST(Expansion, NeedsTheGradientsOfAJobWithoutReplicas) {
  for (const HybridJob& job : {HybridJob{.tensor = 4, .replicas = 1}, HybridJob{.replicas = 1, .stages = 3},
                               HybridJob{.tensor = 4, .replicas = 1, .described = false},
                               HybridJob{.tensor = 2, .replicas = 1, .stages = 2, .described = false}}) {
    SCOPED_TRACE(Label(job));
    const FakeRun small = RunHybrid(job);
    v1::SimulateRequest request = Replaying(small.traces, 8 * job.world());
    EXPECT_THAT(Predict(request), IsBadInput("has no data-parallel group"));
    request.set_gradient_bytes(0);
    EXPECT_NEAR(Predicted(request).step_ms() / small.step_ms, 1, 0.002);
    request.set_gradient_bytes(job.weights * job.layers);
    EXPECT_NEAR(Predicted(request).step_ms() / TrueStep(job, 8), 1, 0.03);
  }
  v1::SimulateRequest request = Replaying(RunHybrid({}).traces, 8);
  request.set_gradient_bytes(kMiB);
  EXPECT_THAT(Predict(request), IsBadInput("but this one has it"));
}

// Two micro-batches of 10 ms forward and four layers of 5 ms backward, with 100 MB of gradients each.
std::string OneGpuTrace(bool with_shapes, bool in_closure = false) {
  constexpr Nanos kMs = 1'000'000;
  std::vector<std::string> events;
  Nanos gpu = 0;
  int correlation = 0;
  for (int step = 0; step < 3; ++step) {
    Nanos host = gpu;
    const auto kernel = [&](Nanos length) {
      const std::string id = absl::StrCat("\"correlation\": ", ++correlation);
      events.push_back(Span("cuda_runtime", "cudaLaunchKernel", host + 10, 10, id));
      gpu = std::max(gpu, host + 20);
      events.push_back(Span("kernel", "gemm", std::exchange(gpu, gpu + length), length, id + R"(, "stream": 7)"));
      host += 100;
    };
    const Nanos start = host;
    for (int pass = 0; pass < 2; ++pass) {
      kernel(10 * kMs);
      for (int layer = 0; layer < 4; ++layer) {
        events.push_back(Span("cpu_op", "autograd::engine::evaluate_function: MmBackward0", host, 90));
        kernel(5 * kMs);
        events.push_back(Span("cpu_op", "torch::autograd::AccumulateGrad", host - 50, 10,
                              with_shapes ? R"("Input Dims": [[5000, 5000]], "Input type": ["float"])" : ""));
      }
    }
    const Nanos called = in_closure ? start + 1 : host;
    events.push_back(Span("user_annotation", "Optimizer.step#SGD.step", called, host + 90 - called));
    kernel(kMs);
    events.push_back(Span("cuda_runtime", "cudaDeviceSynchronize", host, gpu - host));
    events.push_back(Span("user_annotation", absl::StrCat("ProfilerStep#", step), start, gpu - start));
  }
  return TraceOf(events);
}

TEST(Expansion, GivesOneGpuTheBucketsOfItsRecordedGradients) {
  v1::SimulateRequest request = Replaying({OneGpuTrace(true)}, 4);
  EXPECT_THAT(Predict(request), IsBadInput("no communication that shows how fast its network is"));
  v1::CollectiveCurve& curve = *request.add_calibrations()->mutable_record()->mutable_network()->add_curves();
  curve.set_collective("all_reduce");
  curve.set_ranks(4);
  for (const int64_t size : {1'000'000, 1'000'000'000}) {
    curve.add_points()->set_size_bytes(size);
    curve.mutable_points()->rbegin()->set_time_us(static_cast<double>(size) / 25'000);
  }
  // A bucket takes 4 ms, so only the last is exposed.
  const v1::SimulateResult result = Predicted(request);
  EXPECT_NEAR(result.step_ms(), 61 + 4, 0.01);
  EXPECT_THAT(result.layout().changes(), ElementsAre(HasSubstr("in buckets beside its backward pass")));

  *request.mutable_kineto() = AsRequest({OneGpuTrace(true, true)});
  EXPECT_NEAR(Predicted(request).step_ms(), 61 + 4, 0.01);

  std::string sharded = OneGpuTrace(true);
  sharded.insert(sharded.find('[') + 1, Span("cpu_op", "Redistribute", 5, 1) + ",");
  *request.mutable_kineto() = AsRequest({sharded});
  EXPECT_THAT(Predict(request), IsBadInput("`gradient_bytes`"));
  *request.mutable_kineto() = AsRequest({OneGpuTrace(false)});
  EXPECT_THAT(Predict(request), IsBadInput("`gradient_bytes`"));
  request.set_gradient_bytes(400'000'000);
  EXPECT_NEAR(Predicted(request).step_ms(), 61 + 16, 0.01);
}

TEST(Expansion, TheGradientThatAStageSendsBackIsNotReduced) {
  trace::Trace stage;
  stage.spans.push_back({{0, 100}, 0, trace::kNone, trace::Landmark::kBackward});
  stage.gradients = {{{10, 11}, 4000}, {{20, 21}, 500}};
  const std::vector<trace::Step> steps = {{{0, 200}}};
  EXPECT_EQ(FindGradientBuckets(stage, steps).at(0).bytes, 4500);
  stage.communications.push_back({{110, 120}, trace::Transfer::kSend});
  stage.communications[0].facts.input_bytes = 500;
  EXPECT_EQ(FindGradientBuckets(stage, steps).at(0).bytes, 4000);
}

TEST(Sends, ScaleWhenTheyShareAKernel) {
  HybridJob job{.replicas = 1, .stages = 4, .batches_sends = true, .micro_batches = 4, .activations = 64 * kMiB};
  v1::SimulateRequest request = Replaying(RunHybrid(job).traces);
  request.set_comm_scale(4);
  job.activations *= 4;
  EXPECT_NEAR(Predicted(request).step_ms() / RunHybrid(job).step_ms, 1, 0.01);
}

}  // namespace
}  // namespace orrery
