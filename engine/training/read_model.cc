#include "engine/training/read_model.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "engine/training/presets.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {
namespace {

constexpr int64_t kLongestDefaultSequence = 8192;

struct Dimensions {
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t layers = 0;
  int64_t sequence = kUsualSequence;
  int64_t vocab = 51200;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t ffn = 0;
  int64_t experts = 1;
  int64_t active_experts = 1;
  bool like_gpt = true;
};

struct Dimension {
  std::string_view name;
  int64_t Dimensions::* field;
  int64_t limit;
};

// The first three are required.
constexpr Dimension kDimensions[] = {
    {"hidden", &Dimensions::hidden, kWidestHidden},     {"heads", &Dimensions::heads, kMostHeads},
    {"layers", &Dimensions::layers, kMostLayers},       {"seq", &Dimensions::sequence, kLongestSequence},
    {"vocab", &Dimensions::vocab, kLargestVocab},       {"kv_heads", &Dimensions::kv_heads, kMostHeads},
    {"head_size", &Dimensions::head_size, kWidestHead}, {"ffn", &Dimensions::ffn, kWidestFeedForward},
    {"experts", &Dimensions::experts, kMostExperts},    {"active_experts", &Dimensions::active_experts, kMostExperts},
};

// GPT has learnt positions, biases, dropout and a tied output layer. Llama has none of them, and gates.
absl::StatusOr<Model> ModelOf(const Dimensions& given) {
  for (const Dimension& dimension : std::span(kDimensions).first(3)) {
    if (given.*dimension.field == 0) return BadInput(dimension.name, " is missing");
  }
  const bool gpt = given.like_gpt;
  Attention attention{.heads = given.heads,
                      .kv_heads = given.kv_heads,
                      .head_size = given.head_size,
                      .qkv_bias = gpt,
                      .output_bias = gpt};
  RETURN_IF_ERROR(Complete(given.hidden, attention));
  const int64_t usual_width = gpt ? 4 * given.hidden : 8 * given.hidden / 3;
  const Experts experts{.each = {.width = given.ffn > 0 ? given.ffn : usual_width, .gated = !gpt, .bias = gpt},
                        .count = given.experts,
                        .active = given.active_experts};
  RETURN_IF_ERROR(Check(experts));
  const Layer layer = experts.count > 1 ? Layer{.attention = attention, .experts = experts}
                                        : Layer{.attention = attention, .feed_forward = experts.each};
  return Model{.name = absl::StrCat(gpt ? "gpt" : "llama", "-", given.layers, "x", given.hidden),
               .hidden = given.hidden,
               .vocab = given.vocab,
               .sequence = given.sequence,
               .learnt_positions = gpt ? given.sequence : 0,
               .norm_vectors = gpt ? 2 : 1,
               .dropout = gpt,
               .tied = gpt,
               .flash_attention = !gpt,
               .kinds = {layer},
               .order = std::vector<uint16_t>(given.layers)};
}

absl::StatusOr<Model> ReadShape(const v1::TrainingWorkload& workload, FileSource& files, Warnings& warnings) {
  if (workload.has_dimensions()) return At("`dimensions`", ParseDimensions(workload.dimensions()));
  if (workload.has_config()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, workload.config()));
    return ParseConfig(workload.config().name(), text, warnings);
  }
  ASSIGN_OR_RETURN(const Preset preset, At("`model`", FindPreset("models", workload.preset())));
  return ParseConfig(preset.name, preset.text, warnings);
}

}  // namespace

absl::Status Complete(int64_t hidden, Attention& attention) {
  if (attention.head_size == 0 && hidden % attention.heads != 0) {
    return BadInput("hidden ", hidden, " is not a multiple of the ", attention.heads, " heads");
  }
  if (attention.head_size == 0) attention.head_size = hidden / attention.heads;
  if (attention.value_size == 0) attention.value_size = attention.head_size;
  if (attention.kv_heads == 0) attention.kv_heads = attention.heads;
  if (attention.heads % attention.kv_heads == 0) return absl::OkStatus();
  return BadInput("the ", attention.heads, " heads are not a multiple of the ", attention.kv_heads, " key/value heads");
}

absl::Status Check(const Experts& experts) {
  if (experts.count % experts.groups != 0 || experts.active_groups > experts.groups) {
    return BadInput("a token cannot use ", experts.active_groups, " of ", experts.groups, " equal groups of ",
                    Counted(experts.count, "expert"));
  }
  const int64_t reachable = experts.count / experts.groups * experts.active_groups;
  if (experts.active <= reachable) return absl::OkStatus();
  return BadInput("a token cannot use ", experts.active, " of ", Counted(reachable, "expert"));
}

absl::StatusOr<Model> ParseDimensions(std::string_view text) {
  Dimensions given;
  std::vector<std::string_view> seen;
  for (const std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) return BadInput(Quoted(item), " is not like hidden=4096");
    const std::string_view key = absl::StripAsciiWhitespace(item.substr(0, equals));
    const std::string_view value = absl::StripAsciiWhitespace(item.substr(equals + 1));
    if (std::ranges::any_of(seen, [&](std::string_view other) { return SameName(other, key); })) {
      return BadInput(Quoted(key), " is given twice");
    }
    seen.push_back(key);
    if (SameName(key, "style")) {
      given.like_gpt = SameName(value, "gpt");
      if (given.like_gpt || SameName(value, "llama")) continue;
      return BadInput("style: ", Quoted(value), " is not gpt or llama");
    }
    const auto* dimension =
        std::ranges::find_if(kDimensions, [&](const Dimension& d) { return SameName(d.name, key); });
    if (dimension == std::end(kDimensions)) {
      const auto name = [](std::string* out, const Dimension& d) { *out += d.name; };
      return BadInput(Quoted(key), " is not one of ", absl::StrJoin(kDimensions, ", ", name), " and style");
    }
    ASSIGN_OR_RETURN(given.*dimension->field, At(key, ParseWhole(value, 1, dimension->limit)));
  }
  return ModelOf(given);
}

absl::StatusOr<Model> ReadModel(const v1::TrainingWorkload& workload, FileSource& files, Warnings& warnings) {
  ASSIGN_OR_RETURN(Model model, ReadShape(workload, files, warnings));
  if (workload.sequence_length() > kLongestSequence)
    return OverLimit("`sequence_length` may be at most ", kLongestSequence);
  if (workload.sequence_length() > 0) {
    model.sequence = workload.sequence_length();
  } else if (!workload.has_dimensions() && model.sequence > kLongestDefaultSequence) {
    warnings.Add(model.name, " allows ", model.sequence, " tokens in a sequence; ", kLongestDefaultSequence,
                 " are simulated unless `sequence_length` says otherwise");
    model.sequence = kLongestDefaultSequence;
  }
  if (model.learnt_positions > 0) model.learnt_positions = std::max(model.learnt_positions, model.sequence);
  if (workload.attention().empty()) return model;
  model.flash_attention = SameName(workload.attention(), "flash");
  if (!model.flash_attention && !SameName(workload.attention(), "standard")) {
    return BadInput("`attention`: ", Quoted(workload.attention()), " is not flash or standard");
  }
  return model;
}

}  // namespace orrery::training
