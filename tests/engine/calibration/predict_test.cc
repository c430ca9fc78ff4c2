#include <cmath>
#include <numbers>
#include <random>

#include "absl/strings/str_format.h"
#include "engine/calibration/calibration.h"
#include "engine/calibration/range.h"
#include "engine/simulate/simulate.h"
#include "engine/trace/convert.h"
#include "tests/engine/calibration/predict.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery {
namespace {

using testing::Contains;
using testing::HasSubstr;

TEST(Replay, PredictsWhatTheJobDoesWithOtherKernelsAndMessages) {
  std::mt19937 dice(11);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 40; ++round) {
    const Nanos kernel = 50'000 + dice() % 800'000;
    FakeJob job{.ranks = 2 + round % 3,
                .host_ns = round % 4 == 0 ? 600'000 : 30'000,
                .synchronizes = round % 5 != 0,
                .rocm = round % 2 == 0,
                .clock_skew_ns = round * 100'000};
    job.kernel_ns = [&](int rank, int) { return kernel + rank * 20'000; };
    v1::SimulateRequest request = Traced(job);
    SCOPED_TRACE(round);
    EXPECT_NEAR(Predicted(request).step_ms() / RunJob(job).step_ms, 1, 0.001);

    const double compute = std::array{0.5, 1.0, 3.0}[dice() % 3];
    const double comm = std::array{0.25, 1.0, 8.0}[dice() % 3];
    request.set_compute_scale(compute);
    request.set_comm_scale(comm);
    job.kernel_ns = [&](int rank, int) { return std::llround(compute * static_cast<double>(kernel + rank * 20'000)); };
    for (Bytes& bytes : job.buckets) bytes = std::llround(comm * static_cast<double>(bytes));
    EXPECT_NEAR(Predicted(request).step_ms() / RunJob(job).step_ms, 1, 0.01) << compute << " " << comm;
  }
}

TEST(Replay, SeparatesTheTransferFromTheWait) {
  FakeJob job;
  job.kernel_ns = [](int rank, int) { return 400'000 + rank * 300'000; };
  const v1::SimulateResult result = Predicted(Traced(job));
  ASSERT_EQ(result.collectives_size(), 15);
  for (const v1::CollectiveTimes& collective : result.collectives()) {
    EXPECT_EQ(collective.time_ns(), job.transfer_ns(collective.size_bytes()));
    EXPECT_GT(collective.wait_ns(), 0);
  }
}

TEST(Replay, AFasterNetworkGivesAShorterStep) {
  v1::SimulateRequest request = Traced({});
  double slower = HUGE_VAL;
  for (const char* rate : {"10Gbps", "100Gbps", "1000Gbps"}) {
    request.mutable_fabric()->set_spec(absl::StrCat("switch:2,bw=", rate));
    const double step = Predicted(request).step_ms();
    EXPECT_LT(step, slower);
    slower = step;
  }
  EXPECT_LT(slower, RunJob({}).step_ms);
}

TEST(Replay, FollowsABlockingGlooCollective) {
  constexpr Nanos kMs = 1'000'000;
  std::vector<std::string> traces;
  for (const int rank : {0, 1}) {
    std::vector<std::string> events;
    // Rank 1 computes for 6 ms and rank 0 for 4; the transfer takes 3 and the rest of the step 1.
    for (Nanos step = 0, compute = (4 + 2 * rank) * kMs; step < 40 * kMs; step += 10 * kMs) {
      events.push_back(Span("user_annotation", absl::StrCat("ProfilerStep#", step / kMs / 10), step, 10 * kMs));
      events.push_back(Span("cpu_op", "aten::mm", step, compute));
      events.push_back(Span("cpu_op", "c10d::allreduce_", step + compute, 0));
      events.push_back(Span("user_annotation", "gloo:all_reduce", step + compute + 1000, 9 * kMs - compute - 1000,
                            R"("Input Dims": [[16777216]], "Input type": ["float"])", 2));
      events.push_back(Span("cpu_op", "aten::add_", step + 9 * kMs + 1000, kMs - 1000));
    }
    traces.push_back(TraceOf(events, rank, 2));
  }
  v1::SimulateRequest request;
  *request.mutable_kineto() = AsRequest(traces);
  EXPECT_NEAR(Predicted(request).step_ms(), 10, 0.01);
  request.set_compute_scale(0.5);
  EXPECT_NEAR(Predicted(request).step_ms(), 3 + 3 + 0.5, 0.01);
}

TEST(Replay, GuessesNothing) {
  v1::SimulateRequest unsized = Traced({.records_sizes = false});
  EXPECT_EQ(Predicted(unsized).calibration().verdict(), "do not extrapolate");
  unsized.set_virtual_world(8);
  EXPECT_THAT(Predict(unsized),
              IsBadInput("has no recorded size, which `virtual_world` needs; record with record_shapes"));

  v1::SimulateRequest mixed;
  *mixed.mutable_kineto() = AsRequest({RunJob({}).traces[0], RunJob({.buckets = {kMiB}}).traces[1]});
  EXPECT_THAT(Predict(mixed), IsBadInput("collectives do not match"));

  *mixed.mutable_kineto() = AsRequest({RunJob({}).traces[0]});
  mixed.set_backend("flow");
  const v1::SimulateResult mirrored = Predicted(mixed);
  EXPECT_EQ(mirrored.world(), 2);
  EXPECT_THAT(mirrored.warnings(), Contains(HasSubstr("mirror")));
  EXPECT_THAT(mirrored.warnings(),
              Contains(HasSubstr("no effect on a measured network, which has no links: `backend`")));
}

TEST(StepCalibration, CanBeWrong) {
  EXPECT_EQ(Predicted(Traced({})).calibration().verdict(), "good");

  // Its own steps replay exactly, yet none predicts the next.
  FakeJob erratic;
  erratic.kernel_ns = [](int, int step) { return step % 2 == 0 ? 400'000 : 2'000'000; };
  const v1::StepCalibration unsteady = Predicted(Traced(erratic)).calibration();
  EXPECT_NEAR(unsteady.alpha_us(), 0.001, 1e-6);
  EXPECT_GT(unsteady.held_out_error(), 1);
  EXPECT_EQ(unsteady.verdict(), "do not extrapolate");

  // Nor does one rank's trace let the held-out steps leak into the fit of its network.
  int calls = 0;
  v1::SimulateRequest alone;
  *alone.mutable_kineto() = AsRequest(
      {RunJob({.steps = 2, .buckets = {kMiB}, .transfer_ns = [&](Bytes) { return 100'000 * ++calls; }}).traces[0]});
  EXPECT_NEAR(Predicted(alone).calibration().comm_error(), (100.0 + 100) / (100 + 200), 1e-9);

  v1::SimulateRequest wrong_network = Traced({});
  wrong_network.mutable_fabric()->set_spec("switch:2,bw=10Gbps");
  const v1::SimulateResult slow = Predicted(wrong_network);
  EXPECT_EQ(slow.calibration().verdict(), "do not extrapolate");
  EXPECT_DOUBLE_EQ(slow.calibration().alpha_us(), RunJob({}).step_ms / slow.step_ms() / 1000);

  // Alpha scales nothing.
  *wrong_network.add_calibrations()->mutable_record()->mutable_step() = slow.calibration();
  EXPECT_EQ(Predicted(wrong_network).step_ms(), slow.step_ms());
  wrong_network.set_virtual_world(4);
  wrong_network.clear_fabric();
  EXPECT_THAT(Predicted(wrong_network).warnings(), Contains(HasSubstr("against the calibration's verdict")));

  const v1::StepCalibration single = Predicted(Traced({.steps = 1})).calibration();
  EXPECT_FALSE(single.has_held_out_error());
  EXPECT_EQ(single.verdict(), "usable");
  EXPECT_THAT(single.reason(), HasSubstr("only one step"));
}

TEST(Expansion, ReplansCollectivesAndWidensItsRange) {
  const double measured = RunJob({}).step_ms;
  v1::SimulateRequest request = Traced({});
  double width = Predicted(request).prediction().high_ms() - Predicted(request).prediction().low_ms();
  for (const int world : {4, 8, 128}) {
    request.set_virtual_world(world);
    const v1::SimulateResult result = Predicted(request);
    const double share = 2.0 * (world - 1) / world;
    // The latency is small, and lies between that of two ranks and that of a ring.
    const auto step_ms = [&](double latency_ns) {
      return RunJob(
                 {.transfer_ns =
                      [&](Bytes bytes) { return std::llround(latency_ns + share * static_cast<double>(bytes) / 20); }})
          .step_ms;
    };
    EXPECT_GT(result.step_ms(), step_ms(20'000));
    EXPECT_LT(result.step_ms(), step_ms(20'000 * std::min(world - 1, 24)));
    const v1::Prediction& prediction = result.prediction();
    EXPECT_NEAR(prediction.expansion().efficiency(), measured / result.step_ms(), 1e-6);
    EXPECT_NEAR(prediction.expansion().speed_up(), measured / result.step_ms() * world / 2, 1e-6);
    EXPECT_LT(prediction.low_ms(), result.step_ms());
    EXPECT_GT(prediction.high_ms() - prediction.low_ms(), width);
    width = prediction.high_ms() - prediction.low_ms();
  }
  const v1::Prediction far = Predicted(request).prediction();
  EXPECT_THAT(far.caveats(0), HasSubstr("says nothing about the network between hosts"));
  EXPECT_THAT(far.next_benchmark(), HasSubstr("all_reduce_perf"));

  request.set_scaling("strong");
  EXPECT_NEAR(Predicted(request).prediction().expansion().ideal_step_ms(), 7 * 0.4 * 2 / 128, 1e-9);
  request.set_comm_scale(1.984);
  EXPECT_THAT(Predicted(request).warnings(), Contains(HasSubstr("`virtual_world` already plans")));
}

TEST(Expansion, EstimatesStragglersFromTheSpread) {
  EXPECT_NEAR(calibration::ExpectedMaximum(2), std::numbers::inv_sqrtpi, 1e-4);
  EXPECT_NEAR(calibration::ExpectedMaximum(100), 2.5076, 1e-3);

  // The same noisy job on 4 and on 64 ranks.
  FakeJob job{.ranks = 4, .steps = 60, .buckets = {4 * kKiB}};
  job.kernel_ns = [](int rank, int step) {
    std::mt19937 dice(rank * 1000 + step);
    return std::llround(std::normal_distribution<double>(400'000, 20'000)(dice));
  };
  v1::SimulateRequest request = Traced(job);
  request.set_virtual_world(64);
  const v1::Prediction prediction = Predicted(request).prediction();
  job.ranks = 64;
  job.steps = 30;
  const double real = Predicted(Traced(job)).calibration().real_step_ms() - prediction.measured_step_ms();
  EXPECT_NEAR(prediction.expansion().straggler_ms() / real, 1, 0.3);
}

TEST(Convert, KeepsComputeAndSteps) {
  FakeJob fake;
  fake.kernel_ns = [](int rank, int step) { return 400'333 + 1777 * rank + 91 * step; };
  const auto converted = [&](int64_t forced_ns) {
    v1::TraceConvertRequest request;
    *request.mutable_traces() = AsRequest(RunJob(fake).traces);
    request.set_force_avg_kernel_ns(forced_ns);
    MemoryJob job;
    EXPECT_THAT(trace::Convert(request, job.context()), IsOk());
    v1::SimulateRequest run;
    for (const auto& [name, content] : job.artifacts()) *run.mutable_traces()->add_files() = InlineFile(name, content);
    run.mutable_fabric()->set_spec("switch:2");
    run.set_conventions("physical");
    return Predicted(run);
  };
  const v1::SimulateResult chakra = converted(0);
  ASSERT_EQ(chakra.ranks_size(), 2);
  for (const int rank : {0, 1}) {
    Nanos total = 0;
    for (int step = 0; step < fake.steps; ++step) total += 7 * fake.kernel_ns(rank, step);
    EXPECT_EQ(chakra.ranks(rank).compute_ns(), total);
  }
  v1::SimulateRequest direct = Traced(fake);
  direct.mutable_fabric()->set_spec("switch:2");
  EXPECT_EQ(chakra.step_ms(), Predicted(direct).step_ms());
  EXPECT_EQ(converted(609'000).ranks(0).compute_ns(), 609'000 * 7 * 5);
}

// A ring of four on links of 3 us and 100 Gb/s, two links from rank to rank.
TEST(RoundTrip, RecoversAKnownNetworkFromALogAndFromTraces) {
  const auto simulated_ns = [](Bytes size) {
    v1::SimulateRequest request;
    request.mutable_collective()->set_kind("all_reduce");
    request.mutable_collective()->set_size_bytes(size);
    request.mutable_fabric()->set_spec("switch:4,bw=100Gbps,lat=3us");
    request.set_backend("analytical");
    request.set_topo("auto:1d");
    return Predicted(request).wall_ns();
  };
  v1::CalibrateNetworkRequest request;
  std::string log;
  for (Bytes size = 64; size <= kGiB; size *= 4) {
    const auto ns = static_cast<double>(simulated_ns(size));
    const double rate = static_cast<double>(size) / ns;
    absl::StrAppendFormat(&log, "%d %d float sum -1 %.2f %.2f %.2f 0\n", size, size / 4, ns / 1000, rate, rate * 1.5);
  }
  *request.add_logs() = InlineFile("log.txt", log);
  request.add_worlds(4);
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::CalibrateNetworkResult fitted, calibration::CalibrateNetwork(request, job.context()));
  EXPECT_NEAR(fitted.tables(0).step_latency_us() / (2 * 3), 1, 0.02);
  EXPECT_NEAR(fitted.tables(0).bus_gb_per_s() / 12.5, 1, 0.02);

  FakeJob fake{.ranks = 4, .buckets = {256, kMiB, 64 * kMiB}, .transfer_ns = simulated_ns, .clock_skew_ns = 3'000'000};
  fake.kernel_ns = [](int rank, int step) { return 400'000 + (rank + step) % 4 * 100'000; };
  const v1::CollectiveCurve curve = Predicted(Traced(fake)).calibration().curves(0);
  EXPECT_NEAR(curve.latency_us() / (6 * 2 * 3), 1, 0.02);
  EXPECT_NEAR(curve.bus_gb_per_s() / 12.5, 1, 0.02);

  // Wrong links, scaled by the calibration, then time another collective as the true ones do.
  v1::SimulateRequest other;
  other.mutable_collective()->set_kind("all_gather");
  other.mutable_collective()->set_size_bytes(8 * kMiB);
  other.set_backend("analytical");
  other.set_topo("auto:1d");
  other.mutable_fabric()->set_spec("switch:16,bw=100Gbps,lat=3us");
  const auto truth = static_cast<double>(Predicted(other).wall_ns());
  other.mutable_fabric()->set_spec("switch:16,bw=800Gbps,lat=500ns");
  *other.add_calibrations()->mutable_record() = fitted.calibration();
  EXPECT_NEAR(static_cast<double>(Predicted(other).wall_ns()) / truth, 1, 0.02);
}

TEST(RoundTrip, FitsNvLinkAndTheNetworkApart) {
  const auto run = [](const std::string& spec, const std::string& kind, Bytes size, uint32_t world) {
    v1::SimulateRequest request;
    request.mutable_collective()->set_kind(kind);
    request.mutable_collective()->set_size_bytes(size);
    request.mutable_collective()->set_world(world);
    request.mutable_fabric()->set_spec("rail:64,routing=adaptive," + spec);
    return request;
  };
  const std::string real = "nvlink-bw=1600Gbps,bw=100Gbps";
  v1::Calibration record;
  for (const uint32_t world : {8, 32}) {
    v1::CollectiveCurve& curve = *record.mutable_network()->add_curves();
    curve.set_collective("all_gather");
    curve.set_ranks(world);
    curve.set_hosts(world / 8);
    for (Bytes size = 64; size <= kGiB; size *= 4) {
      v1::CurvePoint& point = *curve.add_points();
      point.set_size_bytes(size);
      point.set_time_us(1000 * Predicted(run(real, "all_gather", size, world)).step_ms());
    }
  }
  for (const char* kind : {"all_reduce", "all_to_all"}) {
    v1::SimulateRequest guessed = run("nvlink-bw=3600Gbps,bw=50Gbps", kind, 256 * kMiB, 64);
    *guessed.add_calibrations()->mutable_record() = record;
    EXPECT_NEAR(Predicted(guessed).step_ms() / Predicted(run(real, kind, 256 * kMiB, 64)).step_ms(), 1, 0.03) << kind;
  }
  // A curve says nothing of the links that it did not use.
  for (const auto& [unused_curve, world] : {std::pair(0, 8), {1, 64}}) {
    v1::SimulateRequest other = run("nvlink-bw=1600Gbps,bw=50Gbps", "all_gather", 256 * kMiB, world);
    other.clear_fabric();
    other.mutable_cluster()->set_preset("dgx-a100");
    const v1::SimulateResult alone = Predicted(other);
    v1::Calibration& one = *other.add_calibrations()->mutable_record() = record;
    one.mutable_network()->mutable_curves()->DeleteSubrange(unused_curve, 1);
    const v1::SimulateResult with = Predicted(other);
    EXPECT_EQ(with.step_ms() == alone.step_ms(), world == 8);
    EXPECT_NEAR(with.prediction().high_ms() / with.step_ms(), alone.prediction().high_ms() / alone.step_ms(), 0.01);
  }
}

TEST(Validate, ScoresAPredictionAgainstALaterRun) {
  v1::SimulateRequest request = Traced({});
  request.set_virtual_world(4);
  v1::ValidateRequest validation;
  *validation.mutable_result() = Predicted(request);
  MemoryJob job;
  for (const Nanos kernel : {410'000, 1'200'000}) {
    const FakeRun later = RunJob({.ranks = 4,
                                  .kernel_ns = [&](int, int) { return kernel; },
                                  .transfer_ns = [](Bytes bytes) { return 40'000 + bytes * 3 / 40; }});
    *validation.mutable_traces() = AsRequest(later.traces);
    ASSERT_OK_AND_ASSIGN(const v1::ValidateResult result, calibration::Validate(validation, job.context()));
    EXPECT_NEAR(result.error(), validation.result().step_ms() / later.step_ms - 1, 1e-9);
    EXPECT_EQ(result.within_range(), kernel < 1'000'000);
  }
  *validation.mutable_traces() = request.kineto();
  EXPECT_THAT(calibration::Validate(validation, job.context()), IsBadInput("is for 4 ranks"));
}

}  // namespace
}  // namespace orrery
