// Runs that others have measured, predicted from a preset alone. The presets were fitted with these among their runs.
#include "tests/engine/training/requests.h"

namespace orrery::training {
namespace {

struct Published {
  const char* model;
  const char* cluster;
  const char* framework;
  uint32_t sequence;
  const char* layout;
  double step_s;
  double tolerance;
  double memory_gib = 0;
};

constexpr const char* kNemotron15b = R"({"model_type": "nemotron", "hidden_size": 6144, "num_hidden_layers": 32,
  "num_attention_heads": 48, "num_key_value_heads": 8, "intermediate_size": 24576, "vocab_size": 256000})";
constexpr const char* kShortLlama = "hidden=8192,heads=64,kv_heads=8,ffn=28672,layers=12,vocab=128256,style=llama";

constexpr Published kPublished[] = {
    // NVIDIA/dgxc-benchmarking at 85380ff: llama3.1/README.md and nemotron/README.md.
    {"llama3-8b", "dgx-h100", "nemo", 8192, "world: 8 cp: 2 global_batch: 128", 12.27, 0.07},
    {"llama3-8b", "dgx-h100", "nemo", 8192, "world: 64 cp: 2 global_batch: 1024 precision: 'fp8'", 9.48, 0.05},
    {"llama3-70b", "dgx-h100", "nemo", 8192, "world: 512 tp: 4 cp: 2 pp: 4 interleave: 5 global_batch: 1024", 14.67,
     0.05},
    {kNemotron15b, "dgx-h100", "nemo", 4096, "world: 64 tp: 2 micro_batch: 2 global_batch: 256", 2.67, 0.05},
    // NVIDIA-NeMo/Megatron-Bridge at 067f987: docs/performance-summary.md and its archive, from tokens a second.
    {"llama3-8b", "dgx-b200", "nemo", 8192, "world: 8 micro_batch: 2 global_batch: 128 precision: 'mxfp8'", 4.44, 0.05},
    {"llama3-70b", "gb300-nvl72", "nemo", 8192, "world: 64 pp: 4 interleave: 5 global_batch: 256 precision: 'nvfp4'",
     4.49, 0.05},
    {"llama3-70b", "gb200-nvl72", "nemo", 8192, "world: 64 micro_batch: 2 zero: 3 global_batch: 256 precision: 'fp8'",
     7.76, 0.05},
    {"deepseek-v3", "gb200-nvl72", "nemo", 4096,
     "world: 256 pp: 4 interleave: 4 ep: 64 global_batch: 4096 precision: 'mxfp8' mtp: 0", 13.34, 0.15},
    {"qwen3-30b-a3b", "gb300-nvl72", "nemo", 4096, "world: 8 ep: 8 micro_batch: 8 global_batch: 512 precision: 'mxfp8'",
     5.89, 0.15},
    // yanring/Megatron-MoE-ModelZoo at 8017e11: examples/qwen3/readme.md.
    {"qwen3-235b-a22b", "dgx-h100", "megatron", 4096,
     "world: 256 tp: 2 pp: 8 interleave: 4 ep: 32 global_batch: 2048 zero: 1 dispatcher: 'deepep' recompute_modules: "
     "'norm,act'",
     19.7, 0.15},
    // MooreThreads/SimuMax at 4dcaae5: docs/b200/b200_release_v1.2_summary.md.
    {kShortLlama, "dgx-b200", "megatron", 4096,
     "world: 8 tp: 2 sequence_parallel: true global_batch: 32 zero: 1 overlap: false", 1.387, 0.05, 60.68},
    {kShortLlama, "dgx-b200", "megatron", 4096, "world: 8 pp: 2 global_batch: 128 zero: 1 overlap: false", 5.437, 0.05,
     66.55},
    {kShortLlama, "dgx-b200", "megatron", 131072,
     "world: 8 cp: 8 cp_comm: 'a2a' global_batch: 4 zero: 1 overlap: false", 11.30, 0.05, 147.99},
    // Korthikanti et al., arXiv:2205.05198, table 5.
    {"gpt3-175b", "dgx-a100", "megatron", 2048, "tp: 8 pp: 8 interleave: 3 global_batch: 64 recompute: 'full'", 18.13,
     0.05},
};

TEST(Published, RunsAreMetFromPresetsAlone) {
  for (const Published& run : kPublished) {
    SCOPED_TRACE(absl::StrCat(run.model, " on ", run.cluster, ": ", run.layout));
    v1::SimulateRequest request = ModelRequest(run.model, run.layout);
    if (run.model[0] == '{') *request.mutable_model()->mutable_config() = InlineFile("config.json", run.model);
    request.mutable_cluster()->set_preset(run.cluster);
    request.mutable_model()->mutable_framework()->set_preset(run.framework);
    request.mutable_model()->set_sequence_length(run.sequence);
    const v1::SimulateResult result = Simulated(request);
    EXPECT_NEAR(result.step_ms() / 1e3 / run.step_s, 1, run.tolerance);
    EXPECT_THAT(run.step_s * 1e3,
                testing::AllOf(testing::Gt(result.prediction().low_ms()), testing::Lt(result.prediction().high_ms())));
    if (run.memory_gib == 0) continue;
    EXPECT_NEAR(static_cast<double>(result.training().memory_bytes()) / kGiB / run.memory_gib, 1, 0.01);
    EXPECT_TRUE(result.training().fits());
  }
}

}  // namespace
}  // namespace orrery::training
