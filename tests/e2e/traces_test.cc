// From the example's real traces to a prediction, through the programs.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "orrery/v1/calibrate.pb.h"
#include "tests/e2e/sandbox.h"

namespace orrery {
namespace {

using testing::HasSubstr;
using testing::SizeIs;

constexpr const char* kTraces = ORRERY_EXAMPLES "/traces/cifar10";

std::vector<std::string> Lines(const std::string& text) { return absl::StrSplit(text, '\n', absl::SkipEmpty()); }

std::string Metric(const v1::SimulateResult& result, std::string_view name) {
  return std::ranges::find(result.metrics(), name, &v1::NamedValue::name)->value();
}

TEST(Traces, RunsRocmAstraSimsWorkflow) {
  Sandbox box;
  box.SetEnvironment("TRACES", kTraces);
  ASSERT_THAT(
      box.Shell(R"(set -e; folder=data/chakra/pytorch_traces; topos=configs/astra-sim/topos; mkdir -p $folder $topos
    for rank in 0 1; do
      gzip -dc "$TRACES"/device_${rank}_cifar10.json.gz > $folder/device_${rank}_resnet50.json
      echo '{"nodes": []}' > $folder/host_${rank}_resnet50.json
      echo '{' > $folder/device_${rank}_other.json
    done
    orrery topology switch:2,bw=65Gbps,lat=14us -o $topos/2_nodes_1_switch_topology.txt
    orrery topology fattree:128,bw=65Gbps -o $topos/128_nodes_32_switch_topology.txt)"),
      Succeeds());
  EXPECT_THAT(box.Orrery("trace convert"), Exits(2, "pick one with --model-tag: other, resnet50"));
  EXPECT_THAT(box.Orrery("trace convert --model-tag resnet50 --force-avg-kernel-ns 609000"),
              Exits(0, "leaving out 2 files"));
  const auto converted = box.Json<v1::TraceConvertResult>("trace convert --model-tag resnet50");

  const std::string simulate = "simulate --workload data/chakra/workload_et --model-tag resnet50 --lmbw 540 ";
  const std::string small =
      simulate + "--topo auto:1d --phys-topo 2_nodes_1_switch_topology.txt --coll-opt localBWAware";
  const auto calibrated = box.Json<v1::SimulateResult>(small);
  EXPECT_NEAR(static_cast<double>(calibrated.ranks(0).compute_ns()) / 1e6, converted.compute_ms(), 1e-6);
  EXPECT_EQ(Metric(calibrated, "mode"), "calibrate");
  const double real = std::stod(Metric(calibrated, "real_t_step_ms"));
  EXPECT_NEAR(std::stod(Metric(calibrated, "alpha_us")), real / calibrated.step_ms() / 1000, 1e-8);
  EXPECT_GT(std::stod(Metric(calibrated, "rel_err_step")), 0);
  EXPECT_EQ(box.Read("runs/calibration_all.csv"), box.Read(Metric(calibrated, "run_dir") + "/out/metrics.csv"));
  EXPECT_THAT(box.Orrery(small).out, HasSubstr("Its row is already in"));

  const auto large = box.Json<v1::SimulateResult>(
      simulate + "--virtual-world 128 --topo auto:3d --phys-topo 128_nodes_32_switch_topology.txt --no-autocalib");
  EXPECT_EQ(Metric(large, "logical_dims"), "4x4x8");
  EXPECT_EQ(Metric(large, "mode"), "simulate");
  EXPECT_GT(large.step_ms(), calibrated.step_ms());
  EXPECT_THAT(Lines(box.Read("runs/calibration_all.csv")), SizeIs(2));
}

TEST(Traces, CalibratesPredictsAndValidates) {
  Sandbox box;
  const std::string calibrate = absl::StrCat("calibrate step '", kTraces, "' --name cnn");
  const auto step = box.Json<v1::CalibrateStepResult>(calibrate);
  EXPECT_NEAR(step.simulation().step_ms() / step.real_step_ms(), 1, 0.015);
  EXPECT_GT(step.held_out_error(), 0);
  EXPECT_THAT(step.calibration().inputs(), SizeIs(2));
  EXPECT_THAT(box.Orrery(calibrate), Exits(2, "--replace"));
  EXPECT_THAT(box.Orrery(calibrate + " --replace"), Succeeds());
  EXPECT_THAT(box.Orrery("calibration show cnn").out, HasSubstr("Verdict: " + step.verdict()));

  const std::string simulate = absl::StrCat("simulate --workload '", kTraces, "' ");
  const auto large = box.Json<v1::SimulateResult>(simulate + "--calibration cnn --virtual-world 16");
  EXPECT_EQ(large.prediction().verdict(), step.verdict());
  EXPECT_LT(large.prediction().expansion().efficiency(), 1);

  const auto slower = box.Json<v1::SimulateResult>(simulate + "--compute-scale 2");
  const auto scored =
      box.Json<v1::ValidateResult>(absl::StrCat("validate ", Metric(slower, "run_dir"), " '", kTraces, "'"));
  EXPECT_NEAR(scored.error(), slower.step_ms() / step.real_step_ms() - 1, 1e-9);
  EXPECT_FALSE(scored.within_range());
}

TEST(Traces, ConcurrentRunsLoseNoRow) {
  Sandbox box;
  box.Write("all.csv", "mode;lmbw;note;alpha_us;run_dir\r\nsimulate;;\"a;b\";;old");
  std::vector<std::unique_ptr<Process>> runs;
  for (int i = 1; i <= 8; ++i) {
    runs.push_back(box.Start(
        absl::StrCat("orrery calibrate step '", kTraces, "' --phys-topo switch:2 --calib-db all.csv --lmbw ", i)));
  }
  for (const auto& run : runs) EXPECT_THAT(run->Wait(), Succeeds());
  const std::string table = box.Read("all.csv");
  EXPECT_THAT(Lines(table), SizeIs(10));
  for (int i = 1; i <= 8; ++i) EXPECT_THAT(table, HasSubstr(absl::StrCat("\r\ncalibrate;", i, ";;0.00")));
}

TEST(Traces, AnEarlierJobsRowIsAddedWithoutARunFolder) {
  Sandbox box;
  ASSERT_THAT(box.Orrery(absl::StrCat("calibrate step '", kTraces, "' --detach")), Succeeds());
  ASSERT_THAT(box.Orrery("jobs result 1 --calib-db all.csv"), Succeeds());
  EXPECT_THAT(NamesIn(box.folder()), testing::ElementsAre("all.csv"));
  EXPECT_THAT(Lines(box.Read("all.csv")), SizeIs(2));
  EXPECT_THAT(box.Orrery("simulate --collective barrier --world 2").err, testing::Not(HasSubstr("--calib-db")));
  EXPECT_THAT(box.Orrery("jobs result 2 --calib-db all.csv"), Exits(0, "--calib-db has no effect"));
}

TEST(Traces, OptionsThatAnotherOverridesAreNamed) {
  Sandbox box;
  ASSERT_THAT(box.Orrery(absl::StrCat("calibrate step '", kTraces, "' --name cnn")), Succeeds());
  EXPECT_THAT(box.Orrery("simulate --model llama3-8b --cluster dgx-h100 --gpus 2 --calibration cnn"),
              Exits(0, "the step calibration has no effect"));
  EXPECT_THAT(box.Orrery("simulate --collective barrier --world 2 --virtual-world 4"),
              Exits(0, "--world has no effect: the collective runs on the 4 ranks"));
  const std::string spot = "spot --model AlexNet --duration 1h --simulate-step ";
  EXPECT_THAT(box.Orrery(spot + "'--collective all_reduce --size 1GiB --what-if'"),
              Exits(0, "--what-if has no effect"));
  EXPECT_THAT(box.Orrery(spot + "'--model llama3-8b'"), Exits(2, "give one model"));
}

TEST(Traces, ACsvTableComesBackAsItWent) {
  Sandbox box;
  const std::string table = "\xef\xbb\xbfmode,tag,extra,alpha_us\r\ncalibrate,\"a,\"\"b\"\"\",=1+1,0.0010\r\n";
  box.Write("calibration_all.csv", table);
  ASSERT_THAT(box.Orrery("calibration import calibration_all.csv"), Succeeds());
  EXPECT_EQ(box.Json<v1::Calibration>("calibration show calibration_all").table().rows(0).cells(1), "a,\"b\"");
  ASSERT_THAT(box.Orrery("calibration export calibration_all -o back.csv"), Succeeds());
  EXPECT_EQ(box.Read("back.csv"), table);

  ASSERT_THAT(box.Orrery(absl::StrCat("calibrate step '", kTraces, "' --name cnn")), Succeeds());
  const std::vector<std::string> merged = Lines(box.Orrery("calibration export --csv").out);
  ASSERT_THAT(merged, SizeIs(3));
  EXPECT_THAT(merged[0], testing::StartsWith("mode,tag,extra,alpha_us,calib_id,world"));
  EXPECT_THAT(merged[2], testing::StartsWith("calibrate,cifar10,,0.00"));
}

TEST(Traces, AppliesLinkAndNetworkCalibrations) {
  Sandbox box;
  box.Write("log.csv", "size,time\n1024,20\n1048576,120\n");
  ASSERT_THAT(box.Orrery("calibrate network log.csv --collective all_reduce --world 4 --name net"), Succeeds());
  const std::string simulate = "simulate --collective all_reduce --size 1MiB ";
  EXPECT_EQ(box.Json<v1::SimulateResult>(simulate + "--world 4 --calibration net").wall_ns(), 120'000);
  EXPECT_THAT(box.Orrery(simulate + "--world 4 --calibration absent"), Exits(2, "absent"));

  ASSERT_THAT(box.Orrery("calibrate link --latency 25us --phys-topo switch:2 --name pcie -o fixed.txt"), Succeeds());
  const auto wall = [&](const std::string& flags) { return box.Json<v1::SimulateResult>(simulate + flags).wall_ns(); };
  EXPECT_NEAR(
      box.Json<v1::SimulateResult>("simulate --collective all_reduce --size 16 --phys-topo switch:2 --calibration pcie")
          .wall_ns(),
      25'000, 25);
  EXPECT_EQ(wall("--phys-topo fixed.txt"), wall("--phys-topo switch:2,lat=12.5us"));
}

}  // namespace
}  // namespace orrery
