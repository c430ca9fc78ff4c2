// The spread over seeds, and what what-ifs, sweeps and reports make of it.
#include <algorithm>
#include <cmath>

#include "engine/planning/planning.h"
#include "orrery/v1/jobs.pb.h"
#include "tests/engine/training/requests.h"

namespace orrery::planning {
namespace {

// Chunks by dimension that collide under ECMP.
v1::SimulateRequest Chaotic(const std::string& options = "", uint32_t seeds = 0) {
  v1::SimulateRequest request;
  request.mutable_collective()->set_kind("all_reduce");
  request.mutable_collective()->set_size_bytes(64 << 20);
  request.mutable_fabric()->set_spec("fattree:72" + options);
  request.mutable_overrides()->set_collective_optimization("localBWAware");
  request.set_seeds(seeds);
  return request;
}

TEST(Seeds, TheFirstIsTheRunWithoutThemAndTheOthersCoverANudge) {
  const v1::SimulateResult one = Simulated(Chaotic());
  EXPECT_THAT(one.spread().step_ms(), testing::ElementsAre(one.step_ms()));
  const v1::SimulateResult many = Simulated(Chaotic("", 16));
  EXPECT_EQ(many.wall_ns(), one.wall_ns());
  const v1::Spread& spread = many.spread();
  ASSERT_EQ(spread.step_ms_size(), 16);
  EXPECT_EQ(spread.step_ms(0), one.step_ms());
  double sum = 0;
  double squares = 0;
  for (const double step : spread.step_ms()) {
    sum += step;
    squares += step * step;
  }
  EXPECT_NEAR(spread.mean_ms(), sum / 16, 1e-9);
  EXPECT_NEAR(spread.stddev_ms(), std::sqrt((squares - sum * sum / 16) / 15), 1e-9);

  const double nudged = Simulated(Chaotic(",lat=1002ns")).step_ms();
  EXPECT_GT(std::fabs(nudged / one.step_ms() - 1), 0.02);
  EXPECT_THAT(nudged, testing::AllOf(testing::Gt(spread.min_ms()), testing::Lt(spread.max_ms())));

  MemoryJob job;
  JobContext context = job.context();
  context.threads = 3;
  EXPECT_EQ(simulate::Simulate(Chaotic("", 16), context)->SerializeAsString(), many.SerializeAsString());
  EXPECT_THAT(TryToSimulate(Chaotic("", 1001)), IsBadInput("`seeds` is 1001"));
}

TEST(Seeds, HardlyMoveARunThatDrawsNothing) {
  v1::SimulateRequest request = ModelRequest(kSmallGpt, "tp: 8 dp: 4");
  EXPECT_FALSE(Simulated(request).has_spread());
  request.set_seeds(4);
  const v1::SimulateResult result = Simulated(request);
  EXPECT_LT(result.spread().max_ms() - result.spread().min_ms(), 0.001 * result.step_ms());
}

TEST(Seeds, AWhatIfCallsNoiseNoDifference) {
  v1::SimulateRequest request = Chaotic();
  request.set_what_if(true);
  const v1::SimulateResult result = Simulated(request);
  EXPECT_EQ(result.spread().step_ms_size(), 5);
  const auto upgrade = [&](const std::string& change) {
    return *std::ranges::find(result.upgrades(), change, &v1::Upgrade::change);
  };
  EXPECT_TRUE(upgrade("half the latency").within_spread());
  EXPECT_EQ(upgrade("half the latency").saving(), 0);
  EXPECT_FALSE(upgrade("twice the bandwidth everywhere").within_spread());
  EXPECT_NEAR(upgrade("twice the bandwidth everywhere").saving(), 0.48, 0.06);
}

TEST(Seeds, AReportSaysWhichRunsCannotBeToldApart) {
  const auto page = [](const std::vector<v1::SimulateRequest>& runs) {
    v1::ReportRequest request;
    for (const v1::SimulateRequest& run : runs) {
      v1::JobResult result;
      *result.mutable_simulate() = Simulated(run);
      v1::ReportedJob& reported = *request.add_jobs();
      reported.set_id(absl::StrCat(request.jobs_size()));
      *reported.mutable_result() = InlineFile("result", result.SerializeAsString());
    }
    MemoryJob job;
    EXPECT_THAT(Report(request, job.context()), IsOk());
    return job.artifacts().at("report.html");
  };
  EXPECT_THAT(page({Chaotic("", 5), Chaotic(",bw=200Gbps", 5), Chaotic(",lat=1002ns", 5)}),
              testing::HasSubstr("between Job 1 and: Job 3."));
  EXPECT_THAT(page({Chaotic("", 5), Chaotic(",bw=200Gbps", 5)}), testing::Not(testing::HasSubstr("No difference")));
  EXPECT_THAT(page({Chaotic(), Chaotic(",lat=1002ns")}), testing::HasSubstr("may be noise"));
}

TEST(Seeds, ASweepGivesTheSpreadOfEachPoint) {
  v1::SweepRequest request;
  *request.add_points()->mutable_simulate() = Chaotic("", 3);
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::SweepResult result, Sweep(request, job.context()));
  const auto& figures = result.rows(0).figures();
  const auto mean = std::ranges::find(figures, "mean_step_ms", &v1::Figure::name);
  ASSERT_NE(mean, figures.end());
  EXPECT_EQ(mean->value(), Simulated(Chaotic("", 3)).spread().mean_ms());
}

}  // namespace
}  // namespace orrery::planning
