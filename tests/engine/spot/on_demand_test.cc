// On-demand beside spot, delays and prices, and generated models.
#include "engine/simulate/simulate.h"
#include "tests/engine/spot/requests.h"

namespace orrery::spot {
namespace {

using testing::HasSubstr;

v1::SpotCompareResult Compared(const v1::SpotRequest& scenario) {
  v1::SpotCompareRequest request;
  *request.mutable_scenario() = scenario;
  MemoryJob job;
  const absl::StatusOr<v1::SpotCompareResult> result = Compare(request, job.context());
  EXPECT_THAT(result, IsOk());
  return result.value_or(v1::SpotCompareResult());
}

TEST(OnDemand, WinsAComparisonWhenSpotIsTooScarce) {
  const v1::SpotCompareResult result =
      Compared(Request(Ticks(3600, {2, 2}), "steps: 1000",
                       {"on_demand_instances=6", "spot_price_per_hour=2.9", "step_ms=[30s, 9s, 4s]"}));
  EXPECT_EQ(result.ranking(0).strategy(), "on-demand");
  EXPECT_DOUBLE_EQ(result.ranking(0).elapsed_s(), 30 + 1000 * 4);
  EXPECT_NEAR(result.ranking(0).cost(), 6 * 3 * 4030.0 / 3600, 1e-9);
}

TEST(Compare, DrawsTheVictimsOfCounts) {
  std::vector<int> counts;
  for (int i = 0; i < 50; ++i) counts.insert(counts.end(), {6, 4});
  const auto fatal = [&](const std::string& more) {
    const v1::SpotCompareResult result = Compared(Request(Ticks(600, counts), "runs: 20 " + more));
    return std::ranges::find(result.ranking(), "bamboo", &v1::SpotResult::strategy)->fatal_failures();
  };
  // Of the 15 pairs among six instances, 3 share a pipeline.
  EXPECT_NEAR(fatal("") / fatal("newest_victims: true"), 3.0 / 15, 0.05);
}

// The job trains from 30 s on at 8 s a step, and saves after every fifth.
TEST(OnDemand, TakesOverAfterAWaitOrAfterPreemptions) {
  const std::string job = "strategy: 'checkpoint' steps: 20 checkpoint_interval_ns: 40s ";
  const std::string market = Events("0+ab 80-a 100000+c");
  const v1::SpotResult waited = Outcome(Request(market, job + "on_demand_after_wait_ns: 100s"));
  EXPECT_DOUBLE_EQ(waited.elapsed_s(), 80 + 100 + 30 + 6 + 15 * 8);
  EXPECT_NEAR(waited.cost(), (2 * 80 + 100 + 2 * 3 * 156) / 3600.0, 1e-12);
  EXPECT_DOUBLE_EQ(Outcome(Request(market, job + "on_demand_after_preemptions: 1")).elapsed_s(), 80 + 156);
  EXPECT_GT(Outcome(Request(market, job + "on_demand_after_preemptions: 9 duration_ns: 1h")).time().idle_s(), 3000);
  EXPECT_EQ(Outcome(Request(Events("0+ab 80-a 90-b 100000+c"), job + "on_demand_after_preemptions: 1")).preemptions(),
            1);
}

TEST(DetectionDelay, HoldsUpOnlyALossThatMattersAndHadNoWarning) {
  const auto finish = [](const std::string& events, const std::string& more) {
    return Outcome(Request(Events(events + " 9000+z"),
                           "strategy: 'checkpoint' steps: 20 duration_ns: 1h checkpoint_interval_ns: 40s " + more))
        .elapsed_s();
  };
  EXPECT_DOUBLE_EQ(finish("0+abc 80-a", "detection_delay_ns: 50s"), finish("0+abc 80-a", "") + 50);
  EXPECT_DOUBLE_EQ(finish("0+abc 80-c", "detection_delay_ns: 50s"), finish("0+abc 80-c", ""));
  EXPECT_DOUBLE_EQ(finish("0+abc 80-a", "detection_delay_ns: 50s warning_period_ns: 20s"),
                   finish("0+abc 80-a", "warning_period_ns: 20s"));
}

TEST(Deadline, DoesNotThrash) {
  std::vector<int> blinking;
  for (int i = 0; i < 500; ++i) blinking.insert(blinking.end(), {6, 0});
  for (const std::string& market : {Ticks(40, blinking), Ticks(3600, {2, 2})}) {
    const v1::SpotResult result =
        Outcome(Request(market, "strategy: 'deadline' steps: 20000 deadline_ns: 48h", {"on_demand_instances=6"}));
    EXPECT_EQ(result.deadline_probability(), 1);
    EXPECT_LT(result.cost(), 1.02 * result.on_demand().cost());
    EXPECT_LT(result.time().global_prepare_s(), 30 * 36);
  }
}

TEST(PriceHistory, BillsEachMomentAtItsPrice) {
  const auto entry = [](const char* zone, const char* time, const char* price) {
    return absl::StrCat(R"({"AvailabilityZone": ")", zone,
                        R"(", "InstanceType": "p4d.24xlarge", "ProductDescription": "Linux/UNIX", "SpotPrice": ")",
                        price, R"(", "Timestamp": "2026-03-01)", time, R"("})");
  };
  const std::string history =
      absl::StrCat(R"({"SpotPriceHistory": [)", entry("a", "T13:00:00+01:00", "5.0"), ",",
                   entry("b", "T11:00:00.000Z", "9"), ",", entry("a", " 10:00:00+00:00", "2.000"), "]}");
  v1::SpotRequest request = Request(Events("0+ab"), "duration_ns: 5h");
  *request.mutable_price_history() = InlineFile("prices.json", history);
  EXPECT_THAT(Try(request), IsBadInput("AvailabilityZone a, b; choose one with `zone`"));
  request.set_zone("a");
  // Two hours at 2, two at 5, and then from the start.
  EXPECT_NEAR(Outcome(request).cost(), 2 * (2 * 2 + 2 * 5 + 2), 1e-9);
  EXPECT_THAT(Try(Request(history, "")), IsBadInput("`price_history`"));
}

TEST(GeneratedModel, TakesThePlaceOfAProfile) {
  v1::SpotRequest request =
      Request(Ticks(3600, {3, 3}), R"(profile { model: 'llama3-8b' } step_simulation { spot_price: 1
    simulation { cluster { preset: 'dgx-h100' } model { layout { tp: 4 zero: 1 global_batch: 64 } run { tokens: 1e9 price: 3 } } } })");
  const v1::SpotResult result = Outcome(request);
  EXPECT_EQ(result.strategy(), "checkpoint");
  EXPECT_EQ(result.steps(), std::ceil(1e9 / 64 / 8192));
  EXPECT_DOUBLE_EQ(result.cost_per_hour(), 3 * 8);

  // Six replicas share 64 sequences, so the fullest has 11.
  v1::SimulateRequest step = request.step_simulation().simulation();
  step.mutable_model()->set_preset("llama3-8b");
  step.mutable_model()->mutable_layout()->set_dp(6);
  step.mutable_model()->mutable_layout()->set_global_batch(66);
  MemoryJob job;
  EXPECT_EQ(result.simulated_steps(2).step_ms(), simulate::Simulate(step, job.context())->step_ms());
  // 14 bytes a parameter, at 2 GB/s for each host.
  request.set_checkpoint_interval_ns(1);
  const v1::SpotResult saving = Outcome(request);
  EXPECT_NEAR(saving.time().checkpoint_s() / (saving.steps() - 1), 14 * 8.03 / 6, 0.02);

  request.clear_checkpoint_interval_ns();
  EXPECT_EQ(Compared(request).ranking_size(), 2);
  request.set_strategy("elastic");
  EXPECT_THAT(Try(request), IsBadInput("needs `zero` 0"));
  request.clear_strategy();
  request.mutable_profile()->set_model("llama3-405b");
  EXPECT_THAT(Try(request).status().message(), HasSubstr("does not fit"));
}

}  // namespace
}  // namespace orrery::spot
