// Drawn markets, many runs, comparisons, graphs and tables.
#include <cmath>
#include <numeric>

#include "absl/strings/str_split.h"
#include "engine/report/line_chart.h"
#include "engine/report/table.h"
#include "engine/spot/trial/statistics.h"
#include "tests/engine/spot/requests.h"

namespace orrery::spot {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;

v1::SpotInterval IntervalOf(const v1::SpotResult& result, std::string_view figure) {
  return *std::ranges::find(result.intervals(), figure, &v1::SpotInterval::figure);
}

TEST(Statistics, MatchTextbookValues) {
  Moments first;
  Moments second;
  for (const double value : {2, 4, 4, 4}) first.Add(value);
  for (const double value : {5, 5, 7, 9}) second.Add(value);
  first.Merge(second);
  EXPECT_DOUBLE_EQ(first.mean(), 5);
  EXPECT_NEAR(first.Confidence().high, 5 + 2.3646 * std::sqrt(32.0 / 7 / 8), 1e-3);
  EXPECT_NEAR(ChanceConfidence(10, 10).low, 0.7225, 1e-4);
  std::vector<double> values(20);
  std::iota(values.rbegin(), values.rend(), 1);
  EXPECT_EQ(Percentile(values, 50), 10);
  EXPECT_EQ(Percentile(values, 95), 19);
  EXPECT_NEAR(DalyInterval(30, 3600), 444.97, 0.01);
}

TEST(HourlyDraws, FillPlacesAsTheProbabilitiesSay) {
  // At 3 o'clock half of the places are filled at once, and half of the rest at a uniform time of the hour.
  const v1::SpotResult result =
      Outcome(Request("", "start_hour: 3 removal_probability: 0 duration_ns: 1h runs: 4000", {"capacity=40"}));
  EXPECT_NEAR(result.average_instances(), 20 + 10.0 / 2, 0.15);
  EXPECT_EQ(result.preemptions(), 0);
  EXPECT_EQ(Outcome(Request("", "start_hour: 15 duration_ns: 8h runs: 100")).cost(), 0);
}

TEST(HourlyDraws, TakeInstancesAsTheProbabilitiesSay) {
  // At 14 o'clock 5% of the places are filled at once. Those left, and those freed, get a trial at 5%; a newcomer is
  // still there when its own removal falls due half of the time.
  const v1::SpotResult result =
      Outcome(Request("", "start_hour: 14 removal_probability: 0.5 duration_ns: 1h runs: 4000", {"capacity=400"}));
  EXPECT_NEAR(result.preemptions(), 20 * 0.5 + (380 + 10) * 0.05 * 0.5 / 2, 0.2);
}

TEST(Runs, IntervalsCoverTheTrueMean19TimesIn20) {
  v1::SpotRequest request = Request("", "mean_lifetime_ns: 1h duration_ns: 5h runs: 20");
  int covered = 0;
  for (int seed = 0; seed < 300; ++seed) {
    request.set_seed(seed);
    const v1::SpotInterval interval = IntervalOf(Outcome(request), "preemptions");
    covered += interval.low() <= 6 * 5 && 6 * 5 <= interval.high();
  }
  EXPECT_NEAR(covered, 285, 11);
}

TEST(Runs, StartAtOffsetsSpreadOverTheTrace) {
  // The job needs 110 s on end. Two instances are there for the first 9,000 s of every 10,000.
  const v1::SpotResult result =
      Outcome(Request(Ticks(1000, {2, 2, 2, 2, 2, 2, 2, 2, 2, 0}), "steps: 10 deadline_ns: 110s runs: 1000"));
  EXPECT_NEAR(result.deadline_probability(), 0.889, 0.002);
  EXPECT_EQ(result.elapsed_s_percentiles().p50(), 110);
  EXPECT_NEAR(result.elapsed_s_percentiles().p95(), 110 + 610, 12);
  EXPECT_DOUBLE_EQ(result.cost_percentiles().p50(), 2 * 110.0 / 3600);
}

// Of the 15 ways to lose two of six instances in pipelines of two, 3 take a whole pipeline.
TEST(Runs, RandomVictimsAreUniformAndKeepTheCounts) {
  const std::string trace = Ticks(100, {6, 4});
  const v1::SpotResult newest = Outcome(Request(trace, "duration_ns: 150s"));
  ASSERT_EQ(newest.fatal_failures(), 1);
  constexpr int kSeeds = 400;
  double fatal = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const v1::SpotResult drawn =
        Outcome(Request(trace, absl::StrCat("duration_ns: 150s random_victims: true seed: ", seed)));
    ASSERT_EQ(drawn.cost(), newest.cost());
    fatal += drawn.fatal_failures();
  }
  EXPECT_NEAR(fatal / kSeeds, 3.0 / 15, 0.06);
  EXPECT_THAT(Try(Request("", "random_victims: true")), IsBadInput("goes with `trace`"));
}

TEST(Runs, ARunToCompletionLoopsItsTrace) {
  // Each turn of 200 s has steps that end at 38, 46, ..., 94 s.
  const v1::SpotResult result = Outcome(Request(Ticks(100, {2, 0}), "to_completion: true", {"steps_to_finish=20"}));
  EXPECT_EQ(result.elapsed_s(), 400 + 30 + 4 * 8);
  EXPECT_DOUBLE_EQ(result.extrapolated_share(), 262.0 / 462);
  EXPECT_THAT(result.warnings(), Contains(HasSubstr("56.7% of the run is extrapolated")));
}

TEST(Runs, InstancesOutliveTheTurnOfALoop) {
  const v1::SpotResult result = Outcome(Request(Events("0+ab 50+c 100-c"), "steps: 100"));
  EXPECT_EQ(result.elapsed_s(), 830);
  EXPECT_EQ(result.preemptions(), 8);
}

TEST(Runs, ARunThatCanNeverFinishSaysSo) {
  EXPECT_THAT(Try(Request("", "strategy: 'checkpoint' steps: 10 mean_lifetime_ns: 1s")),
              IsBadInput("can never finish: after 0 of 10 steps"));
  EXPECT_THAT(Try(Request(Events("0+a"), "steps: 5")),
              IsBadInput("can never finish: the bamboo strategy needs 2 instances"));
  EXPECT_THAT(Try(Request(Ticks(60, {2, 0}), "steps: 5", {"step_ms=1min"})),
              IsBadInput("can never finish: after 0 of 5 steps it has got no further"));
  EXPECT_THAT(Try(Request(Ticks(60, {2, 0}), "steps: 50 strategy: 'checkpoint' checkpoint_interval_ns: 1h")),
              IsBadInput("can never finish"));
  EXPECT_THAT(Try(Request(Events("0+ab"), "steps: 1000000000")), IsBadInput("10 years"));
}

TEST(Runs, WrongOptionsAreRefused) {
  EXPECT_THAT(Try(Request("", "start_hour: 24")), IsBadInput("`start_hour`"));
  EXPECT_THAT(Try(Request("", "removal_probability: nan")), IsBadInput("`removal_probability`"));
  EXPECT_THAT(Try(Request("", "runs: 2000000")), IsOverLimit("`runs`"));
  EXPECT_THAT(Try(Request("", "strategy: 'deadline'")), IsBadInput("needs `deadline_ns`"));
  EXPECT_THAT(Try(Request("", "deadline_ns: 1h")), IsBadInput("`steps`"));
  EXPECT_THAT(Try(Request("", "strategy: 'hope'")), IsBadInput("bamboo, checkpoint, elastic, deadline"));
}

TEST(Runs, StopWhenAsked) {
  MemoryJob job;
  const std::stop_source source;
  JobContext context = job.context();
  context.stop = source.get_token();
  context.progress = [&](std::string_view, double) { source.request_stop(); };
  EXPECT_TRUE(absl::IsCancelled(Simulate(Request("", "runs: 1000000"), context).status()));
}

v1::SpotCompareResult CompareAll(const v1::SpotRequest& scenario) {
  v1::SpotCompareRequest request;
  *request.mutable_scenario() = scenario;
  MemoryJob job;
  return Compare(request, job.context()).value();
}

TEST(Compare, RunsEachStrategyOnTheSameMarketsAndWithCheckpoints) {
  v1::SpotRequest scenario = Request("", "mean_lifetime_ns: 20min runs: 50");
  const v1::SpotCompareResult comparison = CompareAll(scenario);
  ASSERT_EQ(comparison.ranking_size(), 4);
  EXPECT_TRUE(std::ranges::is_sorted(comparison.ranking(), std::greater(), &v1::SpotResult::value));
  EXPECT_EQ(comparison.ranking(2).strategy(), "checkpoint");
  scenario.set_checkpoints(true);
  for (const v1::SpotResult& result : comparison.ranking()) {
    const bool on_spot = result.strategy() != "on-demand";
    EXPECT_EQ(result.preemptions(), on_spot ? comparison.ranking(0).preemptions() : 0);
    EXPECT_EQ(result.time().checkpoint_s() > 0, on_spot);
    scenario.set_strategy(result.strategy());
    EXPECT_EQ(Outcome(scenario).steps(), result.steps());
  }
}

TEST(Compare, PutsTheDeadlineFirstAndListsWhatCannotFinish) {
  const v1::SpotCompareResult comparison =
      CompareAll(Request(Ticks(500, {0, 2}), "steps: 100 deadline_ns: 1000s", {"tolerated_failures=1"}));
  ASSERT_EQ(comparison.ranking_size(), 4);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(comparison.ranking(i).deadline_probability(), i < 2 ? 1 : 0);
  EXPECT_LE(comparison.ranking(0).cost(), comparison.ranking(1).cost());
  EXPECT_GT(comparison.ranking(0).cost(), comparison.ranking(2).cost());
  EXPECT_LE(comparison.ranking(2).cost(), comparison.ranking(3).cost());
  ASSERT_EQ(comparison.unfinished_size(), 1);
  EXPECT_THAT(comparison.unfinished(0).reason(), HasSubstr("the elastic strategy needs 4 instances"));
}

TEST(Figures, GraphsShowTheAverageAndTheOnDemandLine) {
  MemoryJob job;
  ASSERT_THAT(
      Simulate(Request(Events("0+abcd"), "duration_ns: 200s generate_graphs: true", {"name=../<b>"}), job.context()),
      IsOk());
  EXPECT_THAT(job.artifacts(),
              ElementsAre(Key("cost-..__b_.svg"), Key("instances-..__b_.svg"), Key("performance-..__b_.svg"),
                          Key("total-..__b_.svg"), Key("value-..__b_.svg")));
  const std::string& svg = job.artifacts().at("performance-..__b_.svg");
  EXPECT_THAT(svg, testing::AllOf(HasSubstr("average 17.00"), HasSubstr("on-demand 20.00"), HasSubstr("../&lt;b&gt;"),
                                  Not(HasSubstr("<b>"))));
}

TEST(Figures, TheTableHasARowForEachProbability) {
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::SpotResult result,
                       Simulate(Request("", "generate_table: true runs: 200"), job.context()));
  const std::vector<std::string> lines = absl::StrSplit(job.artifacts().at("table-small.csv"), '\n');
  EXPECT_THAT(
      lines,
      ElementsAre("Probability,Preemptions,Interruptions,Lifetimes,Fatal Failures,Instances,Performance,Cost,Value",
                  HasSubstr("0.01,"), HasSubstr("0.05,"), HasSubstr("0.10,"), HasSubstr("0.25,"), HasSubstr("0.50,"),
                  ""));
  EXPECT_EQ(result.table().rows(3).result().value(),
            Outcome(Request("", "runs: 200 removal_probability: 0.25 generate_addition_probabilities: true")).value());
}

TEST(Figures, TheTableOfATraceHasItsOneRow) {
  const v1::SpotResult result =
      Outcome(Request(Events("0+abcd 1800-c 5400-d"), "generate_table: true duration_ns: 2h"));
  EXPECT_THAT(result.table().csv(), HasSubstr("\n,2.00,1.00,1.00,0.00,3.00,"));
}

TEST(Report, CellsStayTextInEveryFormat) {
  const report::Table table = {{"a", "b"}, {"=1+1", "5% & up"}};
  EXPECT_EQ(report::RenderText(table), "   a        b\n=1+1  5% & up\n");
  EXPECT_EQ(report::RenderCsv(table), "a,b\n'=1+1,5% & up\n");
  EXPECT_EQ(report::RenderLatex(table), "   a &         b \\\\\n=1+1 & 5\\% \\& up \\\\\n");
}

TEST(Report, AChartOfManyPointsStaysSmallAndKeepsItsPeak) {
  report::LineChart chart{.lines = {{.staircase = true}}};
  for (int i = 0; i < 100'000; ++i) chart.lines[0].points.push_back({i * 1.0, i == 54'321 ? 100.0 : i % 2});
  const std::string svg = report::RenderSvg({&chart, 1});
  EXPECT_LT(svg.size(), 60'000);
  // The axis reaches 105 over the pixels from 254 up to 56.
  EXPECT_THAT(svg, HasSubstr(" 65.4L"));
}

}  // namespace
}  // namespace orrery::spot
