#include <cmath>
#include <string>
#include <vector>

#include "base/input/text_table.h"
#include "engine/core/parallel.h"
#include "engine/core/random.h"
#include "engine/core/thread_pool.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Random, GivesTheSameBitsEverywhere) {
  // From a Python transcription of the published SplitMix64 and xoshiro256**.
  Random random(1, 2);
  EXPECT_EQ(random.Bits(), 11460287206104075211U);
  EXPECT_EQ(random.Bits(), 15369882955936935714U);
}

TEST(Random, ExponentialInvertsItsDistribution) {
  Random random(3);
  Random twin(3);
  for (int i = 0; i < 1000; ++i) EXPECT_NEAR(random.Exponential(5), -5 * std::log(1 - twin.Uniform()), 1e-13);
}

TEST(Random, FirstDrawsOfNeighbouringStreamsAreUniform) {
  std::vector<int> counts(10);
  for (int stream = 0; stream < 10'000; ++stream) ++counts.at(Random(0, stream).Below(10));
  EXPECT_THAT(counts, Each(testing::AllOf(testing::Gt(880), testing::Lt(1120))));
}

TEST(ParallelFor, RunsEachTaskOnceAndReportsTheLowestFailure) {
  MemoryJob job;
  for (const int threads : {1, 4}) {
    JobContext context = job.context();
    context.threads = threads;
    std::vector<int> calls(500);
    const auto count = [&](int64_t i) { return ++calls[i], absl::OkStatus(); };
    EXPECT_THAT(ParallelFor(context, "counting", 500, count), IsOk());
    EXPECT_THAT(calls, Each(1));
    const auto fail = [](int64_t i) { return i >= 17 ? BadInput("task ", i, ".") : absl::OkStatus(); };
    EXPECT_THAT(ParallelFor(context, "failing", 500, fail), IsBadInput("task 17."));
  }
}

TEST(ParallelFor, StopsOnRequest) {
  MemoryJob job;
  std::stop_source source;
  JobContext context = job.context();
  context.stop = source.get_token();
  int calls = 0;
  const auto stop = [&](int64_t) { return ++calls, source.request_stop(), absl::OkStatus(); };
  EXPECT_EQ(ParallelFor(context, "stopping", 100, stop).code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(calls, 1);
}

TEST(ThreadPool, RunsEachTaskOfEachRoundOnceAndPassesOnExceptions) {
  ThreadPool pool(4);
  std::vector<int> calls(4);
  for (uint32_t round = 0; round < 4000; ++round) pool.Run(1 + round % 4, [&](uint32_t task) { ++calls[task]; });
  EXPECT_THAT(calls, ElementsAre(4000, 3000, 2000, 1000));
  const auto fail = [](uint32_t task) { task == 2 ? throw std::bad_alloc() : void(); };
  EXPECT_THROW(pool.Run(4, fail), std::bad_alloc);
  EXPECT_NO_THROW(pool.Run(2, fail));
}

absl::StatusOr<std::vector<double>> StepColumn(const std::string& text) {
  ASSIGN_OR_RETURN(TextTable table, TextTable::Parse("t.csv", text));
  constexpr std::string_view kKeys[] = {"step_ms"};
  RETURN_IF_ERROR(table.TakeHeader(kKeys));
  std::vector<double> values;
  for (const TableRow& row : table.rows()) {
    ASSIGN_OR_RETURN(values.emplace_back(), table.Number(row, *table.Column("step_ms")));
  }
  return values;
}

TEST(TextTable, ReadsOneTableHoweverItWasSaved) {
  for (const std::string text : {
           "n,step_ms\n1,1234\n2,0.5\n",
           "Run 7, final\n\nN , Step (ms) ,,\n1 , 1234,,\n,,,\n# note\n2,.5",
           "n;step_ms\n1;1.234\n2;0,5\n",
           "sep=;\nn;step_ms\n1;1 234\n2;5e-1\n",
           "n\tstep_ms\n\t1,234\n2\t0.5\n",
           "\"n\",\"step_ms\"\n\"a \"\"b\"\",\nc\",\"1,234\"\nn,step_ms\n2,0.5\n",
           "| n | step_ms |\n|---|---|\n| 1 | 1234 |\n| 2 | 0.5 |\n",
           "  n   step_ms\n  1   1234\n  2    0.5\n",
       }) {
    EXPECT_THAT(StepColumn(text), IsOkAndHolds(ElementsAre(1234, 0.5))) << text;
  }
}

TEST(TextTable, NamesThePlaceAndCauseOfAFault) {
  EXPECT_THAT(StepColumn("n;step_ms\n\n1;1,234\n"),
              IsBadInput("t.csv:3: step_ms is '1,234', which may mean 1234 or 1.234"));
  EXPECT_THAT(StepColumn("n,step_ms\n1,fast\n"), IsBadInput("t.csv:2: step_ms is 'fast', which is not a number"));
  EXPECT_THAT(StepColumn("n,step_ms\n1,nan\n"), IsBadInput("not a number"));
  EXPECT_THAT(StepColumn("n,step_ms\n1\n"), IsBadInput("t.csv:2: step_ms is empty"));
  EXPECT_THAT(StepColumn("n,step_ms\n\"1,2\n"), IsBadInput("t.csv:2: a quote opens here"));
  EXPECT_THAT(StepColumn("step_ms,Step ms\n"), IsBadInput("two columns are named 'Step ms'"));
  EXPECT_THAT(StepColumn(""), IsBadInput("no header row"));
}

TEST(TextTable, IntegersAreWhole) {
  ASSERT_OK_AND_ASSIGN(const TextTable table, TextTable::Parse("t.csv", "12,1.2e3,7.0,7.5"));
  const TableRow& row = table.rows()[0];
  EXPECT_THAT(table.Integer(row, 0), IsOkAndHolds(12));
  EXPECT_THAT(table.Integer(row, 1), IsOkAndHolds(1200));
  EXPECT_THAT(table.Integer(row, 2), IsOkAndHolds(7));
  EXPECT_THAT(table.Integer(row, 3), IsBadInput("column 4 is '7.5', which is not a whole number"));
}

}  // namespace
}  // namespace orrery
