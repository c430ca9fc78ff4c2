// Traces, profiles and measurements as people write them.
#include <cmath>

#include "engine/spot/timing_model.h"
#include "tests/engine/spot/requests.h"

namespace orrery::spot {
namespace {

using testing::Contains;
using testing::HasSubstr;

absl::StatusOr<v1::SpotResult> TryTrace(const std::string& trace) {
  v1::SpotRequest request = Request("", "duration_ns: 400s");
  *request.mutable_trace() = InlineFile("t.csv", trace);
  return Try(request);
}

TEST(Trace, EveryFormatAndSpellingGivesTheSameRun) {
  const v1::SpotResult clean = TryTrace(Events("0+abcd 100-dc 200+e")).value();
  ASSERT_EQ(clean.preemptions(), 2);
  const std::string spreadsheet =
      "\xef\xbb\xbfMy trace\r\n\r\nTime;Event;Node\r\n0;ADD;a\r\n0;Add;b\r\n0;add;c\r\n0;add;d\r\n"
      "100000;Remove;d\r\n100000;remove;c\r\n200000;add;d\r\n";
  for (const std::string& trace : std::vector<std::string>{
           spreadsheet, Events("200+e 0+abcd 100-dc"), Ticks(100, {4, 2, 3}),
           "2021-12-31, 23:59:00, 4\n2022-01-01, 00:00:40, 2\n2022-01-01, 00:02:20, 3\n",
           "when,count\n2024-05-01T10:00:00Z,4\n2024-05-01T12:01:40+02:00,2\n2024-05-01T10:03:20Z,3\n"}) {
    ASSERT_OK_AND_ASSIGN(const v1::SpotResult result, TryTrace(trace));
    EXPECT_EQ(result.steps(), clean.steps()) << trace;
    EXPECT_EQ(result.cost(), clean.cost()) << trace;
  }
}

TEST(Trace, TimesOutOfOrderFollowAStatedRule) {
  EXPECT_THAT(TryTrace(Events("9+a 0+b"))->warnings(),
              Contains(HasSubstr("t.csv:2: the time goes back; the rows were sorted")));
  ASSERT_OK_AND_ASSIGN(const v1::SpotResult log,
                       TryTrace("2022-01-01, 00:00:00, 2\n2022-01-01, 00:01:40, 4\n2022-01-01, 00:00:50, 3\n"));
  EXPECT_DOUBLE_EQ(log.average_instances(), (2 * 100 + 3 * 300) / 400.0);
  EXPECT_THAT(log.warnings(), Contains(HasSubstr("t.csv:3: the time goes back")));
}

TEST(Trace, PricesChangeTheBillTickByTick) {
  EXPECT_DOUBLE_EQ(TryTrace(Ticks(100, {2, 2, 4}, {0.5, 2, 1}))->cost(),
                   (2 * 0.5 + 2 * 2 + 4 * 1 + 4 * 1) * 100 / 3600);
}

TEST(Trace, FaultsNameTheirPlace) {
  EXPECT_THAT(TryTrace(Events("0+a 5-b")), IsBadInput("t.csv:2: removes 'b', which is not live at 5000 ms"));
  EXPECT_THAT(TryTrace(Events("0+ab 5+a")), IsBadInput("t.csv:3: adds 'a', which line 1 added"));
  EXPECT_THAT(TryTrace(""), IsBadInput("t.csv: the trace is empty"));
  EXPECT_THAT(TryTrace("time,event,name\n"), IsBadInput("t.csv: the trace is empty"));
  EXPECT_THAT(TryTrace(Ticks(1, {})), IsBadInput("t.csv: the trace is empty"));
  EXPECT_THAT(TryTrace("0,add,a\n5,delete,a\n"), IsBadInput("t.csv:2: expected 'milliseconds,add|remove,name'"));
  EXPECT_THAT(TryTrace("1700000000000,add,a\n"), IsBadInput("times count from the start"));
  EXPECT_THAT(TryTrace(Ticks(1, {1, -1})), IsBadInput("t.csv:1: data[1]: "));
  EXPECT_THAT(TryTrace("\n{\"data\": [1,\n2,]}"), IsBadInput("t.csv:3: not valid JSON"));
  EXPECT_THAT(TryTrace("// note\n" + Ticks(1, {1})), IsBadInput("t.csv: is in no known format"));
  EXPECT_THAT(TryTrace(Ticks(1, {1, 1}, {1})), IsBadInput("2 ticks, but \"prices\" has 1"));
  EXPECT_THAT(TryTrace(R"({"data": [1]})"), IsBadInput("metadata.gap_seconds"));
  EXPECT_THAT(TryTrace(Ticks(1, {1'000'000})), IsOverLimit("at most 65536 instances"));
}

absl::StatusOr<v1::SpotResult> TrySetting(const std::string& setting) {
  return Try(Request(Events("0+abcdef"), "duration_ns: 230s", {setting}));
}

TEST(Profile, ATimingModelIsAConstantAFormulaOrATable) {
  // Each gives 2 s for three pipelines of two stages.
  for (const char* model : {"2000", "2s", "12000 / (pipelines * stages)", "if(instances > 4 and stages == 2, 2000, 1)",
                            "pipelines < 3 ? 1 : 2000", "max(500 * 2 ** 2, log2(pipelines))", "[9000, 2000]",
                            "{1: 3s, 5: 1s}", "{first: 12000, speedup: pipelines}"}) {
    ASSERT_OK_AND_ASSIGN(const v1::SpotResult result, TrySetting(absl::StrCat("step_ms=", model)));
    EXPECT_EQ(result.steps(), 100) << model;
  }
}

TEST(Profile, AFigureOutOfRangeNamesTheKeyAndTheSize) {
  EXPECT_THAT(TrySetting("step_ms=5000 - 2000 * pipelines"),
              IsBadInput("step_ms gives -1000 for pipelines = 3 and stages = 2"));
  EXPECT_THAT(TrySetting("global_prepare_ms=9 / pipelines"),
              IsBadInput("a job that starts from nothing has 0 pipelines"));
  EXPECT_THAT(TrySetting("local_prepare_ms=sqrt(-1)"), IsBadInput("local_prepare_ms gives"));
  EXPECT_THAT(TrySetting("slowdown=0.5"), IsBadInput("it must be from 1 to 10"));
  EXPECT_THAT(TrySetting("stages=0"), IsBadInput("stages is 0"));
  EXPECT_THAT(TrySetting("step_ms=nodes * 2"), IsBadInput("the variables are pipelines, stages and instances"));
  EXPECT_THAT(TrySetting("step_ms=1,5"), IsBadInput("stray comma"));
  EXPECT_THAT(TrySetting("step_ms=if(pipelines = 1, 2, 3)"), IsBadInput("compare with '=='"));
}

TEST(Profile, FaultsInAFileNameTheLine) {
  const auto with = [](const std::string& yaml) {
    v1::SpotRequest request;
    *request.mutable_profile()->mutable_file() = InlineFile("p.yaml", yaml);
    return Try(request);
  };
  EXPECT_THAT(with("stages: 2\nsteps_ms: 5\n"), IsBadInput("p.yaml:2: unknown key 'steps_ms'"));
  EXPECT_THAT(with("stages: 2\nStages: 3\n"), IsBadInput("p.yaml:2: stages is given twice"));
  EXPECT_THAT(with("stages: 2.5\n"), IsBadInput("p.yaml:1: stages: expected a whole number"));
  EXPECT_THAT(with("capacity: 4\nstages: 2\nbatch_size: 8\n"),
              IsBadInput("p.yaml: the profile lacks spot_price_per_hour"));
  EXPECT_THAT(with("stages: 2\n---\nstages: 3\n"), IsBadInput("p.yaml:3: a second YAML document"));
  EXPECT_THAT(with("step_ms: stages > 2 ? 1 : 2\n"), IsBadInput("a formula with ': ' in it needs quotes"));
  EXPECT_THAT(with(""), IsBadInput("p.yaml: a profile is one map of keys"));
}

TEST(Profile, ANewStepTimeAlsoHoldsOnDemand) {
  const v1::SpotResult result = Outcome(Request("", "profile { model: 'BERT' }", {"step_ms=2s"}));
  EXPECT_DOUBLE_EQ(result.on_demand().samples_per_second(), 264 / 2.0);
}

TEST(Profile, StepTimesComeFromTheClusterSimulator) {
  // A ring all-reduce over N ranks takes about 2 (N - 1) / N times as long as sending its size once.
  const v1::SpotResult result = Outcome(Request(Events("0+abcdef"), R"(duration_ns: 230s step_simulation {
      ranks_per_instance: 2
      simulation { collective { kind: 'all_reduce' size_bytes: 1000000000 }
                   fabric { spec: 'switch:{world},bw=8Gbps,lat=1us' } backend: 'analytical' } })"));
  ASSERT_EQ(result.simulated_steps_size(), 3);
  for (const v1::SpotSimulatedStep& step : result.simulated_steps()) {
    EXPECT_EQ(step.world(), 4 * step.pipelines());
    EXPECT_NEAR(step.step_ms(), 2000.0 * (step.world() - 1) / step.world(), 20);
  }
  EXPECT_EQ(result.steps(), std::floor(200'000 / result.simulated_steps(2).step_ms()));
}

absl::StatusOr<v1::SpotFitResult> TryFit(const std::string& csv) {
  v1::SpotFitRequest request;
  *request.mutable_measurements() = InlineFile("m.csv", csv);
  *request.mutable_base()->mutable_file() = InlineFile("small.yaml", kSmallProfile);
  request.mutable_target()->set_name("mine");
  MemoryJob job;
  return Fit(request, job.context());
}

double At(const v1::TimingModel& model, int pipelines, int stages = 2) {
  return Evaluate(model, stages, pipelines, pipelines).value()[0];
}

TEST(Fit, RecoversKnownModelsFromNoisyMeasurements) {
  Random random(3);
  const auto noisy = [&](double value) { return absl::StrCat(",", value * (0.99 + 0.02 * random.Uniform())); };
  std::string csv = "Instances,Step (s),global_prepare_ms,local_prepare_ms,slowdown\n";
  for (int repeat = 0; repeat < 3; ++repeat) {
    for (const int pipelines : {1, 2, 3, 4, 6, 8}) {
      absl::StrAppend(&csv, 2 * pipelines, noisy(1.5 + 6.0 / pipelines));
      absl::StrAppend(&csv, noisy(70'000 + 6000 * pipelines));
      absl::StrAppend(&csv, noisy(9000));
      absl::StrAppend(&csv, noisy(1 + 1.2 / pipelines), "\n");
    }
  }
  ASSERT_OK_AND_ASSIGN(const v1::SpotFitResult result, TryFit(csv));
  const v1::SpotProfile& profile = result.calibration().spot().profile();
  // At twice the largest size measured.
  EXPECT_NEAR(At(profile.step_ms(), 16) / 1875, 1, 0.03);
  EXPECT_NEAR(At(profile.global_prepare_ms(), 16) / 166'000, 1, 0.03);
  EXPECT_NEAR(At(profile.local_prepare_ms(), 16) / 9000, 1, 0.03);
  EXPECT_NEAR(At(profile.slowdown(), 16) / 1.075, 1, 0.03);
  ASSERT_EQ(result.calibration().spot().fits_size(), 4);
  for (const v1::TimingFit& fit : result.calibration().spot().fits()) {
    EXPECT_NEAR(fit.mean_error(), 0.005, 0.003) << fit.key();
    EXPECT_LT(fit.held_out_error(), 0.01) << fit.key();
  }

  v1::SpotRequest request = Request(Ticks(1, {32}), "profile { calibration { name: 'mine' } }", {"capacity=32"});
  *request.mutable_profile()->mutable_calibration()->mutable_record() = result.calibration();
  EXPECT_THAT(Outcome(request).warnings(),
              Contains(HasSubstr("measured on at most 8 pipelines, but the job can reach 16")));
}

TEST(Fit, LearnsTheEffectOfDepth) {
  ASSERT_OK_AND_ASSIGN(
      const v1::SpotFitResult result,
      TryFit("pipelines,stages,step_ms\n1,2,6100\n2,2,3100\n4,2,1600\n1,3,4100\n2,3,2100\n4,3,1100\n"));
  EXPECT_NEAR(At(result.calibration().spot().profile().step_ms(), 5, 4), 700, 0.01);
  EXPECT_THAT(result.calibration().spot().profile().stage_choices(), testing::ElementsAre(2, 3));
}

TEST(Fit, SaysWhatItCannotKnow) {
  EXPECT_THAT(TryFit("pipelines,step_ms\n2,100\n2,110\n")->warnings(),
              Contains(HasSubstr("measured at one size only")));
  EXPECT_THAT(TryFit("pipelines,step_ms\n1,100\n2,900\n3,80\n4,700\n")->warnings(), Contains(HasSubstr("fits poorly")));
  EXPECT_THAT(TryFit("pipelines,step_ms\n1,100\n2,-5\n"), IsBadInput("m.csv:3: step_ms is -5"));
  EXPECT_THAT(TryFit("pipelines,step_ms\n"), IsBadInput("m.csv: holds no measurements"));
  EXPECT_THAT(TryFit("pipelines,loss\n1,2\n"), IsBadInput("m.csv: has none of the columns"));
}

}  // namespace
}  // namespace orrery::spot
