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
                                                   {"launch_us: 85", "launch_us: 40"}}));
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
  EXPECT_GT(fit.calibration().runs().preset_error(), 0.15);
  EXPECT_LT(fit.calibration().runs().fit_error(), 0.03);
  EXPECT_TRUE(fit.runs(20).outlier());
  EXPECT_LT(fit.calibration().runs().held_out_error(), 0.03);

  v1::SimulateRequest unseen = RunOf(2048, 4, 32, 4);
  const double truth = OnSlowerCluster(unseen);
  unseen.clear_cluster();
  *unseen.add_calibrations()->mutable_record() = fit.calibration();
  EXPECT_NEAR(Simulated(unseen).step_ms() / truth, 1, 0.03);

  // Its products reach 0.6 of the peak where 0.86 is usual, so on B200 they fall below that preset's lower share too.
  v1::SimulateRequest elsewhere = ModelRequest("llama3-8b", "", "cluster { preset: 'dgx-b200' }");
  const double usual = Simulated(elsewhere).step_ms();
  *elsewhere.add_calibrations()->mutable_record() = fit.calibration();
  EXPECT_GT(Simulated(elsewhere).step_ms(), 1.15 * usual);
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
              IsBadInput("runs.csv:2: `tp` 3"));
  EXPECT_THAT(Fit("hidden,heads,layers,global_batch,iteration_ms\n1024,16,4,2,0\n"),
              IsBadInput("runs.csv:2: iteration_ms"));
  EXPECT_THAT(Fit("hidden,heads,layers,global_batch,iteration_ms,memory_gib\n1024,16,4,2,50,66000\n"),
              IsBadInput("runs.csv:2: memory_gib"));
}

// Its activations take half as much again, and its kernels are Megatron-LM's.
TEST(CalibrateRuns, LearnsMemoryFromFiguresOrFromRunsThatRanOut) {
  const auto hungry = [](int tp, int micro_batch) {
    v1::SimulateRequest request =
        ModelRequest("llama3-8b", absl::StrCat("world: 8 zero: 1 sequence_parallel: true global_batch: 64 tp: ", tp,
                                               " micro_batch: ", micro_batch));
    *request.mutable_cluster()->mutable_file() = InlineFile(
        "hungry.yaml", absl::StrCat(training::FindPreset("clusters", "dgx-a100")->text, "  activation_scale: 1.5\n"));
    return request;
  };
  for (const bool figures : {true, false}) {
    std::string table =
        "model,gpus,zero,sequence_parallel,global_batch,tp,micro_batch,iteration_ms,memory_gib,outcome\n";
    for (const int tp : {2, 4, 8}) {
      for (const int micro_batch : {1, 2, 4, 8}) {
        const v1::SimulateResult truth = Simulated(hungry(tp, micro_batch));
        const bool fits = truth.training().fits();
        absl::StrAppend(
            &table, "ours.json,8,1,true,64,", tp, ",", micro_batch, ",", fits ? absl::StrCat(truth.step_ms()) : "", ",",
            fits && figures ? absl::StrCat(static_cast<double>(truth.training().memory_bytes()) / kGiB) : "",
            fits ? ",ok\n" : ",OOM\n");
      }
    }
    v1::CalibrateRunsRequest request;
    *request.mutable_runs() = InlineFile("runs.csv", table);
    request.mutable_cluster()->set_preset("dgx-a100");
    request.add_configs()->set_path("ours.json");
    *request.mutable_configs(0)->add_files() =
        InlineFile("ours.json", std::string(training::FindPreset("models", "llama3-8b")->text));
    MemoryJob job;
    ASSERT_OK_AND_ASSIGN(const v1::CalibrateRunsResult fit, calibration::CalibrateRuns(request, job.context()));
    int wrong_before = 0;
    for (const auto& [tp, micro_batch] : {std::pair(2, 1), {2, 2}, {4, 2}, {4, 4}, {8, 4}, {8, 8}}) {
      v1::SimulateRequest run = hungry(tp, micro_batch);
      const v1::TrainingFigures truth = Simulated(run).training();
      run.mutable_cluster()->set_preset("dgx-a100");
      wrong_before += Simulated(run).training().fits() != truth.fits() ? 1 : 0;
      *run.add_calibrations()->mutable_record() = fit.calibration();
      const v1::TrainingFigures learnt = Simulated(run).training();
      EXPECT_EQ(learnt.fits(), truth.fits()) << figures << tp << micro_batch;
      EXPECT_NEAR(static_cast<double>(learnt.memory_bytes()) / static_cast<double>(truth.memory_bytes()), 1,
                  figures ? 0.03 : 0.3);
    }
    EXPECT_GT(wrong_before, 0);
  }
}

v1::PlanResult Planned(const v1::SimulateRequest& run, const std::string& rest = "") {
  v1::PlanRequest request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(rest, &request));
  *request.mutable_run() = run;
  if (!request.clusters().empty()) request.mutable_run()->clear_cluster();
  MemoryJob job;
  const absl::StatusOr<v1::PlanResult> plan = Plan(request, job.context());
  EXPECT_THAT(plan, IsOk());
  return plan.value_or(v1::PlanResult());
}

TEST(Plan, RanksByOneFigureAndKeepsAMargin) {
  const v1::SimulateRequest run = ModelRequest("llama3-8b", "world: 64 global_batch: 128");
  const v1::PlanResult plan = Planned(run, "memory_margin: 0.3");
  EXPECT_TRUE(std::ranges::is_sorted(plan.layouts(), {}, &v1::PlannedLayout::step_ms));
  for (const v1::PlannedLayout& layout : plan.layouts()) {
    const v1::TrainingFigures& training = layout.training();
    EXPECT_GE(layout.memory_headroom(), 0.3);
    EXPECT_NEAR(layout.memory_headroom(),
                1 - static_cast<double>(training.memory_bytes()) / static_cast<double>(training.memory_limit_bytes()),
                1e-9);
    EXPECT_GT(layout.prediction().high_ms(), layout.step_ms());
    EXPECT_EQ(training.layout().schedule(), "1f1b");
    EXPECT_TRUE(training.layout().pp() == 1 || training.layout().zero() < 2);
  }
  EXPECT_EQ(Planned(run, "memory_margin: 0.3 top: 1").layouts(0).options(), plan.layouts(0).options());
}

TEST(Plan, SpeaksEachFrameworksLanguage) {
  const auto launch = [](const std::string& framework, const std::string& more) {
    const v1::SimulateRequest run =
        ModelRequest("qwen3-30b-a3b",
                     "world: 64 tp: 2 cp: 1 pp: 2 ep: 16 etp: 1 interleave: 2 micro_batch: 1 global_batch: 64 "
                     "precision: 'fp8' recompute: 'none' "
                     "dispatcher: 'deepep' stage_layers: '12,13,13,10' " +
                         more,
                     "cluster { preset: 'dgx-h200' } model { framework { preset: '" + framework + "' } }");
    return Planned(run, "top: 1").layouts(0).launch();
  };
  using testing::AllOf;
  EXPECT_THAT(launch("megatron", "zero: 1"),
              AllOf(HasSubstr("--tensor-model-parallel-size 2 --pipeline-model-parallel-size 2 "
                              "--pipeline-model-parallel-layout 'Et*12|t*13|t*13|t*10L'"),
                    HasSubstr("--expert-model-parallel-size 16 --expert-tensor-parallel-size 1"),
                    HasSubstr("--moe-flex-dispatcher-backend deepep"), HasSubstr("--fp8-format hybrid"),
                    HasSubstr("--use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather")));
  EXPECT_THAT(launch("nemo", ""), AllOf(HasSubstr("cfg.model.virtual_pipeline_model_parallel_size = 2\n"),
                                        HasSubstr("cfg.mixed_precision.grad_reduce_in_fp32 = False\n"),
                                        HasSubstr("CommOverlapConfig(tp_comm_overlap=True")));
  EXPECT_THAT(launch("torchtitan", "schedule: 'dualpipe' zero: 3"),
              AllOf(HasSubstr("data_parallel_shard_degree = 16\n"), HasSubstr("local_batch_size = 4\n"),
                    HasSubstr("\"DualPipeV\""), HasSubstr(R"("layers.47", "norm", "output"])")));
  const v1::PlanResult foreign =
      Planned(ModelRequest("llama3-8b", "world: 16 pp: 2 global_batch: 16 schedule: 'gpipe'"), "top: 1");
  EXPECT_EQ(foreign.layouts(0).launch(), "");
  EXPECT_THAT(foreign.warnings(), testing::Contains(HasSubstr("megatron cannot run a `schedule`")));
}

TEST(Plan, AvoidsWhatAFrameworkAssertsAgainst) {
  const v1::PlannedLayout windowed =
      Planned(ModelRequest("gpt-oss-20b", "world: 16 tp: 1 cp: 2 zero: 1 global_batch: 16"), "top: 1").layouts(0);
  EXPECT_THAT(windowed.launch(), HasSubstr("--cp-comm-type a2a"));
  EXPECT_THAT(windowed.launch(), HasSubstr("--cross-entropy-fusion-impl native"));
  EXPECT_THAT(windowed.options(), HasSubstr("--loss fused"));
  EXPECT_THAT(windowed.launch_environment(), testing::ElementsAre("CUDA_DEVICE_MAX_CONNECTIONS=1"));

  const v1::PlanResult without_mtp =
      Planned(ModelRequest("deepseek-v3", "world: 512 tp: 1 cp: 1 pp: 1 ep: 32 global_batch: 512",
                           "model { sequence_length: 2048 framework { preset: 'torchtitan' } }"),
              "top: 1");
  EXPECT_THAT(without_mtp.layouts(0).launch(), HasSubstr("expert_parallel_degree = 32"));
  EXPECT_THAT(without_mtp.warnings(), testing::Contains(HasSubstr("no multi-token prediction")));
}

TEST(Plan, ComparesClustersByTimeAndCost) {
  const v1::SimulateRequest run = ModelRequest("llama3-8b", "world: 16 global_batch: 32 precision: 'fp8'",
                                               "model { run { tokens: 1e11 price: 2 } }");
  v1::JobResult result;
  const v1::PlanResult& plan = *result.mutable_plan() =
      Planned(run,
              "top: 1 clusters { cluster { preset: 'dgx-h100' } } clusters { cluster { preset: 'dgx-a100' } } clusters "
              "{ cluster { preset: 'dgx-b200' } price: 5 }");
  ASSERT_EQ(plan.layouts_size(), 2);
  EXPECT_EQ(plan.layouts(0).training().cluster(), "dgx-b200");
  EXPECT_DOUBLE_EQ(plan.layouts(0).run().cost(), 5 * plan.layouts(0).run().gpu_hours());
  EXPECT_DOUBLE_EQ(plan.layouts(1).run().cost(), 2 * plan.layouts(1).run().gpu_hours());
  EXPECT_THAT(plan.warnings(), testing::Contains(HasSubstr("dgx-a100 is left out")));

  v1::ReportRequest request;
  *request.add_jobs()->mutable_result() = InlineFile("result", result.SerializeAsString());
  MemoryJob job;
  ASSERT_THAT(Report(request, job.context()), IsOk());
  const std::string& page = job.artifacts().at("report.html");
  EXPECT_THAT(page, HasSubstr("llama3-8b on 16 x dgx-b200"));
  EXPECT_LT(page.find(" days"), page.find("MFU"));
}

TEST(Plan, FindsNothingWorseThanTryingByHand) {
  v1::PlanRequest request;
  *request.mutable_run() = ModelRequest("llama3-8b", "world: 16 global_batch: 32");
  request.set_confirm(1);
  request.set_memory_margin(0);
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::PlanResult plan, Plan(request, job.context()));
  const v1::PlannedLayout& best = plan.layouts(0);
  EXPECT_TRUE(best.training().fits());
  EXPECT_LT(plan.fitting(), plan.searched());
  v1::SimulateRequest again = request.run();
  *again.mutable_model()->mutable_layout() = best.training().layout();
  EXPECT_DOUBLE_EQ(Simulated(again).step_ms(), best.step_ms());
  again.set_backend("flow");
  EXPECT_DOUBLE_EQ(Simulated(again).step_ms(), best.flow_step_ms());
  for (const int tp : {1, 2, 4, 8}) {
    for (const char* rest : {"pp: 2 zero: 1", "pp: 2 interleave: 4 zero: 1", "zero: 3", "zero: 1 recompute: 'full'"}) {
      const v1::SimulateResult tried = Simulated(ModelRequest(
          "llama3-8b", absl::StrCat("world: 16 global_batch: 32 sequence_parallel: true tp: ", tp, " ", rest)));
      EXPECT_TRUE(!tried.training().fits() || tried.step_ms() >= best.step_ms()) << tp << rest;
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
  EXPECT_THAT(plan.warnings(), testing::Contains(HasSubstr("`recompute` selective has no effect")));
}

TEST(Plan, DoesNotTakeAMeshForASwitch) {
  v1::PlanRequest request;
  *request.mutable_run() =
      ModelRequest("llama3-8b", "world: 8 global_batch: 8 tp: 2 cp: 1 pp: 1", "cluster { preset: 'mi300x' }");
  request.set_confirm(1);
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
