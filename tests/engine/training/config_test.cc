// Hugging Face configurations, with the published figures of each family.
#include "absl/strings/str_replace.h"
#include "tests/engine/training/requests.h"

namespace orrery::training {
namespace {

constexpr const char* kMistral = R"("model_type": "mistral", "hidden_size": 4096, "intermediate_size": 14336,
  "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 32000,
  "sliding_window": 4096)";
constexpr const char* kGemma2 = R"("model_type": "gemma2", "hidden_size": 3584, "intermediate_size": 14336,
  "num_hidden_layers": 42, "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 256, "vocab_size": 256000,
  "sliding_window": 4096)";
constexpr const char* kDeepSeek3 = R"("model_type": "deepseek_v3", "hidden_size": 7168, "intermediate_size": 18432,
  "moe_intermediate_size": 2048, "num_hidden_layers": 61, "num_attention_heads": 128, "num_key_value_heads": 128,
  "n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8, "first_k_dense_replace": 3,
  "moe_layer_freq": 1, "kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
  "v_head_dim": 128, "vocab_size": 129280)";

v1::SimulateRequest ConfigRequest(const std::string& keys, const std::string& layout = "", uint32_t sequence = 0) {
  v1::SimulateRequest request = ModelRequest("", layout);
  *request.mutable_model()->mutable_config() = InlineFile("config.json", absl::StrCat("{", keys, "}"));
  request.mutable_model()->set_sequence_length(sequence);
  return request;
}

TEST(Config, CountsTheParametersOfEachFamily) {
  const std::pair<const char*, uint64_t> published[] = {
      {kMistral, 7'241'732'096},
      {kGemma2, 9'241'705'984},
      {kDeepSeek3, 671'026'404'352},
      {R"("model_type": "gpt2", "n_embd": 1600, "n_head": 25, "n_layer": 48, "n_positions": 1024, "n_inner": null,
          "vocab_size": 50257)",
       1'557'611'200},
      {R"("model_type": "llama", "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
          "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256, "tie_word_embeddings": true)",
       1'235'814'400},
      {R"("model_type": "gemma", "hidden_size": 3072, "intermediate_size": 24576, "num_hidden_layers": 28,
          "num_attention_heads": 16, "head_dim": 256, "vocab_size": 256000)",
       8'537'680'896},
      {R"("model_type": "gemma3_text", "hidden_size": 1152, "intermediate_size": 6912, "num_hidden_layers": 26,
          "num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 256, "vocab_size": 262144)",
       999'885'952},
      {R"("model_type": "qwen3_moe", "hidden_size": 2048, "intermediate_size": 6144, "moe_intermediate_size": 768,
          "num_hidden_layers": 48, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128,
          "num_experts": 128, "num_experts_per_tok": 8, "mlp_only_layers": [], "vocab_size": 151936)",
       30'532'122'624},
      {R"("model_type": "qwen2_moe", "hidden_size": 2048, "moe_intermediate_size": 1408, "num_hidden_layers": 24,
          "shared_expert_intermediate_size": 5632, "num_attention_heads": 16, "num_experts": 60,
          "num_experts_per_tok": 4, "decoder_sparse_step": 1, "vocab_size": 151936)",
       14'315'784'192},
      {R"("model_type": "deepseek_v2", "hidden_size": 2048, "intermediate_size": 10944, "moe_intermediate_size": 1408,
          "num_hidden_layers": 27, "num_attention_heads": 16, "n_routed_experts": 64, "n_shared_experts": 2,
          "num_experts_per_tok": 6, "first_k_dense_replace": 1, "kv_lora_rank": 512, "q_lora_rank": null,
          "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "vocab_size": 102400)",
       15'706'484'224},
      // These as transformers 5.17 counts them.
      {R"("model_type": "llama4_text", "hidden_size": 5120, "num_hidden_layers": 48, "num_attention_heads": 40,
          "num_key_value_heads": 8, "intermediate_size": 8192, "vocab_size": 202048, "num_local_experts": 16)",
       107'769'861'120},
      {R"("model_type": "llama4_text", "hidden_size": 5120, "num_hidden_layers": 48, "num_attention_heads": 40,
          "num_key_value_heads": 8, "intermediate_size": 8192, "vocab_size": 202048, "num_local_experts": 128,
          "interleave_moe_layer_step": 2)",
       400'711'848'960},
      {R"("model_type": "gemma3_text", "hidden_size": 3840, "num_hidden_layers": 48, "num_attention_heads": 16,
          "num_key_value_heads": 8, "intermediate_size": 15360)",
       11'766'034'176},
      {R"("model_type": "glm4_moe", "hidden_size": 4096, "num_hidden_layers": 46, "num_attention_heads": 96,
          "num_key_value_heads": 8, "intermediate_size": 10944, "vocab_size": 151552, "head_dim": 128,
          "attention_bias": true, "moe_intermediate_size": 1408, "n_routed_experts": 128, "num_experts_per_tok": 8)",
       106'852'245'504},
      {R"("model_type": "minimax_m2", "hidden_size": 3072, "num_hidden_layers": 62, "num_attention_heads": 48,
          "num_key_value_heads": 8, "intermediate_size": 1536, "vocab_size": 200064, "num_experts_per_tok": 8)",
       228'689'748'992},
      {R"("model_type": "minimax", "hidden_size": 6144, "num_hidden_layers": 8, "num_attention_heads": 64,
          "num_key_value_heads": 8, "intermediate_size": 9216, "vocab_size": 200064, "head_dim": 128,
          "num_local_experts": 32, "num_experts_per_tok": 2, "layer_types": ["linear_attention",
          "linear_attention", "linear_attention", "linear_attention", "linear_attention", "linear_attention",
          "linear_attention", "full_attention"])",
       47'821'518'848},
      {R"("model_type": "nemotron", "hidden_size": 6144, "num_hidden_layers": 32, "num_attention_heads": 48,
          "num_key_value_heads": 8, "intermediate_size": 24576, "vocab_size": 256000)",
       15'628'775'424},
      {R"("model_type": "nemotron_h", "hidden_size": 4096, "hybrid_override_pattern": "M-M*-ME",
          "num_attention_heads": 32, "intermediate_size": 21504, "vocab_size": 131072, "mamba_num_heads": 128,
          "mamba_head_dim": 64, "ssm_state_size": 128, "n_routed_experts": 64, "num_experts_per_tok": 6,
          "moe_intermediate_size": 2688, "moe_latent_size": 1024, "moe_shared_expert_intermediate_size": 5376)",
       2'201'959'552},
      {R"("model_type": "qwen3_next", "hidden_size": 2048, "num_hidden_layers": 48, "num_attention_heads": 16,
          "num_key_value_heads": 2, "intermediate_size": 5120, "vocab_size": 151936, "num_experts": 512,
          "num_experts_per_tok": 10, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512)",
       79'674'391'296},
      {R"("model_type": "qwen3_5_text", "hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 16,
          "num_key_value_heads": 4, "intermediate_size": 12288, "vocab_size": 248320)",
       8'953'803'264}};
  for (const auto& [keys, count] : published) {
    const v1::SimulateResult result = Simulated(ConfigRequest(keys));
    EXPECT_EQ(result.training().parameters(), count) << keys;
    EXPECT_EQ(result.training().stages(0).weight_bytes(), 2 * count) << keys;
  }
}

TEST(Config, KeepsExpertsOutOfTheDenseLayers) {
  const v1::TrainingFigures figures =
      Simulated(ConfigRequest(kDeepSeek3, "pp: 32 dp: 8 ep: 8 global_batch: 8 overlap: true", 1)).training();
  // Its paper gives 37 billion parameters for each token.
  EXPECT_NEAR(figures.model_flops() / 8 / 6, 37e9, 0.5e9);
  std::map<std::string, v1::TrainingTraffic> traffic;
  for (const v1::TrainingTraffic& one : figures.traffic()) traffic[one.group()] = one;
  EXPECT_EQ(traffic["expert"].count() * 32, 4 * 58);
  const double routed = 58.0 * 256 * 3 * 7168 * 2048;
  EXPECT_NEAR(traffic["data"].sent_bytes() * 32, 2 * 4 * (671'026'404'352 - routed) * 7 / 8, 1e3);
  EXPECT_EQ(figures.stages(1).weight_bytes(), 2 * 2 * 583'483'392LL);
}

TEST(Config, AttendsOnlyWithinTheWindow) {
  constexpr int kSequence = 16384;
  double spared_pairs = 0;
  for (int token = 0; token < kSequence; ++token) spared_pairs += std::max(token + 0.5 - 4096, 0.0);
  for (const auto& [keys, layers] : {std::pair(kMistral, 32), {kGemma2, 21}}) {
    const v1::SimulateResult windowed = Simulated(ConfigRequest(keys, "", kSequence));
    const v1::SimulateResult full =
        Simulated(ConfigRequest(absl::StrCat(keys, R"(, "use_sliding_window": false)"), "", kSequence));
    // Two products of width 4,096, forward and backward, counted twice as without a mask.
    EXPECT_DOUBLE_EQ(full.training().model_flops() - windowed.training().model_flops(),
                     layers * spared_pairs * 2 * 4096 * 6 * 2);
    EXPECT_LT(windowed.step_ms(), 0.95 * full.step_ms());
  }
}

TEST(Config, IsRefusedWhereItWouldHaveToGuess) {
  const auto changed = [](std::string_view from, std::string_view to) {
    return TryToSimulate(ConfigRequest(absl::StrReplaceAll(kDeepSeek3, {{from, to}})));
  };
  EXPECT_THAT(changed("vocab_size", "words"), IsBadInput("config.json: lacks vocab_size"));
  EXPECT_THAT(changed("n_routed_experts", "experts"), IsBadInput("lacks n_routed_experts"));
  EXPECT_THAT(changed("model_type", "type"), IsBadInput("has no model_type"));
  EXPECT_THAT(changed("deepseek_v3", "deepseek_v9"),
              IsBadInput("'deepseek_v9' are not known; describe a model like it with `dimensions`"));
  EXPECT_THAT(changed(R"("moe_layer_freq": 1)", R"("layer_types": ["conv"])"), IsBadInput("layer type 'conv'"));
  EXPECT_THAT(TryToSimulate(ConfigRequest(absl::StrCat(kDeepSeek3, R"(, "first_k_dense_replace": -1)"))),
              IsBadInput("first_k_dense_replace"));
}

TEST(Config, LearnsAPositionForEachToken) {
  v1::SimulateRequest request = ModelRequest("gpt3-175b", "");
  const uint64_t usual = Simulated(request).training().parameters();
  request.mutable_model()->set_sequence_length(4096);
  EXPECT_EQ(Simulated(request).training().parameters() - usual, 2048 * 12288);
}

}  // namespace
}  // namespace orrery::training
