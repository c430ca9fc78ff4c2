// The spot commands, and the stored calibrations that `spot fit` makes.
#include "base/os/sha256.h"
#include "orrery/v1/calibrations.pb.h"
#include "orrery/v1/spot.pb.h"
#include "tests/e2e/sandbox.h"

namespace orrery {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kProfile = R"(
samples_per_step: 100
stages: 2
spot_price_per_hour: 1
on_demand_price_per_hour: 3
startup_ms: 10s
global_prepare_ms: 20s
local_prepare_ms: {1: 10s, 4: 12.5s}
step_ms: [8s, 5s]
slowdown: 2
)";
constexpr const char* kTrace = "0,add,a\n0,add,b\n0,add,c\n0,add,d\n";
constexpr const char* kMeasurements = "pipelines,step_ms\n1,7000\n2,4000\n3,3000\n6,2000\n";
constexpr const char* kFor230s = " --spot-instance-trace trace.csv --duration 230s";

class SpotCommand : public testing::Test {
 protected:
  SpotCommand() {
    box.Write("mine.yaml", kProfile);
    box.Write("trace.csv", kTrace);
    box.Write("gpt.csv", kMeasurements);
  }

  double StepsOf(const std::string& options) { return box.Json<v1::SpotResult>("spot " + options + kFor230s).steps(); }

  Sandbox box;
};

TEST_F(SpotCommand, ReportsARunAndWritesItsFigures) {
  const Finished run =
      box.Orrery(std::string("spot --profile mine.yaml --generate-graphs --generate-table") + kFor230s);
  EXPECT_THAT(run.out,
              HasSubstr("mine with bamboo: 17.39 samples/s for $4.00 an hour, 2.61 times the value of on-demand"));
  EXPECT_THAT(NamesIn(box.folder() / "res/simulator"),
              ElementsAre("cost-mine.svg", "instances-mine.svg", "performance-mine.svg", "table-mine.csv",
                          "table-mine.tex", "table-mine.txt", "total-mine.svg", "value-mine.svg"));
  EXPECT_THAT(box.Orrery("spot --model bert --generate-graphs --fig-directory figs"), Succeeds());
  EXPECT_THAT(box.Read("figs/total-BERT.svg"), HasSubstr("on-demand 20.00"));
}

TEST_F(SpotCommand, ComparesTheChosenStrategies) {
  const std::string command =
      "spot compare --profile mine.yaml --spot-instance-trace trace.csv --steps 10 --strategy elastic,checkpoint";
  const auto result = box.Json<v1::SpotCompareResult>(command);
  ASSERT_EQ(result.ranking_size(), 3);
  EXPECT_EQ(result.ranking(2).strategy(), "on-demand");
  EXPECT_EQ(result.ranking(0).elapsed_s(), 30 + 10 * 5);
  EXPECT_THAT(box.Orrery(command).out, HasSubstr("ranks first by the cost of finishing"));
  ASSERT_THAT(box.Orrery("report 1 -o page.html"), Succeeds());
  EXPECT_THAT(box.Read("page.html"), testing::AllOf(HasSubstr("ranks first"), HasSubstr("on-demand")));
}

TEST_F(SpotCommand, TakesAGeneratedModelAsSimulateDoes) {
  const std::string run =
      " --model qwen3-8b --cluster dgx-h100 --tp 4 --zero 1 --gpus 16 --global-batch 64 --tokens 2B --price 3";
  const auto spot = box.Json<v1::SpotResult>("spot --strategy on-demand --spot-price 1" + run);
  const auto owned = box.Json<v1::SimulateResult>("simulate" + run);
  // It also pays for starting its instances and the job.
  EXPECT_NEAR(spot.cost(), owned.run().cost() + 16 * 3 * (45 + 300) / 3600.0, 1e-3);
  EXPECT_THAT(box.Orrery("spot" + run), Exits(2, "--spot-price"));
  EXPECT_THAT(box.Orrery("spot --model BERT --tp 2"), Exits(2, "go with a generated model"));
}

TEST_F(SpotCommand, TakesStepTimesFromTheClusterSimulator) {
  const auto result =
      box.Json<v1::SpotResult>(std::string("spot --profile mine.yaml --ranks-per-instance 4 --simulate-step "
                                           "'--collective all_reduce --size 1GiB --phys-topo \"switch:{world}\"'") +
                               kFor230s);
  ASSERT_EQ(result.simulated_steps_size(), 2);
  EXPECT_EQ(
      result.simulated_steps(1).step_ms(),
      box.Json<v1::SimulateResult>("simulate --collective all_reduce --size 1GiB --phys-topo switch:16").step_ms());
}

TEST_F(SpotCommand, RefusesWhatItWouldHaveToIgnore) {
  EXPECT_THAT(box.Orrery("spot compare --generate-graphs"), Exits(2, "of one strategy"));
  EXPECT_THAT(box.Orrery("spot fit gpt.csv --runs 5"), Exits(2, "a fit runs no trials"));
  EXPECT_THAT(box.Orrery("spot --strategy bamboo,elastic"), Exits(2, "spot compare"));
  EXPECT_THAT(box.Orrery("spot --duration 12"), Exits(2, "--duration"));
  EXPECT_THAT(box.Orrery("spot --duration 1e30d"), Exits(2, "--duration"));
  EXPECT_THAT(box.Orrery("spot --simulate-step '--wrokload x'"),
              Exits(2, "--simulate-step: orrery simulate does not take"));
  EXPECT_THAT(box.Orrery("spot --spot-instance-trace absent.csv"), Exits(2, "absent.csv"));
}

TEST_F(SpotCommand, AFittedProfileIsStoredWithItsInputsAndOutlivesTheServer) {
  const auto fit = box.Json<v1::SpotFitResult>("spot fit gpt.csv --profile mine.yaml -o fitted.yaml");
  ASSERT_THAT(box.Orrery("server stop"), Succeeds());
  const auto stored = box.Json<v1::Calibration>("calibration show gpt");
  EXPECT_EQ(stored.DebugString(), fit.calibration().DebugString());
  EXPECT_GT(stored.create_time().seconds(), 0);
  ASSERT_EQ(stored.inputs_size(), 2);
  EXPECT_EQ(stored.inputs(0).sha256(), Sha256::Of(kMeasurements));
  EXPECT_EQ(StepsOf("--calibration gpt"), 200 / 4);
  // The YAML file is the same profile.
  box.Write("other.csv", kMeasurements);
  v1::SpotProfile again =
      box.Json<v1::SpotFitResult>("spot fit other.csv --profile fitted.yaml").calibration().spot().profile();
  again.set_name("gpt");
  EXPECT_EQ(again.DebugString(), stored.spot().profile().DebugString());
  EXPECT_EQ(StepsOf("--profile fitted.yaml"), 200 / 4);
}

using CalibrationCommand = SpotCommand;

TEST_F(CalibrationCommand, ANameIsReusedOnlyWithReplace) {
  ASSERT_THAT(box.Orrery("spot fit gpt.csv --profile mine.yaml"), Succeeds());
  box.Write("gpt.csv", "pipelines,step_ms\n1,1000\n2,1000\n");
  EXPECT_THAT(box.Orrery("spot fit gpt.csv --profile mine.yaml"), Exits(2, "add --replace"));
  EXPECT_EQ(StepsOf("--calibration gpt"), 50);
  EXPECT_THAT(box.Orrery("spot fit gpt.csv --profile mine.yaml --replace"), Succeeds());
  EXPECT_EQ(StepsOf("--calibration gpt"), 200);
  EXPECT_THAT(box.Orrery("spot fit gpt.csv --name ../x"), Exits(2, "cannot name a calibration"));
  EXPECT_THAT(box.Orrery("spot --calibration absent"), Exits(2, "there is no calibration 'absent'"));
}

TEST_F(CalibrationCommand, OfSeveralJobsThatWantOneNameOneGetsIt) {
  const Finished race =
      box.Shell("for n in 1 2 3 4; do (orrery spot fit gpt.csv --set stages=$n >/dev/null && echo $n) & done; wait");
  const uint32_t stages = box.Json<v1::Calibration>("calibration show gpt").spot().profile().stages();
  EXPECT_EQ(race.out, std::to_string(stages) + "\n");
}

TEST_F(CalibrationCommand, ExportAndImportLoseNothing) {
  ASSERT_THAT(
      box.Shell("orrery spot fit gpt.csv --name b --model BERT && orrery spot fit gpt.csv --name a --model GPT-2"),
      Succeeds());
  const std::string before = box.Orrery("calibration export").out;
  box.Write("all.json", "\xef\xbb\xbf" + before);
  EXPECT_THAT(box.Orrery("calibration delete a absent"), Exits(2, "'absent'"));
  EXPECT_THAT(box.Orrery("calibration delete a b"), Succeeds());
  EXPECT_EQ(box.Orrery("calibration list").out, "There are no calibrations.\n");
  EXPECT_THAT(box.Shell("orrery calibration import all.json && orrery calibration import all.json"), Succeeds());
  EXPECT_EQ(box.Orrery("calibration export").out, before);
}

TEST_F(CalibrationCommand, AnImportStoresAllOrNothing) {
  ASSERT_THAT(box.Orrery("spot fit gpt.csv"), Succeeds());
  box.Write("two.json", R"({"calibrations": [{"name": "new", "spot": {}}, {"name": "gpt", "spot": {}}]})");
  EXPECT_THAT(box.Orrery("calibration import two.json"), Exits(2, "two.json: there is already a calibration 'gpt'"));
  EXPECT_EQ(box.Json<v1::CalibrationFile>("calibration list").calibrations_size(), 1);
  EXPECT_THAT(box.Orrery("calibration import two.json --replace"), Succeeds());
  EXPECT_EQ(box.Json<v1::Calibration>("calibration show gpt").inputs_size(), 0);
  box.Write("empty.json", R"({"name": "x"})");
  EXPECT_THAT(box.Orrery("calibration import empty.json"), Exits(2, "'x' holds nothing"));
  EXPECT_THAT(box.Orrery("calibration import mine.yaml"), Exits(2, "mine.yaml: is not an export of calibrations"));
}

TEST_F(CalibrationCommand, ListsMoreThanOneMessageHolds) {
  const std::string rest = R"(", "spot": {}, "inputs": [{"name": ")" + std::string(2 << 20, 'x') + R"("}]})";
  for (const char* name : {"a", "b", "c"}) {
    box.Write("large.json", std::string(R"({"name": ")") + name + rest);
    ASSERT_THAT(box.Orrery("calibration import large.json"), Succeeds());
  }
  EXPECT_EQ(box.Json<v1::CalibrationFile>("calibration list").calibrations_size(), 3);
}

}  // namespace
}  // namespace orrery
