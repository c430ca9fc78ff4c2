#include "engine/training/families.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace orrery::training {
namespace {

constexpr Family kFamilies[] = {
    {.types = "gpt2",
     .defaults = "use_bias: 1, tie_word_embeddings: 1, vocab_size: 50257, n_positions: 1024",
     .norm_vectors = 2,
     .gated = false,
     .learnt_positions = true},
    {.types = "gpt_bigcode",
     .defaults = "use_bias: 1, tie_word_embeddings: 1, multi_query: 1, n_positions: 1024",
     .norm_vectors = 2,
     .gated = false,
     .learnt_positions = true},
    {.types = "opt",
     .defaults = "use_bias: 1, tie_word_embeddings: 1, vocab_size: 50272",
     .norm_vectors = 2,
     .gated = false,
     .learnt_positions = true},
    {.types = "bloom starcoder2", .defaults = "use_bias: 1, tie_word_embeddings: 1", .norm_vectors = 2, .gated = false},
    {.types = "gpt_neox", .defaults = "attention_bias: 1, mlp_bias: 1", .norm_vectors = 2, .gated = false},
    {.types = "gptj", .defaults = "mlp_bias: 1", .norms = 1, .norm_vectors = 2, .gated = false},
    {.types = "phi", .defaults = "use_bias: 1", .norms = 1, .norm_vectors = 2, .gated = false},
    {.types = "mpt", .defaults = "tie_word_embeddings: 1", .gated = false},
    {.types = "nemotron", .norm_vectors = 2, .gated = false},

    // The config of a model with images leaves out of its text_config all that is at its default.
    {.types = "llama",
     .defaults = "hidden_size: 4096, num_hidden_layers: 32, num_attention_heads: 32, intermediate_size: 11008, "
                 "vocab_size: 32000"},
    {.types = "mistral ministral",
     .defaults = "hidden_size: 4096, num_hidden_layers: 32, num_attention_heads: 32, intermediate_size: 14336, "
                 "vocab_size: 32000, num_key_value_heads: 8, sliding_window: 4096"},
    {.types = "ministral3", .defaults = "num_key_value_heads: 8, head_dim: 128"},
    {.types = "mixtral", .defaults = "num_key_value_heads: 8, num_local_experts: 8, num_experts_per_tok: 2"},
    {.types = "phi3 granite granitemoe deepseek"},
    {.types = "phimoe", .defaults = "num_key_value_heads: 8, num_local_experts: 16", .norm_vectors = 2},
    {.types = "smollm3", .defaults = "num_key_value_heads: 4, tie_word_embeddings: 1, use_sliding_window: 0"},
    {.types = "stablelm", .norm_vectors = 2, .output_bias = false},
    {.types = "cohere cohere2",
     .defaults = "tie_word_embeddings: 1, sliding_window_pattern: 4",
     .norms = 1,
     .qk_norm = QkNorm::kAllHeads},
    {.types = "olmo", .norm_vectors = 0},
    {.types = "olmo2 olmo3 olmoe",
     .defaults = "use_qk_norm: 1, sliding_window_pattern: 4",
     .qk_norm = QkNorm::kAllHeads},

    {.types = "llama4_text",
     .defaults = "num_key_value_heads: 8, head_dim: 128, intermediate_size_mlp: 16384, num_local_experts: 16, "
                 "num_experts_per_tok: 1, n_shared_experts: 1, attention_chunk_size: 8192, no_rope_layer_interval: 4",
     .qk_norm = QkNorm::kNone},

    {.types = "gemma", .defaults = "num_key_value_heads: 16, head_dim: 256, tie_word_embeddings: 1"},
    {.types = "gemma2",
     .defaults = "num_key_value_heads: 4, head_dim: 256, tie_word_embeddings: 1, sliding_window: 4096, "
                 "sliding_window_pattern: 2",
     .norms = 4},
    {.types = "gemma3 gemma3_text",
     .defaults = "hidden_size: 2304, num_hidden_layers: 26, num_attention_heads: 8, intermediate_size: 9216, "
                 "vocab_size: 262208, max_position_embeddings: 131072, num_key_value_heads: 4, head_dim: 256, "
                 "tie_word_embeddings: 1, sliding_window: 4096, sliding_window_pattern: 6, use_qk_norm: 1",
     .norms = 4},

    {.types = "gpt_oss",
     .defaults = "num_key_value_heads: 8, head_dim: 64, num_local_experts: 128, attention_bias: 1, mlp_bias: 1, "
                 "sliding_window: 128, sliding_window_pattern: 2",
     .sinks = true},

    {.types = "qwen2 qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text",
     .defaults = "attention_bias: 1, use_sliding_window: 0, max_window_layers: 28",
     .output_bias = false},
    {.types = "qwen2_moe",
     .defaults = "attention_bias: 1, use_sliding_window: 0, max_window_layers: 28, num_experts: 60, "
                 "moe_intermediate_size: 1408, shared_expert_intermediate_size: 5632",
     .output_bias = false,
     .shared_gate = true},
    {.types = "qwen3 qwen3_vl_text",
     .defaults = "head_dim: 128, use_qk_norm: 1, use_sliding_window: 0, max_window_layers: 28"},
    {.types = "qwen3_moe qwen3_vl_moe_text",
     .defaults = "use_qk_norm: 1, use_sliding_window: 0, num_experts: 128, moe_intermediate_size: 768"},
    {.types = "qwen3_next qwen3_5_text qwen3_5_moe_text",
     .defaults = "head_dim: 256, use_qk_norm: 1, full_attention_interval: 4, linear_conv_kernel_dim: 4, "
                 "linear_key_head_dim: 128, linear_value_head_dim: 128, linear_num_key_heads: 16, "
                 "linear_num_value_heads: 32",
     .output_gate = true,
     .shared_gate = true,
     .recurrence = RecurrenceKind::kGatedDelta},

    {.types = "deepseek_v2 deepseek_v3 kimi_k2",
     .defaults = "kv_lora_rank: 512, q_lora_rank: 1536, qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128"},

    {.types = "glm", .defaults = "num_key_value_heads: 2, head_dim: 128, attention_bias: 1", .output_bias = false},
    {.types = "glm4 glm4v_text",
     .defaults = "num_key_value_heads: 2, head_dim: 128, attention_bias: 1",
     .norms = 4,
     .output_bias = false},
    {.types = "glm4_moe glm4v_moe_text glm4_moe_lite",
     .defaults = "num_key_value_heads: 8, n_shared_experts: 1, first_k_dense_replace: 1",
     .output_bias = false},

    {.types = "minimax minimax_m1 minimax_text_01", .recurrence = RecurrenceKind::kLightning},
    {.types = "minimax_m2",
     .defaults = "num_key_value_heads: 8, head_dim: 128, num_local_experts: 256, use_qk_norm: 1",
     .qk_norm = QkNorm::kAllHeads},

    {.types = "nemotron_h",
     .defaults = "num_key_value_heads: 8, head_dim: 128, conv_kernel: 4, use_conv_bias: 1, n_groups: 8",
     .norms = 1,
     .gated = false,
     .recurrence = RecurrenceKind::kMamba},
};

}  // namespace

const Family* FindFamily(std::string_view model_type) {
  for (const Family& family : kFamilies) {
    for (const std::string_view type : absl::StrSplit(family.types, ' ')) {
      if (absl::EqualsIgnoreCase(type, model_type)) return &family;
    }
  }
  return nullptr;
}

}  // namespace orrery::training
