#include <random>

#include "engine/training/presets.h"
#include "engine/training/training.h"
#include "orrery/v1/planning.pb.h"
#include "tests/engine/training/requests.h"

namespace orrery::training {
namespace {

using testing::Contains;
using testing::HasSubstr;

double Sent(const v1::SimulateResult& result, const std::string& group) {
  double bytes = 0;
  for (const v1::TrainingTraffic& traffic : result.training().traffic()) {
    if (traffic.group() == group) bytes += traffic.sent_bytes();
  }
  return bytes;
}

// The counts are those of the released checkpoints.
TEST(Model, CountsThePublishedParameters) {
  const std::pair<const char*, uint64_t> published[] = {
      {"llama3-8b", 8'030'261'248},
      {"llama3-70b", 70'553'706'496},
      {"llama3-405b", 405'853'388'800},
      {"qwen2.5-7b", 7'615'616'512},
      {"qwen2.5-72b", 72'706'203'648},
      {"mixtral-8x7b", 46'702'792'704},
      {"hidden=768,heads=12,layers=12,seq=1024,vocab=50257", 124'439'808}};
  for (const auto& [name, count] : published) {
    EXPECT_EQ(Simulated(ModelRequest(name, "")).training().parameters(), count) << name;
  }
}

// Korthikanti et al., equation 7.
TEST(Model, CountsTheFlopsOfAGpt) {
  const double b = 4, s = 512, l = 8, h = 1024, v = 4096;
  EXPECT_DOUBLE_EQ(Simulated(ModelRequest(kSmallGpt, "global_batch: 4")).training().model_flops(),
                   72 * b * l * s * h * h * (1 + s / (6 * h) + v / (12 * h * l)));
}

TEST(Model, ReadsAConfigAsItIsSaved) {
  v1::SimulateRequest request = ModelRequest("llama3-8b", "");
  const double step_ms = Simulated(request).step_ms();
  *request.mutable_model()->mutable_config() =
      InlineFile("config.json", absl::StrCat("\xEF\xBB\xBF", FindPreset("models", "llama3-8b")->text, "\r\n"));
  EXPECT_EQ(Simulated(request).step_ms(), step_ms);
  *request.mutable_model()->mutable_config() =
      InlineFile("config.json", "{\"model_type\": \"llama\",\n\"hidden_size\": -4}");
  EXPECT_THAT(TryToSimulate(request), IsBadInput("config.json:2: hidden_size"));
}

TEST(Traffic, EqualsItsClosedForms) {
  const double activation = 2.0 * 512 * 1024, layers = 8;
  // Four all-reduces a layer, and one at each end.
  const double tensor = (4 * layers + 2) * 2 * activation * 3 / 4;
  EXPECT_DOUBLE_EQ(Sent(Simulated(ModelRequest(kSmallGpt, "tp: 4")), "tensor"), tensor);
  // Keys and values are gathered twice and their gradients scattered once.
  EXPECT_DOUBLE_EQ(Sent(Simulated(ModelRequest(kSmallGpt, "cp: 2")), "context"), layers * 3 * 2 * activation / 2);
  const std::string experts = absl::StrCat(kSmallGpt, ",experts=8,active_experts=2");
  EXPECT_DOUBLE_EQ(Sent(Simulated(ModelRequest(experts, "dp: 4 ep: 4")), "expert"),
                   layers * 4 * 2 * activation * 3 / 4);
  // Each of 3 boundaries is crossed both ways by 4 micro-batches, and there are 4 stages.
  EXPECT_DOUBLE_EQ(Sent(Simulated(ModelRequest(absl::StrCat(kSmallGpt, ",style=llama"), "pp: 4")), "pipeline"),
                   3 * 2 * 4 * activation / 4);
  // With 2 micro-batches, in multiples of the 16-bit weights. Gradients have 32 bits.
  for (const auto& [zero, times] : {std::pair(0, 4), {1, 3}, {2, 5}, {3, 8}}) {
    const v1::SimulateResult result =
        Simulated(ModelRequest(kSmallGpt, absl::StrCat("dp: 16 global_batch: 32 zero: ", zero)));
    EXPECT_DOUBLE_EQ(Sent(result, "data"), times * 2.0 * static_cast<double>(result.training().parameters()) * 15 / 16)
        << zero;
  }
}

// Korthikanti et al., table 2, and Megatron-LM's 18 bytes a parameter.
TEST(Memory, EqualsItsClosedForms) {
  const double s = 512, h = 1024, a = 16, t = 4, sbh = s * h;
  const auto first_stage = [](const std::string& layout) {
    return Simulated(ModelRequest(kSmallGpt, layout)).training().stages(0);
  };
  // The first stage holds as many activations as the whole model has for one micro-batch.
  EXPECT_EQ(first_stage("tp: 4 pp: 2").activation_bytes(), 8 * sbh * (10 + 24 / t + 5 * a * s / (h * t)));
  EXPECT_EQ(first_stage("tp: 4 pp: 2 sequence_parallel: true").activation_bytes(), 8 * sbh * (34 + 5 * a * s / h) / t);
  EXPECT_EQ(first_stage("pp: 2 global_batch: 8 schedule: 'gpipe'").activation_bytes(),
            4 * first_stage("pp: 2 global_batch: 8").activation_bytes());
  const auto parameters = static_cast<int64_t>(Simulated(ModelRequest(kSmallGpt, "")).training().parameters());
  const v1::StageFigures whole = first_stage("dp: 4");
  EXPECT_EQ(whole.weight_bytes() + whole.gradient_bytes() + whole.optimizer_bytes(), 18 * parameters);
  EXPECT_EQ(first_stage("dp: 4 zero: 1").optimizer_bytes(), 3 * parameters);

  const v1::SimulateResult large = Simulated(ModelRequest("llama3-70b", "tp: 8"));
  EXPECT_FALSE(large.training().fits());
  EXPECT_THAT(large.warnings(), Contains(HasSubstr("does not fit")));
}

TEST(Folding, GivesWayToAStraggler) {
  const std::string model = "hidden=4096,heads=16,layers=4,seq=2048";
  const std::string layout = "dp: 4 micro_batch: 8";  // so that no kernel waits for the CPU
  const v1::SimulateResult even = Simulated(ModelRequest(model, layout));
  const v1::SimulateResult slow = Simulated(ModelRequest(model, layout, "slow_ranks { rank: 3 factor: 2 }"));
  EXPECT_EQ(slow.wall_ns(), even.wall_ns() + even.ranks(3).compute_ns());
  EXPECT_EQ(even.effort().simulated_ranks(), 1);
  EXPECT_EQ(slow.effort().simulated_ranks(), 2);
}

// Simulates the files that `run` generates.
v1::SimulateRequest FilesOf(const v1::SimulateRequest& run) {
  v1::GenerateRequest request;
  *request.mutable_run() = run;
  MemoryJob job;
  const absl::StatusOr<v1::GenerateResult> written = Generate(request, job.context());
  EXPECT_THAT(written, IsOk());
  v1::SimulateRequest replay;
  for (uint32_t rank = 0; written.ok() && rank < written->world(); ++rank) {
    const std::string name = absl::StrCat("et.", written->tag(), ".", rank, ".et");
    *replay.mutable_traces()->add_files() = InlineFile(name, job.artifacts().at(name));
  }
  *replay.mutable_comm_group() = InlineFile("groups.json", job.artifacts().at("comm_groups.json"));
  *replay.mutable_cluster() = run.cluster();
  return replay;
}

TEST(Generate, WritesFilesThatSimulateAlike) {
  v1::SimulateRequest run = ModelRequest(kSmallGpt, "tp: 2 pp: 2 dp: 2 zero: 1");
  const v1::SimulateRequest files = FilesOf(run);
  run.set_no_shortcuts(true);
  EXPECT_EQ(Simulated(files).wall_ns(), Simulated(run).wall_ns());
}

TEST(Generate, WritesFilesThatExpandToTheLargerModel) {
  std::mt19937 dice(3);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 24; ++round) {
    const bool experts = round % 4 == 0;
    const uint32_t tp = 1 << dice() % 2;
    const uint32_t pp = 1 << dice() % 2;
    const uint32_t cp = experts ? 1 : 1 << dice() % 2;
    const uint32_t dp = experts ? 4 : 2;
    const uint32_t more = dp << (1 + dice() % 3);
    const std::string rest = absl::StrCat("tp: ", tp, " pp: ", pp, " cp: ", cp, " zero: ", dice() % (pp > 1 ? 2 : 4),
                                          experts ? " ep: 2" : "", " micro_batch: 1");
    const auto with = [&](uint32_t replicas) {
      return ModelRequest(experts ? "gpt-oss-20b" : "llama3-8b",
                          absl::StrCat(rest, " dp: ", replicas, " global_batch: ", 2 * replicas));
    };
    v1::SimulateRequest files = FilesOf(with(dp));
    files.set_virtual_world(tp * pp * cp * more);
    EXPECT_NEAR(Simulated(files).step_ms() / Simulated(with(more)).step_ms(), 1, 0.03) << rest << " to dp " << more;
  }
}

TEST(Generate, WritesFilesThatCannotReplicateExpertsWithoutTheirGradients) {
  v1::SimulateRequest files = FilesOf(ModelRequest("gpt-oss-20b", "dp: 4 ep: 4"));
  files.set_virtual_world(8);
  EXPECT_THAT(TryToSimulate(files), IsBadInput("has each expert once"));
  files.set_grow("expert");
  EXPECT_EQ(Simulated(files).layout().groups(0).expanded_ranks(), 8);
}

TEST(Generate, WarnsAsASimulationDoes) {
  v1::GenerateRequest request;
  *request.mutable_run() = ModelRequest("llama3-70b", "schedule: 'gpipe'", "cluster { host_bits_per_second: 1e9 }");
  MemoryJob job;
  ASSERT_OK_AND_ASSIGN(const v1::GenerateResult written, Generate(request, job.context()));
  EXPECT_THAT(written.warnings(),
              testing::ElementsAre(HasSubstr("`schedule` has no effect"),
                                   HasSubstr("`host_bits_per_second` has no effect"), HasSubstr("does not fit")));
}

TEST(Log, IsWholeWhenWrittenInPieces) {
  MemoryJob job;
  ASSERT_THAT(simulate::Simulate(ModelRequest(kSmallGpt, "dp: 2048"), job.context()), IsOk());
  EXPECT_THAT(std::vector<std::string>(absl::StrSplit(job.artifacts().at("stdout.log"), "] finished")),
              testing::SizeIs(2048 + 1));
}

TEST(WhatIf, EqualsBuyingIt) {
  const v1::SimulateResult result =
      Simulated(ModelRequest(kSmallGpt, "tp: 8 dp: 4", "what_if: true cluster { host_bits_per_second: 1e10 }"));
  const double bought_ms =
      Simulated(ModelRequest(kSmallGpt, "tp: 8 dp: 4", "cluster { host_bits_per_second: 2e10 }")).step_ms();
  ASSERT_EQ(result.upgrades_size(), 6);
  EXPECT_EQ(result.upgrades(0).change(), "twice the bandwidth everywhere");
  EXPECT_EQ(result.upgrades(1).change(), "twice the bandwidth from each GPU to the network");
  EXPECT_NEAR(result.upgrades(1).step_ms(), bought_ms, 1e-5);
  EXPECT_NEAR(result.upgrades(1).saving(), 1 - bought_ms / result.step_ms(), 1e-6);
  EXPECT_EQ(result.step_ms(),
            Simulated(ModelRequest(kSmallGpt, "tp: 8 dp: 4", "cluster { host_bits_per_second: 1e10 }")).step_ms());
}

TEST(Inputs, AreRefusedWithTheirCause) {
  const std::pair<const char*, const char*> layouts[] = {
      {"tp: 3", "`tp` 3 does not divide the 16 attention heads"},
      {"tp: 2 world: 9", "does not divide the 9 GPUs"},
      {"dp: 4 global_batch: 6", "`global_batch` 6 is not a multiple"},
      {"pp: 4 interleave: 2 global_batch: 6", "`pp` 4 does not divide the 6 micro-batches"},
      {"pp: 16", "more chunks than the 8 layers"},
      {"dp: 2 ep: 2", "`ep` needs experts"},
      {"recompute: 'some'", "not none, selective or full"}};
  for (const auto& [layout, message] : layouts)
    EXPECT_THAT(TryToSimulate(ModelRequest(kSmallGpt, layout)), IsBadInput(message));
  EXPECT_THAT(TryToSimulate(ModelRequest(kSmallGpt, "dp: 4000000000 pp: 4000000000")), IsOverLimit("GPUs"));
  EXPECT_THAT(TryToSimulate(ModelRequest("llama", "")), IsBadInput("llama3-405b"));
  EXPECT_THAT(TryToSimulate(ModelRequest("hidden=8,head=2", "")), IsBadInput("'head' is not one of"));
  v1::SimulateRequest request = ModelRequest(kSmallGpt, "");
  *request.mutable_cluster()->mutable_file() = InlineFile("ours.yaml", "gpu:\n  tflops: 1\n  memroy: 1GiB\n");
  EXPECT_THAT(TryToSimulate(request), IsBadInput("ours.yaml:3: memroy"));
}

TEST(Clusters, AllRunAtAnySize) {
  for (const char* name : {"dgx-a100", "dgx-a100-40gb", "dgx-h100", "dgx-h200", "hgx-h800", "dgx-b200", "dgx-b300",
                           "gb200-nvl72", "gb300-nvl72", "mi300x"}) {
    for (const int gpus : {1, 6, 12, 100}) {
      const std::string cluster = absl::StrCat("cluster { preset: '", name, "' }");
      const v1::SimulateResult result =
          Simulated(ModelRequest("llama3-8b", absl::StrCat("zero: 3 world: ", gpus), cluster));
      EXPECT_EQ(result.ranks_size(), gpus);
      EXPECT_LT(result.prediction().low_ms(), result.step_ms());
      EXPECT_GT(result.prediction().high_ms(), result.step_ms());
      EXPECT_THAT(result.training().mfu(), testing::AllOf(testing::Gt(0.05), testing::Lt(0.86))) << name << gpus;
    }
  }
}

}  // namespace
}  // namespace orrery::training
