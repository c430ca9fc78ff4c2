// The other strategies by hand and against closed forms, and what must hold for all of them.
#include <cmath>

#include "engine/spot/trial/limits.h"
#include "tests/engine/spot/requests.h"

namespace orrery::spot {
namespace {

using testing::Contains;
using testing::HasSubstr;

v1::SpotResult For200s(std::string_view events, std::string_view fields,
                       const std::vector<std::string>& settings = {}) {
  return Outcome(Request(Events(events), absl::StrCat("duration_ns: 200s ", fields), settings));
}

TEST(Checkpoint, ALossDiscardsTheWorkSinceTheLastSave) {
  // Five steps are saved at 74 s. The restart lasts from 100 s to 126 s; then five steps, a save, and three more.
  const v1::SpotResult result = For200s("0+abc 100-a", "strategy: 'checkpoint' checkpoint_interval_ns: 40s");
  EXPECT_EQ(result.steps(), 13);
  EXPECT_EQ(result.fatal_failures(), 1);
  EXPECT_EQ(result.time().redone_s(), 26);
  EXPECT_EQ(result.time().reconfiguring_s(), 20 + 4 + 26 + 4);
}

TEST(Checkpoint, AWarningSavesTheWorkOnlyIfItLeavesTime) {
  const std::string fields = "strategy: 'checkpoint' checkpoint_interval_ns: 40s warning_period_ns: ";
  const v1::SpotResult in_time = For200s("0+abc 100-a", fields + "15s");
  EXPECT_EQ(in_time.steps(), 7 + 5 + 4);
  EXPECT_EQ(in_time.time().redone_s(), 0);
  EXPECT_EQ(For200s("0+abc 100-a", fields + "5s").steps(), 13);
}

TEST(Checkpoint, SavesBeforeItGrows) {
  // Step 3 ends at 54 s; a save and a restart later, two pipelines train from 84 s.
  const v1::SpotResult result = For200s("0+ab 40+cd", "strategy: 'checkpoint' checkpoint_interval_ns: 1h");
  EXPECT_EQ(result.steps(), 3 + 116 / 5);
  EXPECT_EQ(result.time().redone_s(), 0);
}

TEST(Checkpoint, TakesTheFastestShapeThatFits) {
  const std::string fields = "strategy: 'checkpoint' checkpoint_interval_ns: 1h";
  EXPECT_EQ(For200s("0+abc", fields, {"step_ms=30000 / instances", "stage_choices=[2, 3]"}).steps(), 170 / 10);
  EXPECT_EQ(For200s("0+abcdef", fields, {"step_ms=[8s, 5s, 9s]"}).steps(), 170 / 5);
}

TEST(Checkpoint, AgreesWithDalysClosedForm) {
  struct Setting {
    int instances;
    double between_failures_s;
    double save_s;
    double restart_s;
  };
  for (const Setting& setting :
       {Setting{1, 3600, 30, 60}, {8, 3600, 300, 600}, {4, 900, 10, 0}, {2, 86400, 120, 300}}) {
    const auto [instances, mean, save, restart] = setting;
    SCOPED_TRACE(absl::StrCat("mean ", mean, ", save ", save));
    const double work = 100 * mean;
    v1::SpotRequest request = Request("", "strategy: 'checkpoint' runs: 300",
                                      {absl::StrCat("capacity=", instances), absl::StrCat("stages=", instances),
                                       "startup_ms=0", "step_ms=1s", absl::StrCat("checkpoint_save_ms=", save, "s"),
                                       absl::StrCat("global_prepare_ms=", restart, "s"), "checkpoint_load_ms=0"});
    request.set_steps(std::llround(work));
    request.set_mean_lifetime_ns(std::llround(mean * instances) * kSecond);
    const auto closed_form = [&](double interval) {
      return setting.between_failures_s * std::exp(setting.restart_s / setting.between_failures_s) *
             std::expm1((interval + setting.save_s) / setting.between_failures_s) * work / interval;
    };
    double best = closed_form(1);
    for (int interval = 2; interval < mean; ++interval) best = std::min(best, closed_form(interval));

    const v1::SpotResult chosen = Outcome(request);
    EXPECT_NEAR(chosen.mean_time_between_failures_s() / mean, 1, 0.06);
    EXPECT_NEAR(chosen.elapsed_s() / best, 1, 0.01);
    request.set_checkpoint_interval_ns(std::llround(mean / 2) * kSecond);
    EXPECT_NEAR(Outcome(request).elapsed_s() / closed_form(mean / 2), 1, 0.01);
  }
}

constexpr const char* kElastic = "strategy: 'elastic' checkpoint_interval_ns: 1h";

TEST(Elastic, UsesEveryInstanceAndLosesOnlyTheStepInFlight) {
  // Five instances step in 40/9 s, halfway in throughput between two and three pipelines. Four train from 103 s.
  const v1::SpotResult result = For200s("0+abcde 101-a", kElastic);
  EXPECT_EQ(result.steps(), 15 + 97 / 5);
  EXPECT_NEAR(result.time().redone_s(), 71 - 15 * 40.0 / 9, 1e-6);
  EXPECT_EQ(result.fatal_failures(), 0);
}

TEST(Elastic, SavesAndWaitsWhenTooFewPipelinesRemain) {
  const v1::SpotResult result = For200s("0+abcd 102-a 150+e", kElastic);
  EXPECT_EQ(result.steps(), 14 + (200 - 186) / 5);
  EXPECT_EQ(result.time().idle_s(), 10 + 160 - 106);
  EXPECT_EQ(For200s("0+abcd 102-a", kElastic, {"tolerated_failures=0"}).time().idle_s(), 10);
}

TEST(Elastic, NeedsACheckpointOnlyWhenEveryCopyOfALayerIsGone) {
  EXPECT_EQ(For200s("0+abcd 102-ad", kElastic).steps(), 14);
  const v1::SpotResult same_stage = For200s("0+abcd 102-ac", kElastic);
  EXPECT_EQ(same_stage.steps(), 0);
  EXPECT_EQ(same_stage.fatal_failures(), 1);
}

TEST(Deadline, StaysOnSpotWhileThereIsAny) {
  const v1::SpotResult result =
      Outcome(Request(Events("0+ab"), "strategy: 'deadline' steps: 100 deadline_ns: 1h checkpoint_interval_ns: 1h"));
  EXPECT_EQ(result.elapsed_s(), 830);
  EXPECT_DOUBLE_EQ(result.cost(), 2 * 830.0 / 3600);
  EXPECT_DOUBLE_EQ(result.on_demand().cost(), 3 * result.cost());
}

TEST(Deadline, SaysWhenOnDemandAloneIsTooSlow) {
  const v1::SpotResult result = Outcome(Request(Events("0+ab"), "strategy: 'deadline' steps: 100 deadline_ns: 829s"));
  EXPECT_EQ(result.deadline_probability(), 0);
  EXPECT_EQ(result.elapsed_s(), 830);
  EXPECT_THAT(result.warnings(), Contains(HasSubstr("even on-demand alone misses the deadline")));
}

std::vector<std::string> RandomSettings(Random& random) {
  std::vector<std::string> settings = {absl::StrCat("stages=", 1 + random.Below(3)),
                                       absl::StrCat("step_ms=", 1 + random.Below(20'000), " * (1 + 2 / pipelines)")};
  for (const char* key : {"startup_ms", "global_prepare_ms", "local_prepare_ms", "replan_ms", "checkpoint_save_ms",
                          "checkpoint_load_ms"}) {
    settings.push_back(absl::StrCat(key, "=", random.Chance(0.2) ? 0 : random.Below(60'000)));
  }
  return settings;
}

TEST(Deadline, NeverMissesADeadlineThatOnDemandAloneWouldMeet) {
  int mixed = 0;
  for (int seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::vector<std::string> settings = RandomSettings(random);
    settings.emplace_back("on_demand_instances=3");
    v1::SpotRequest request = Request(Ticks(1 + random.Below(200), RandomCounts(random, 300, 5)),
                                      "strategy: 'deadline' deadline_ns: 100h", settings);
    request.set_steps(1 + random.Below(500));
    if (random.Chance(0.3)) request.set_warning_period_ns(random.Below(120) * kSecond);
    if (random.Chance(0.3)) request.set_checkpoint_interval_ns(random.Below(5000) * kSecond);
    const double alone_s = Outcome(request).on_demand().elapsed_s();
    const double slack = seed % 10 == 0 ? 0 : std::pow(random.Uniform(), 3);
    request.set_deadline_ns(std::llround(alone_s * (1 + slack) * kSecond));
    request.set_runs(10);
    const v1::SpotResult result = Outcome(request);
    ASSERT_EQ(result.deadline_probability(), 1);
    mixed += result.time().on_spot_s() > 0 && result.time().on_demand_s() > 0;
  }
  EXPECT_GT(mixed, 200);
}

// The paper's rules, second by second, with no lost work. Returns the seconds of progress made on spot.
double PlainUniformProgress(const std::vector<int>& counts, int gap_s, double work, double deadline, double delay) {
  enum { kIdle, kSpot, kOnDemand } tier = kIdle;
  bool to_the_end = false;
  double done = 0;
  double on_spot = 0;
  for (int now = 0, starts_at = 0; done < work; ++now) {
    const bool spot = counts[now / gap_s] > 0;
    const auto before = tier;
    if (tier == kSpot && !spot) tier = kIdle;
    if (tier == kOnDemand && !to_the_end && done >= (now + 2 * delay) * work / deadline) tier = kIdle;
    if (tier == kIdle) {
      to_the_end = deadline - now < work - done + 2 * delay;
      tier = spot && !to_the_end ? kSpot : to_the_end || done < now * work / deadline ? kOnDemand : kIdle;
    }
    if (tier != before) starts_at = now + static_cast<int>(delay);
    if (tier == kIdle || now < starts_at) continue;
    ++done;
    on_spot += tier == kSpot;
  }
  return on_spot;
}

TEST(Deadline, WithFreeCheckpointsItIsUniformProgress) {
  double plain = 0;
  double engine = 0;
  for (int seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const std::vector<int> counts = RandomCounts(random, 200, 1);
    plain += PlainUniformProgress(counts, 300, 40'000, 50'000, 100);
    const v1::SpotResult result =
        Outcome(Request(Ticks(300, counts), "strategy: 'deadline' steps: 40000 deadline_ns: 50000s",
                        {"stages=1", "step_ms=1s", "startup_ms=100s", "global_prepare_ms=0", "checkpoint_save_ms=0",
                         "checkpoint_load_ms=0"}));
    engine += result.time().on_spot_s();
  }
  // The engine's figure includes each start on spot.
  EXPECT_GT(engine, plain);
  EXPECT_NEAR(engine / plain, 1, 0.06);
}

v1::SpotRequest RandomRequest(Random& random, const char* strategy, const std::string& trace) {
  v1::SpotRequest request =
      Request(trace, "steps: 2000 duration_ns: 5h deadline_ns: 5h checkpoints: true", RandomSettings(random));
  request.set_strategy(strategy);
  if (random.Chance(0.5)) request.set_warning_period_ns(random.Below(120) * kSecond);
  if (random.Chance(0.5)) request.set_checkpoint_interval_ns(random.Below(600) * kSecond);
  return request;
}

TEST(EveryStrategy, AccountsForAllOfItsTime) {
  for (const char* strategy : kAllStrategies) {
    for (int seed = 0; seed < 100; ++seed) {
      SCOPED_TRACE(absl::StrCat(strategy, " ", seed));
      Random random(seed);
      v1::SpotRequest request = RandomRequest(random, strategy, Ticks(60, RandomCounts(random, 200, 9)));
      request.mutable_profile()->add_settings("step_ms=7s");
      request.mutable_profile()->add_settings("slowdown=1");
      const v1::SpotResult result = Outcome(request);
      const v1::SpotTimes& time = result.time();
      ASSERT_NEAR(time.useful_s() + time.redone_s() + time.reconfiguring_s() + time.idle_s(), result.elapsed_s(), 1e-6);
      // What counts as useful is the steps that were kept, and the one in flight.
      ASSERT_NEAR(time.useful_s(), 7 * result.steps() + 3.5, 3.5 + 1e-6);
    }
  }
}

TEST(EveryStrategy, GivesTheSameBytesOnAnyNumberOfThreads) {
  for (const char* strategy : kAllStrategies) {
    Random random(1);
    for (const std::string& trace : {std::string(), Ticks(60, RandomCounts(random, 200, 9))}) {
      v1::SpotRequest request = RandomRequest(random, strategy, trace);
      request.clear_checkpoint_interval_ns();
      request.set_runs(700);
      const std::string alone = Outcome(request, 1).SerializeAsString();
      EXPECT_EQ(Outcome(request, 3).SerializeAsString(), alone) << strategy;
      EXPECT_EQ(Outcome(request, 16).SerializeAsString(), alone) << strategy;
      const double preemptions = Outcome(request).preemptions();
      request.set_seed(1);
      EXPECT_NE(Outcome(request).preemptions(), preemptions) << strategy;
    }
  }
}

// A new price at every tick stops the job from counting steps and checkpoints in bulk.
TEST(EveryStrategy, CountsInBulkWhatItWouldCountOneByOne) {
  for (const char* strategy : kAllStrategies) {
    for (int seed = 0; seed < 15; ++seed) {
      SCOPED_TRACE(absl::StrCat(strategy, " ", seed));
      Random random(seed);
      const std::vector<int> coarse = RandomCounts(random, 30, 9);
      std::vector<int> fine;
      std::vector<double> prices;
      for (int tick = 0; tick < 30 * 300; ++tick) {
        fine.push_back(coarse[tick / 300]);
        prices.push_back(1 + tick % 2);
      }
      v1::SpotRequest request = RandomRequest(random, strategy, Ticks(600, coarse));
      request.set_checkpoint_interval_ns(random.Below(100) * kSecond);
      const v1::SpotResult in_bulk = Outcome(request);
      request.mutable_trace()->set_content(Ticks(2, fine, prices));
      const v1::SpotResult one_by_one = Outcome(request);
      ASSERT_EQ(in_bulk.steps(), one_by_one.steps());
      ASSERT_EQ(in_bulk.time().DebugString(), one_by_one.time().DebugString());
    }
  }
}

}  // namespace
}  // namespace orrery::spot
