// Reads a Hugging Face config.json. Families differ in the names of their keys, so most values have several.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"
#include "engine/training/families.h"
#include "engine/training/read_model.h"

namespace orrery::training {
namespace {

// Values by key, from the file or else from its family. Keeps the first fault, and goes on with harmless values.
class Config {
 public:
  Config(std::string_view file, const Value& own, Value defaults)
      : file_(file), own_(own), defaults_(std::move(defaults)) {}

  const absl::Status& status() const { return status_; }

  // `keys` are names for one thing, between spaces. A null in the file overrides the family's value.
  const Value* Find(std::string_view keys) const {
    for (const Value* map : {&own_, &defaults_}) {
      bool present = false;
      for (const std::string_view key : absl::StrSplit(keys, ' ')) {
        const Value* value = map->Find(key);
        if (value != nullptr && value->kind != Value::Kind::kNull) return value;
        present |= value != nullptr;
      }
      if (present) break;
    }
    return nullptr;
  }

  int64_t Count(std::string_view keys, int64_t most, int64_t absent = 0) {
    const Value* value = Find(keys);
    return value == nullptr ? absent : Checked(*value, ParseWhole(value->text, std::min<int64_t>(absent, 1), most));
  }

  int64_t Needed(std::string_view keys, int64_t most) {
    if (Find(keys) == nullptr) Fail(BadInput("lacks ", keys.substr(0, keys.find(' '))));
    return Count(keys, most, 1);
  }

  bool Switch(std::string_view keys, bool absent = false) {
    const Value* value = Find(keys);
    return value == nullptr ? absent : Checked(*value, ParseSwitch(value->text));
  }

  std::span<const Value> List(std::string_view keys) const {
    const Value* value = Find(keys);
    return value == nullptr ? std::span<const Value>() : value->AsList();
  }

  void Fail(const absl::Status& status) { status_.Update(At(file_, status)); }

 private:
  template <typename T>
  T Checked(const Value& value, const absl::StatusOr<T>& parsed) {
    status_.Update(At(value.Place(file_), parsed.status()));
    return parsed.value_or(1);
  }

  std::string_view file_;
  const Value& own_;
  Value defaults_;
  absl::Status status_;
};

// What sets a layer apart. The last two have no half that mixes tokens.
enum class LayerType : uint8_t { kFull, kWindowed, kRecurrent, kFeedForward, kExperts };

constexpr std::pair<std::string_view, LayerType> kLayerTypes[] = {
    {"full_attention attention * 1", LayerType::kFull},
    {"sliding_attention chunked_attention", LayerType::kWindowed},
    {"linear_attention mamba M 0", LayerType::kRecurrent},
    {"mlp -", LayerType::kFeedForward},
    {"moe E", LayerType::kExperts}};

constexpr std::string_view kLayerCountKeys = "num_hidden_layers n_layer n_layers num_layers";

class ModelReader {
 public:
  ModelReader(Config& config, const Family& family)
      : config_(config),
        family_(family),
        hidden_(config.Needed("hidden_size n_embd n_embed d_model", kWidestHidden)),
        window_(config.Switch("use_sliding_window", true)
                    ? config.Count("attention_chunk_size sliding_window", INT32_MAX)
                    : 0) {}

  Model Read() {
    const int64_t sequence =
        config_.Count("max_position_embeddings n_positions max_seq_len seq_length", kLongestSequence, kUsualSequence);
    Model model{.hidden = hidden_,
                .vocab = config_.Needed("vocab_size", kLargestVocab),
                .sequence = sequence,
                .learnt_positions = family_.learnt_positions ? sequence : 0,
                .norm_vectors = family_.norm_vectors,
                .prediction_layers = config_.Count("num_nextn_predict_layers mtp_num_hidden_layers", 8),
                .dropout = family_.learnt_positions,
                .tied = config_.Switch("tie_word_embeddings"),
                .flash_attention = !family_.learnt_positions};
    RefuseVariants();
    const std::vector<LayerType> types = Types();
    for (int64_t i = 0; i < std::ssize(types) && config_.status().ok(); ++i) model.Append(LayerAt(i, types[i]));
    return model;
  }

 private:
  // Options of known families that change their layers.
  void RefuseVariants() {
    if (config_.Count("word_embed_proj_dim", kWidestHidden, hidden_) != hidden_)
      config_.Fail(BadInput("an opt model whose word_embed_proj_dim is not its hidden_size is not known"));
    const Value* mpt = config_.Find("attn_config");
    if (const Value* type = mpt != nullptr ? mpt->Find("attn_type") : nullptr;
        type != nullptr && type->text != "multihead_attention") {
      config_.Fail(BadInput("an mpt model with ", Quoted(type->text), " is not known"));
    }
    for (const std::string_view key : {"is_encoder_decoder", "add_cross_attention"}) {
      if (config_.Switch(key)) config_.Fail(BadInput(key, ": only decoder-only models can be generated"));
    }
  }

  LayerType TypeNamed(std::string_view name) {
    for (const auto& [names, type] : kLayerTypes) {
      const std::vector<std::string_view> words = absl::StrSplit(names, ' ');
      if (std::ranges::count(words, name) > 0) return type;
    }
    config_.Fail(BadInput("the layer type ", Quoted(name), " is not known"));
    return LayerType::kFull;
  }

  // Newer files list their layers. Older ones give a period.
  std::vector<LayerType> Types() {
    std::vector<LayerType> types;
    for (const Value& item : config_.List("layer_types layers_block_type attn_type_list"))
      types.push_back(TypeNamed(item.text));
    if (const Value* pattern = config_.Find("hybrid_override_pattern"); pattern != nullptr && types.empty()) {
      for (const char& letter : pattern->text) types.push_back(TypeNamed({&letter, 1}));
    }
    if (!types.empty()) {
      // A model that was cut short often keeps its list.
      const int64_t layers = config_.Count(kLayerCountKeys, kMostLayers, std::ssize(types));
      if (layers > std::min(std::ssize(types), kMostLayers))
        config_.Fail(BadInput("lists the types of ", types.size(), " layers, and has ", layers));
      types.resize(std::min(layers, kMostLayers));
      return types;
    }
    const bool hybrid = family_.recurrence != RecurrenceKind::kNone;
    if (hybrid && config_.Find("full_attention_interval") == nullptr) config_.Fail(BadInput("lacks layer_types"));
    const int64_t period = config_.Count(
        hybrid ? "full_attention_interval" : "sliding_window_pattern no_rope_layer_interval", kMostLayers);
    const int64_t first_limited = window_ > 0 ? config_.Count("max_window_layers", kMostLayers) : 0;
    types.resize(config_.Needed(kLayerCountKeys, kMostLayers), hybrid ? LayerType::kRecurrent : LayerType::kWindowed);
    for (int64_t i = 0; i < std::ssize(types); ++i) {
      if (i < first_limited || (period > 0 && (i + 1) % period == 0)) types[i] = LayerType::kFull;
    }
    return types;
  }

  bool HasExperts(int64_t index) {
    if (ExpertCount() < 2) return false;
    const auto lists = [&](std::string_view key) {
      return std::ranges::count(config_.List(key), absl::StrCat(index), &Value::text) > 0;
    };
    if (const auto types = config_.List("mlp_layer_types"); index < std::ssize(types))
      return types[index].text != "dense";
    if (config_.Find("moe_layers") != nullptr) return lists("moe_layers");
    return !lists("mlp_only_layers") && index >= config_.Count("first_k_dense_replace", kMostLayers) &&
           index % config_.Count("moe_layer_freq", kMostLayers, 1) == 0 &&
           (index + 1) % config_.Count("decoder_sparse_step interleave_moe_layer_step", kMostLayers, 1) == 0;
  }

  Layer LayerAt(int64_t index, LayerType type) {
    Layer layer{.norms = family_.norms};
    if (type == LayerType::kRecurrent) layer.recurrence = ReadRecurrence();
    if (type < LayerType::kRecurrent) layer.attention = ReadAttention(type == LayerType::kWindowed);
    // Beside Mamba, each half is a layer of its own.
    if (family_.recurrence == RecurrenceKind::kMamba && type < LayerType::kFeedForward) return layer;
    if (type == LayerType::kFeedForward || (type != LayerType::kExperts && !HasExperts(index))) {
      layer.feed_forward = OfWidth(DenseWidth());
      return layer;
    }
    const Experts experts = ReadExperts();
    const int64_t shared =
        config_.Count("shared_expert_intermediate_size moe_shared_expert_intermediate_size shared_intermediate_size",
                      kWidestFeedForward);
    const int64_t width = shared > 0 ? shared : config_.Count("n_shared_experts", 64) * experts.each.width;
    if (width > 0) layer.feed_forward = OfWidth(width);
    layer.experts = experts;
    return layer;
  }

  int64_t Heads() { return config_.Needed("num_attention_heads n_head n_heads", kMostHeads); }

  Attention ReadAttention(bool windowed) {
    const bool bias = config_.Switch("attention_bias qkv_bias use_qkv_bias use_bias enable_bias");
    Attention attention{
        .heads = Heads(),
        .kv_heads = config_.Switch("multi_query") ? 1 : config_.Count("num_key_value_heads", kMostHeads),
        .head_size = config_.Count("head_dim attention_head_dim kv_channels", kWidestHead),
        .kv_rank = config_.Count("kv_lora_rank", kWidestHead),
        .window = windowed ? window_ : 0,
        .chunked = windowed && config_.Find("attention_chunk_size") != nullptr,
        .qk_norm = config_.Switch("use_qk_norm") ? family_.qk_norm : QkNorm::kNone,
        .output_gate = family_.output_gate,
        .sinks = family_.sinks,
        .qkv_bias = bias,
        .output_bias = bias && family_.output_bias};
    if (attention.kv_rank > 0) {
      attention.query_rank = config_.Count("q_lora_rank", kWidestHead);
      attention.shared_key_size = config_.Count("qk_rope_head_dim", kWidestHead);
      attention.head_size = config_.Needed("qk_nope_head_dim", kWidestHead) + attention.shared_key_size;
      attention.value_size = config_.Needed("v_head_dim", kWidestHead);
      attention.kv_heads = attention.heads;
    }
    config_.Fail(Complete(hidden_, attention));
    return attention;
  }

  Recurrence ReadRecurrence() {
    constexpr int64_t kLongestConvolution = 64;
    const auto size = [&](std::string_view keys) { return config_.Needed(keys, kMostHeads); };
    Recurrence out;
    switch (family_.recurrence) {
      case RecurrenceKind::kMamba:
        out = {size("mamba_num_heads"), size("n_groups mamba_n_groups"), size("ssm_state_size"),
               size("mamba_head_dim")};
        out.convolution = config_.Needed("conv_kernel mamba_d_conv", kLongestConvolution);
        out.convolution_bias = config_.Switch("use_conv_bias");
        out.gates = 1;
        out.constants = 3;
        out.norm_size = out.value_width();
        break;
      case RecurrenceKind::kGatedDelta:
        out = {size("linear_num_value_heads"), size("linear_num_key_heads"), size("linear_key_head_dim"),
               size("linear_value_head_dim")};
        out.convolution = config_.Needed("linear_conv_kernel_dim", kLongestConvolution);
        out.gates = out.constants = 2;
        out.norm_size = out.value_size;
        break;
      case RecurrenceKind::kLightning:
        out.heads = out.key_heads = Heads();
        out.key_size = out.value_size = ReadAttention(false).head_size;
        out.norm_size = out.value_width();
        break;
      case RecurrenceKind::kNone:
        config_.Fail(BadInput("its model_type has no layers of linear attention"));
    }
    return out;
  }

  FeedForward OfWidth(int64_t width) {
    return {.width = width, .gated = family_.gated, .bias = config_.Switch("mlp_bias use_bias enable_bias")};
  }

  int64_t DenseWidth() {
    constexpr std::string_view kKeys = "intermediate_size n_inner ffn_dim ffn_hidden_size";
    if (const int64_t own = config_.Count("intermediate_size_mlp", kWidestFeedForward); own > 0) return own;
    if (family_.gated) return config_.Needed(kKeys, kWidestFeedForward);
    return config_.Count(kKeys, kWidestFeedForward, config_.Count("expansion_ratio", 16, 4) * hidden_);
  }

  int64_t ExpertCount() {
    const int64_t count = config_.Count("num_local_experts num_experts n_routed_experts", kMostExperts);
    if (config_.Find("moe_intermediate_size num_experts_per_tok") != nullptr && config_.Find("n_shared_experts") &&
        count == 0) {
      config_.Fail(BadInput("lacks n_routed_experts"));
    }
    return count;
  }

  Experts ReadExperts() {
    const int64_t groups = config_.Count("n_group", kMostExperts, 1);
    const Experts experts{
        .each = OfWidth(config_.Needed("moe_intermediate_size intermediate_size", kWidestFeedForward)),
        .count = ExpertCount(),
        .active = config_.Needed("num_experts_per_tok experts_per_token", kMostExperts),
        .groups = groups,
        .active_groups = config_.Count("topk_group", kMostExperts, groups),
        .latent = config_.Count("moe_latent_size", kWidestHidden),
        .shared_gate = family_.shared_gate};
    config_.Fail(Check(experts));
    return experts;
  }

  Config& config_;
  const Family& family_;
  const int64_t hidden_;
  const int64_t window_;
};

std::string TypeOf(const Value& config) {
  const Value* type = config.Find("model_type");
  return type != nullptr ? type->text : "";
}

}  // namespace

absl::StatusOr<Model> ParseConfig(std::string_view file, std::string_view text, Warnings& warnings) {
  constexpr std::string_view kOtherWay = "; describe a model like it with `dimensions` hidden=,heads=,layers=,...";
  ASSIGN_OR_RETURN(const Value root, ParseJsonObject(file, text));
  const Value* language = root.Find("text_config");
  const bool nested = language != nullptr && language->kind == Value::Kind::kMap;
  Value own = nested ? *language : root;
  // Whether the output layer is tied may be said of the whole.
  if (const Value* tied = root.Find("tie_word_embeddings"); tied != nullptr && own.Find(tied->key) == nullptr)
    own.items.push_back(*tied);

  const std::string type = TypeOf(own).empty() ? TypeOf(root) : TypeOf(own);
  if (type.empty()) return BadInput(file, ": has no model_type, which says what its layers are", kOtherWay);
  const Family* family = FindFamily(type);
  if (family == nullptr && nested) family = FindFamily(type + "_text");
  if (family == nullptr) {
    return BadInput(file, ": the layers of the model_type ", Quoted(type),
                    nested ? absl::StrCat(", inside ", Quoted(TypeOf(root)), ",") : "", " are not known", kOtherWay);
  }
  ASSIGN_OR_RETURN(Value defaults, ParseYaml(type, absl::StrCat("{", family->defaults, "}")));
  Config config(file, own, std::move(defaults));
  Model model = ModelReader(config, *family).Read();
  RETURN_IF_ERROR(config.status());
  if (nested) warnings.Add(file, ": only the language model under text_config is simulated");
  model.name = file;
  return model;
}

}  // namespace orrery::training
