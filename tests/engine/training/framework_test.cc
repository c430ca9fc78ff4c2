// What frameworks do with a step: precision, overlap, experts, recomputation, adapters, and the whole run.
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "absl/strings/str_replace.h"
#include "engine/training/dispatch.h"
#include "engine/training/presets.h"
#include "tests/engine/training/requests.h"

namespace orrery::training {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr const char* kSmallLlama = "hidden=4096,heads=32,kv_heads=4,ffn=8192,layers=8,seq=8192,vocab=8192,style=llama";
constexpr const char* kSmallExperts =
    "hidden=4096,heads=32,ffn=2048,layers=8,seq=8192,vocab=8192,experts=32,active_experts=8,style=llama";
constexpr double kTokens = 8192;
constexpr double kHidden = 4096;

v1::SimulateResult OnH100(const std::string& model, const std::string& layout, const std::string& rest = "") {
  return Simulated(ModelRequest(model, layout, "cluster { preset: 'dgx-h100' } " + rest));
}

double SentIn(const v1::SimulateResult& result, const std::string& group, const std::string& kind) {
  for (const v1::TrainingTraffic& traffic : result.training().traffic()) {
    if (traffic.group() == group && traffic.kind() == kind) return traffic.sent_bytes();
  }
  return 0;
}

TEST(Precision, HalvesWhatIsGatheredAndKeptForProducts) {
  const std::string layout = "tp: 2 dp: 2 zero: 1 sequence_parallel: true ";
  const v1::SimulateResult wide = OnH100(kSmallLlama, layout);
  const v1::SimulateResult narrow = OnH100(kSmallLlama, layout + "precision: 'fp8'");
  EXPECT_THAT(wide.step_ms() / narrow.step_ms(), testing::AllOf(testing::Gt(1.1), testing::Lt(2)));
  // A layer gathers six times, and sends half of each.
  EXPECT_DOUBLE_EQ(SentIn(wide, "tensor", "all_gather") - SentIn(narrow, "tensor", "all_gather"),
                   8 * 6 * kTokens * kHidden / 2);
  EXPECT_EQ(SentIn(wide, "tensor", "reduce_scatter"), SentIn(narrow, "tensor", "reduce_scatter"));
  const double matrices = 8 * (kHidden * (2 * 4096 + 2 * 512) + 3 * kHidden * 8192);
  EXPECT_DOUBLE_EQ(SentIn(wide, "data", "all_gather") - SentIn(narrow, "data", "all_gather"), matrices / 2 / 2);
  EXPECT_LT(narrow.training().stages(0).activation_bytes(), wide.training().stages(0).activation_bytes());
  EXPECT_THAT(TryToSimulate(ModelRequest(kSmallLlama, "precision: 'fp8'")), IsBadInput("dgx-a100 do not have it"));
}

TEST(Framework, GivesDefaultsThatAFlagOverrides) {
  const std::string nemo = "model { framework { preset: 'nemo' } }";
  const v1::TrainingFigures tuned = OnH100(kSmallLlama, "tp: 2 dp: 2", nemo).training();
  EXPECT_TRUE(tuned.layout().tp_overlap());
  EXPECT_EQ(tuned.stages(0).gradient_bytes(), tuned.stages(0).weight_bytes());
  EXPECT_FALSE(OnH100(kSmallLlama, "tp: 2 dp: 2 tp_overlap: false", nemo).training().layout().tp_overlap());

  v1::SimulateRequest request = ModelRequest(kSmallLlama, "");
  const auto copy = [&](std::string_view from, std::string_view to) {
    *request.mutable_model()->mutable_framework()->mutable_file() =
        InlineFile("ours.yaml", absl::StrReplaceAll(FindPreset("frameworks", "megatron")->text, {{from, to}}));
    return TryToSimulate(request);
  };
  EXPECT_EQ(copy("optimizer_bytes: 12", "optimizer_bytes: 8")->training().stages(0).optimizer_bytes(),
            8 * Simulated(request).training().parameters());
  EXPECT_THAT(copy("fused_accumulation", "fuse_accumulation"), IsBadInput("fuse_accumulation: is not one of"));
}

TEST(Framework, EveryKeyHasAnEffect) {
  v1::SimulateRequest request =
      ModelRequest("hidden=1024,heads=8,layers=4,seq=1024,vocab=32768,experts=8,active_experts=2,style=llama",
                   "pp: 2 dp: 16 ep: 4 zero: 3 precision: 'fp8' dispatcher: 'deepep' micro_batch: 64",
                   "cluster { preset: 'dgx-h100' }");
  const auto with = [&](const std::string& text) {
    *request.mutable_model()->mutable_framework()->mutable_file() = InlineFile("ours.yaml", text);
    const v1::SimulateResult result = Simulated(request);
    return std::tuple(result.step_ms(), result.training().memory_bytes(), result.prediction().low_ms(),
                      result.prediction().high_ms());
  };
  const auto usual = with("name: ours\n");
  for (const char* key :
       {"state: {weight_bytes: 4}", "state: {gradient_bytes: 2}", "state: {optimizer_bytes: 8}",
        "state: {narrow_weights: false}", "state: {reshards_in_pipeline: false}", "defaults: {loss: plain}",
        "kernels: {fused_accumulation: false}", "kernels: {narrow_dispatch: true}", "kernels: {memory_passes: 9}",
        "kernels: {expert_passes: 30}", "kernels: {cast_passes: 30}", "kernels: {launch_share: 3}",
        "range: {experts_low: 0.1}", "range: {experts_high: 9}", "defaults: {recompute: full}"}) {
    EXPECT_NE(with(key), usual) << key;
  }
}

TEST(Overlap, HidesMostOfEachExchangeAndCostsTheKernels) {
  const std::tuple<const char*, const char*, const char*, const char*> cases[] = {
      {kSmallLlama, "tp: 4 sequence_parallel: true micro_batch: 4", "tp_overlap", "tensor"},
      {kSmallExperts, "dp: 8 ep: 8 global_batch: 256 micro_batch: 2", "ep_overlap", "expert"},
      {kSmallLlama, "dp: 16 pp: 2 interleave: 2 global_batch: 256", "pp_overlap", "pipeline"},
      {kSmallLlama, "dp: 32 zero: 1 micro_batch: 2", "overlap", "data"}};
  for (const auto& [model, layout, flag, activity] : cases) {
    const v1::SimulateResult off = OnH100(model, absl::StrCat(layout, " ", flag, ": false"));
    const v1::SimulateResult on = OnH100(model, absl::StrCat(layout, " ", flag, ": true"));
    EXPECT_LT(on.step_ms(), off.step_ms()) << flag;
    EXPECT_LT(TimeIn(on, activity), TimeIn(off, activity) / 2) << flag;
    EXPECT_GE(TimeIn(on, "shared processors"), TimeIn(off, "shared processors")) << flag;
    EXPECT_EQ(TimeIn(on, "shared processors") > 0, std::string_view(flag) != "pp_overlap") << flag;
  }
}

TEST(Overlap, NeverSlowsAPipeline) {
  std::mt19937 dice(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp): seeded, so that a failure repeats.
  for (int round = 0; round < 12; ++round) {
    const std::string layout =
        absl::StrCat("global_batch: 512 tp: ", 1 << dice() % 3, " pp: ", 2 << dice() % 2, " dp: ", 2 << dice() % 5,
                     " interleave: ", 1 + dice() % 2, " zero: ", dice() % 4);
    EXPECT_LE(OnH100(kSmallLlama, layout + " overlap: true").step_ms(),
              1.01 * OnH100(kSmallLlama, layout + " overlap: false").step_ms())
        << layout;
  }
}

TEST(Experts, FoldOverTheTensorParallelRanks) {
  const v1::SimulateResult folded = OnH100(kSmallExperts, "world: 16 tp: 2 ep: 16");
  EXPECT_EQ(folded.training().layout().etp(), 1);
  EXPECT_TRUE(folded.training().layout().sequence_parallel());
  const double routed = 8 * kTokens / 2 * kHidden * 2;
  EXPECT_DOUBLE_EQ(SentIn(folded, "expert", "all_to_all"), 8 * 4 * routed * 15 / 16);
  const v1::SimulateResult split = OnH100(kSmallExperts, "world: 16 tp: 2 ep: 8 sequence_parallel: true");
  EXPECT_EQ(split.training().layout().etp(), 2);
  EXPECT_EQ(split.training().stages(0).weight_bytes(), folded.training().stages(0).weight_bytes());
  EXPECT_DOUBLE_EQ(SentIn(split, "expert tensor", "all_gather"), 8 * 2 * routed);
  EXPECT_DOUBLE_EQ(
      SentIn(OnH100(kSmallExperts, "world: 16 tp: 2 ep: 16 expert_imbalance: 1.5"), "expert", "all_to_all"),
      1.5 * SentIn(folded, "expert", "all_to_all"));
  EXPECT_THAT(TryToSimulate(ModelRequest(kSmallExperts, "world: 16 ep: 16 etp: 2")), IsBadInput("ep x etp = 32"));
}

TEST(Experts, ReachAsManyPlacesAsDrawnTokensDo) {
  std::mt19937 dice(3);  // NOLINT(cert-msc32-c,cert-msc51-cpp): seeded, so that a failure repeats.
  constexpr int kDraws = 4000;
  for (const Experts& experts :
       {Experts{.count = 128, .active = 8}, {.count = 256, .active = 8, .groups = 8, .active_groups = 4}}) {
    for (const int64_t places : {2, 4, 8, 32}) {
      double reached = 0;
      for (int draw = 0; draw < kDraws; ++draw) {
        std::vector<int64_t> groups(experts.groups);
        std::iota(groups.begin(), groups.end(), 0);
        std::ranges::shuffle(groups, dice);
        std::vector<int64_t> open;
        for (int64_t expert = 0; expert < experts.count; ++expert) {
          if (groups[expert / (experts.count / experts.groups)] < experts.active_groups) open.push_back(expert);
        }
        std::ranges::shuffle(open, dice);
        std::set<int64_t> hit;
        for (const int64_t expert : std::span(open).first(experts.active))
          hit.insert(expert / (experts.count / places));
        reached += static_cast<double>(hit.size());
      }
      EXPECT_NEAR(PlacesReached(experts, places) / (reached / kDraws), 1, 0.04) << experts.groups << " " << places;
    }
  }
  // Nearly every token has an expert in each of two hosts, and crosses to the other once instead of four times.
  const auto network = [](const std::string& dispatcher) {
    return OnH100(kSmallExperts, "dp: 16 ep: 16 dispatcher: '" + dispatcher + "'");
  };
  EXPECT_NEAR(SentIn(network("alltoall"), "expert", "all_to_all") / SentIn(network("deepep"), "expert", "all_to_all"),
              4, 0.01);
}

TEST(Attention, RepeatsKeysForMoreRanksThanHeadsOfThem) {
  const auto weights = [](int tp) {
    return static_cast<double>(OnH100(kSmallLlama, absl::StrCat("tp: ", tp)).training().stages(0).weight_bytes());
  };
  const double norms = 2 * 17 * kHidden;
  EXPECT_DOUBLE_EQ(8 * (weights(8) - norms) - (weights(1) - norms), 2 * 8 * kHidden * 2 * 4 * 128);
}

TEST(Attention, IsSharedByARingOrByAllToAlls) {
  const double kv = kTokens * 2 * 4 * 128 * 2;
  const v1::SimulateResult ring = OnH100(kSmallLlama, "cp: 4");
  EXPECT_DOUBLE_EQ(SentIn(ring, "context", "all_gather"), 8 * 2 * kv * 3 / 4);
  EXPECT_LT(TimeIn(ring, "context"), TimeIn(OnH100(kSmallLlama, "cp: 4 cp_comm: 'allgather'"), "context") / 2);
  EXPECT_DOUBLE_EQ(SentIn(OnH100(kSmallLlama, "cp: 4 cp_comm: 'a2a'"), "context", "all_to_all"),
                   8 * 2 * (2 * kTokens * kHidden * 2 + kv) / 4 * 3 / 4);
}

TEST(Recomputation, TradesEachModulesOutputForItsTime) {
  const v1::SimulateResult all = OnH100(kSmallLlama, "");
  for (const auto& [module, width] :
       {std::pair("layernorm", 2 * 4096), {"act", 8192}, {"qkv", 5120}, {"mlp", 3 * 8192}}) {
    const v1::SimulateResult fewer = OnH100(kSmallLlama, absl::StrCat("recompute_modules: '", module, "'"));
    EXPECT_EQ(all.training().stages(0).activation_bytes() - fewer.training().stages(0).activation_bytes(),
              8 * kTokens * width * 2)
        << module;
    EXPECT_NEAR(fewer.step_ms() - all.step_ms(), TimeIn(fewer, "recompute"), 1e-6);
    EXPECT_GT(TimeIn(fewer, "recompute"), 0);
  }
  EXPECT_THAT(OnH100(kSmallLlama, "recompute_modules: 'moe'").warnings(), Contains(HasSubstr("no such module")));
}

TEST(Stages, TakeTheLayersThatTheyAreGiven) {
  const v1::SimulateResult result = OnH100(kSmallLlama, "pp: 2 interleave: 2 stage_layers: '3,2,3,0'");
  EXPECT_EQ(result.training().stages(0).layers(), 6);
  EXPECT_EQ(result.training().stages(1).layers(), 2);
  EXPECT_THAT(TryToSimulate(ModelRequest(kSmallLlama, "pp: 2 stage_layers: '3,4'")),
              IsBadInput("7 layers in 2 chunks"));
  const auto bubble = [](const std::string& schedule) {
    return OnH100(kSmallLlama, "pp: 4 global_batch: 8 schedule: '" + schedule + "'").training().bubble();
  };
  EXPECT_LT(bubble("zero-bubble"), 0.8 * bubble("1f1b"));
  EXPECT_LT(bubble("dualpipe"), 0.8 * bubble("1f1b"));
}

TEST(MultiTokenPrediction, AddsALayerAndASecondLoss) {
  const v1::TrainingFigures plain = OnH100(kSmallLlama, "").training();
  const v1::TrainingFigures more = OnH100(kSmallLlama, "mtp: 1").training();
  const double layer = kHidden * (2 * 4096 + 2 * 512) + 3 * kHidden * 8192;
  EXPECT_EQ(more.parameters(), plain.parameters());
  EXPECT_DOUBLE_EQ(more.stages(0).weight_bytes() - plain.stages(0).weight_bytes(),
                   2 * (layer + 2 * kHidden * kHidden + 5 * kHidden));
  EXPECT_DOUBLE_EQ(more.model_flops() - plain.model_flops(),
                   6 * kTokens * (layer + 2 * kHidden * kHidden + 8192 * kHidden + 2 * kTokens * kHidden));
}

TEST(MultiTokenPrediction, TakesTheRoomOfTwoLayersOnTheLastStage) {
  const v1::TrainingFigures figures = OnH100(kSmallLlama, "pp: 2 mtp: 1").training();
  EXPECT_EQ(figures.stages(0).layers(), 5);
  EXPECT_EQ(figures.stages(1).layers(), 3);
}

TEST(Loss, KeepsTheLogitsIn16BitsOrIn32) {
  const auto kept = [](const std::string& loss) {
    return OnH100(kSmallLlama, "loss: '" + loss + "'").training().stages(0).activation_bytes();
  };
  EXPECT_DOUBLE_EQ(kept("fused") - kept("in-place"), 2 * kTokens * 8192);
  EXPECT_EQ(kept("plain"), kept("fused"));
}

TEST(ZeroBubble, IsNoSlowerWhereTheCpuHardlyKeepsUp) {
  const auto step = [](const std::string& schedule) {
    return Simulated(ModelRequest("mixtral-8x7b",
                                  "pp: 2 cp: 2 dp: 2 ep: 2 zero: 1 global_batch: 32 schedule: '" + schedule + "'",
                                  "cluster { preset: 'gb200-nvl72' } model { sequence_length: 4096 }"))
        .step_ms();
  };
  EXPECT_LT(step("zero-bubble"), step("1f1b"));
}

TEST(Lora, TrainsAndExchangesOnlyItsAdapters) {
  const v1::SimulateResult tuned = OnH100(kSmallLlama, "dp: 2 lora_rank: 16");
  const double adapters = 8 * 16 * ((4096 + 5120) + (4096 + 4096) + (4096 + 2 * 8192) + (8192 + 4096));
  EXPECT_EQ(tuned.training().stages(0).optimizer_bytes(), 12 * adapters);
  EXPECT_DOUBLE_EQ(SentIn(tuned, "data", "all_reduce"), 4 * adapters);
  EXPECT_LT(tuned.step_ms(), 0.9 * OnH100(kSmallLlama, "dp: 2").step_ms());
}

TEST(Offload, TradesTheOptimizersStateForTheCpusTime) {
  const v1::SimulateResult result = OnH100(kSmallLlama, "offload_optimizer: true");
  EXPECT_EQ(result.training().stages(0).optimizer_bytes(), 0);
  // Eight GPUs share 300 GB/s of memory, and a parameter takes 30 bytes of that.
  EXPECT_NEAR(TimeIn(result, "optimizer") / (static_cast<double>(result.training().parameters()) * 30 * 8 / 300e6), 1,
              0.01);
}

TEST(Racks, AreSharedOutEvenly) {
  const auto exchange_ms = [](int gpus) {
    const v1::SimulateResult result =
        Simulated(ModelRequest(kSmallExperts, absl::StrCat("ep: 32 dp: ", gpus), "cluster { preset: 'gb200-nvl72' }"));
    return TimeIn(result, "expert");
  };
  EXPECT_NEAR(exchange_ms(256) / exchange_ms(32), 1, 1e-6);
}

TEST(WholeRun, IsArithmeticWithoutFailuresAndDalysFormulaWithThem) {
  const std::string run = "model { run { tokens: 3e12 price: 2 ";
  const v1::SimulateResult calm = OnH100(kSmallLlama, "dp: 64", run + "} }");
  const double work_s = std::ceil(3e12 / 64 / kTokens) * calm.step_ms() / 1e3;
  EXPECT_NEAR(calm.run().days() * 86400 / work_s, 1, 1e-9);
  EXPECT_NEAR(calm.run().cost() / (work_s / 3600 * 64 * 2), 1, 1e-9);
  EXPECT_NEAR(calm.run().high_days() / calm.run().days(), calm.prediction().high_ms() / calm.step_ms(), 1e-9);
  EXPECT_DOUBLE_EQ(calm.run().checkpoint_bytes(), 14.0 * static_cast<double>(calm.training().parameters()));

  for (const double between_s : {1800.0, 72000.0, 500000.0}) {
    const v1::RunFigures rough =
        OnH100(kSmallLlama, "dp: 64",
               absl::StrCat(run, "checkpoint_ns: 60e9 restart_ns: 300e9 gpu_mtbf_ns: ", between_s * 64e9, "} }"))
            .run();
    const double interval_s = rough.checkpoint_interval_s();
    const double expected_s =
        between_s * std::exp(300 / between_s) * std::expm1((interval_s + 60) / between_s) * work_s / interval_s;
    EXPECT_NEAR((rough.days() * 86400 - work_s) / (expected_s - work_s), 1, 0.03) << between_s;
    EXPECT_NEAR(interval_s / std::sqrt(2 * 60 * between_s), 1, 0.1);
  }
  EXPECT_THAT(TryToSimulate(ModelRequest(kSmallLlama, "dp: 64", run + "gpu_mtbf_ns: 600e9 } }")),
              IsBadInput("can never finish"));
  EXPECT_THAT(OnH100(kSmallLlama, "", "model { run { price: 2 } }").warnings(), Contains(HasSubstr("needs `tokens`")));
}

}  // namespace
}  // namespace orrery::training
