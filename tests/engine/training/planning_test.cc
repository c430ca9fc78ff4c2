#include "engine/planning/planning.h"

#include "absl/strings/str_replace.h"
#include "engine/training/presets.h"
#include "engine/training/training.h"
#include "orrery/v1/jobs.pb.h"
#include "tests/engine/training/requests.h"

namespace orrery::planning {
namespace {

using testing::HasSubstr;
using testing::Not;

absl::StatusOr<v1::CalibrateRunsResult> Fit(const std::string& table) {
  v1::CalibrateRunsRequest request;
  *request.mutable_runs() = InlineFile("runs.csv", table);
  request.mutable_cluster()->set_preset("dgx-a100");
  MemoryJob job;
  return calibration::CalibrateRuns(request, job.context());
}

v1::SimulateRequest RunOf(int hidden, int tp, int dp, int micro_batch) {
  return ModelRequest(
      absl::StrCat("hidden=", hidden, ",heads=16,layers=4,seq=1024"),
      absl::StrCat("recompute: 'full' global_batch: 128 tp: ", tp, " dp: ", dp, " micro_batch: ", micro_batch));
}

double OnSlowerCluster(v1::SimulateRequest request) {
  *request.mutable_cluster()->mutable_file() =
      InlineFile("slow.yaml", absl::StrReplaceAll(training::FindPreset("clusters", "dgx-a100")->text,
                                                  {{"matmul_efficiency: 0.86", "matmul_efficiency: 0.6"},
                                                   {"network_efficiency: 0.93", "network_efficiency: 0.3"},
                                                   {"launch_us: 10", "launch_us: 60"}}));
  return Simulated(request).step_ms();
}

TEST(CalibrateRuns, RecoversAClusterDespiteAnOutlier) {
  std::string table = "gpus,hidden,heads,layers,seq_len,tp,global_batch,micro_batch,recompute,iteration_ms\n";
  for (const int hidden : {1024, 4096}) {
    for (const auto& [tp, dp] : {std::pair(1, 2), {4, 2}, {16, 1}, {1, 16}, {8, 4}}) {
      for (const int micro_batch : {1, 8}) {
        absl::StrAppend(&table, tp * dp, ",", hidden, ",16,4,1024,", tp, ",128,", micro_batch, ",full,",
                        OnSlowerCluster(RunOf(hidden, tp, dp, micro_batch)), "\n");
      }
    }
  }
  table += "2,1024,16,4,1024,1,128,1,full,99999\n";
  ASSERT_OK_AND_ASSIGN(const v1::CalibrateRunsResult fit, Fit(table));
  EXPECT_GT(fit.calibration().runs().preset_error(), 0.2);
  EXPECT_LT(fit.calibration().runs().held_out_error(), 0.03);

  v1::SimulateRequest unseen = RunOf(2048, 4, 32, 4);
  const double truth = OnSlowerCluster(unseen);
  unseen.clear_cluster();
  *unseen.add_calibrations()->mutable_record() = fit.calibration();
  EXPECT_NEAR(Simulated(unseen).step_ms() / truth, 1, 0.03);
}

TEST(CalibrateRuns, ReadsATableAsItIsSaved) {
  ASSERT_OK_AND_ASSIGN(const auto clean,
                       Fit("hidden,heads,layers,global_batch,recompute,iteration_ms\n1024,16,4,2,full,50.5\n"));
  ASSERT_OK_AND_ASSIGN(const auto saved,
                       Fit("\xEF\xBB\xBFOur runs\r\n\r\nHidden;Heads;Layers;Global batch;Recompute;Iteration (s)\r\n"
                           "1024;16;4;2;TRUE;0,0505\r\n"));
  EXPECT_NEAR(saved.runs(0).predicted_ms(), clean.runs(0).predicted_ms(), 1e-6);
  const std::string header = "hidden,heads,layers,global_batch,iteration_ms\n";
  EXPECT_EQ(Fit(header + "-,-,-,sequences,ms\n1024,16,4,2,50.5\n")->runs(0).measured_ms(), 50.5);
  EXPECT_THAT(Fit(header + ",,,,s\n1024,16,4,2,50.5\n"), IsBadInput("runs.csv:2: the unit 's'"));
  EXPECT_THAT(Fit("hidden,heads,layers,tp,global_batch,iteration_ms\n1024,16,4,3,2,50\n"),
              IsBadInput("runs.csv:2: --tp 3"));
  EXPECT_THAT(Fit("hidden,heads,layers,global_batch,iteration_ms\n1024,16,4,2,0\n"),
              IsBadInput("runs.csv:2: iteration_ms"));
}

TEST(Plan, LeavesOutNoLayoutThatCouldStillWin) {
  v1::PlanRequest request;
  *request.mutable_run() = ModelRequest("llama3-8b", "world: 64 global_batch: 64");
  MemoryJob job;
  const v1::PlanResult plan = *Plan(request, job.context());
  for (const v1::PlannedLayout& layout : plan.layouts()) {
    EXPECT_GE(layout.has_flow_step_ms() ? layout.flow_step_ms() : layout.analytical_step_ms(),
              plan.layouts(0).flow_step_ms());
  }
  EXPECT_TRUE(plan.layouts(0).has_flow_step_ms());
}

TEST(Plan, FindsNothingWorseThanTryingByHand) {
  v1::PlanRequest request;
  *request.mutable_run() = ModelRequest("llama3-8b", "world: 16 global_batch: 32");
  request.set_confirm(1);
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::PlanResult plan, Plan(request, job.context()));
  const v1::PlannedLayout& best = plan.layouts(0);
  EXPECT_TRUE(best.training().fits());
  EXPECT_LT(plan.fitting(), plan.searched());
  v1::SimulateRequest again = request.run();
  *again.mutable_model()->mutable_layout() = best.training().layout();
  EXPECT_DOUBLE_EQ(Simulated(again).step_ms(), best.analytical_step_ms());
  again.set_backend("flow");
  EXPECT_DOUBLE_EQ(Simulated(again).step_ms(), best.flow_step_ms());
  for (const int tp : {1, 2, 4, 8}) {
    for (const char* rest : {"pp: 2 zero: 1", "zero: 3", "zero: 1 recompute: 'full'"}) {
      const v1::SimulateResult tried = Simulated(ModelRequest(
          "llama3-8b", absl::StrCat("world: 16 global_batch: 32 sequence_parallel: true tp: ", tp, " ", rest)));
      EXPECT_TRUE(!tried.training().fits() || tried.step_ms() >= best.analytical_step_ms()) << tp << rest;
    }
  }
  *request.mutable_run() = ModelRequest("llama3-405b", "world: 8 global_batch: 8");
  EXPECT_THAT(Plan(request, job.context()), IsBadInput("no layout fits"));
}

TEST(Plan, ChoosesABatchThatTheGpusCanShare) {
  v1::PlanRequest request;
  *request.mutable_run() = ModelRequest("llama3-8b", "world: 24 pp: 1 tp: 1 cp: 1 recompute: 'selective'");
  request.set_confirm(0);
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::PlanResult plan, Plan(request, job.context()));
  EXPECT_EQ(plan.layouts(0).training().layout().global_batch(), 384);
  EXPECT_THAT(plan.warnings(), testing::Contains(HasSubstr("--recompute selective has no effect")));
}

TEST(Plan, DoesNotTakeAMeshForASwitch) {
  v1::PlanRequest request;
  *request.mutable_run() =
      ModelRequest("llama3-8b", "world: 8 global_batch: 8 tp: 2 cp: 1 pp: 1", "cluster { preset: 'mi300x' }");
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::PlanResult plan, Plan(request, job.context()));
  EXPECT_NEAR(plan.layouts(0).flow_step_ms() / plan.layouts(0).analytical_step_ms(), 1, 0.02);
}

TEST(CalibrateRuns, SaysThatDimensionsOverrideAPreset) {
  ASSERT_OK_AND_ASSIGN(const auto fit, Fit("model,hidden,heads,layers,global_batch,iteration_s\nllama3-8b,64,4,2,1,1"));
  EXPECT_THAT(fit.warnings(), testing::Contains(HasSubstr("not that preset")));
}

// Two ranks use two of the four cables.
TEST(Report, ColoursTheLinksThatCarryTheLoad) {
  v1::SimulateRequest request = ModelRequest(kSmallGpt, "dp: 2", "backend: 'flow' no_shortcuts: true");
  request.mutable_fabric()->set_spec("switch:4");
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::SimulateResult result, simulate::Simulate(request, job.context()));
  const std::string& svg = job.artifacts().at("fabric.svg");
  const auto count = [&](const std::string& text) {
    return std::vector<std::string>(absl::StrSplit(svg, text)).size() - 1;
  };
  EXPECT_EQ(count("<path"), 4);
  EXPECT_EQ(count("stroke=\"#ddd\""), 2);
  EXPECT_THAT(svg, HasSubstr(absl::StrFormat(">%.3g%%<", 100 * result.busiest_links(0).utilization())));
}

TEST(Report, ShowsTheTimeOfEachGnnLayer) {
  v1::JobResult result;
  for (const int layer : {1, 2}) {
    v1::GnnLayerTime& time = *result.mutable_gnn_infer()->add_layer_times();
    time.set_layer(layer);
    time.set_wall_s(3);
    time.set_waiting_s(1);
  }
  v1::ReportRequest request;
  *request.add_jobs()->mutable_result() = InlineFile("result", result.SerializeAsString());
  MemoryJob job;
  ASSERT_TRUE(Report(request, job.context()).ok());
  EXPECT_THAT(job.artifacts().at("01-layers.svg"), testing::AllOf(HasSubstr("layer 2"), HasSubstr("waiting")));
}

TEST(Report, KeepsTextAsText) {
  v1::JobResult result;
  *result.mutable_simulate() = Simulated(ModelRequest(kSmallGpt, "pp: 2"));
  result.mutable_simulate()->add_warnings("<script>");
  result.mutable_simulate()->mutable_training()->mutable_breakdown(0)->set_name("<script>");
  v1::ReportRequest request;
  request.set_title("</title><script>");
  v1::ReportedJob& reported = *request.add_jobs();
  reported.set_description("<script>");
  *reported.mutable_result() = InlineFile("result", result.SerializeAsString());
  *reported.add_artifacts() = InlineFile("\"><script>.svg", "<svg/>");
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::ReportResult written, Report(request, job.context()));
  EXPECT_EQ(written.charts_size(), 4);
  EXPECT_THAT(job.artifacts().at("report.html"), HasSubstr("&lt;script&gt;"));
  for (const auto& [name, content] : job.artifacts()) EXPECT_THAT(name + content, Not(HasSubstr("<script")));
}

}  // namespace
}  // namespace orrery::planning
