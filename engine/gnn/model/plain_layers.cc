#include "engine/gnn/model/plain_layers.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "base/text.h"

namespace orrery::gnn {
namespace {

constexpr int64_t kAny = Parameters::kAny;
constexpr int kLongestMlp = 64;

Step Aggregating(const EdgeOptions& edges, double root = 0) {
  return {.op = "aggregate", .numbers = {root}, .edges = edges};
}

// Before 2.5, PyG saved the one matrix under two names.
absl::StatusOr<Tensor> TakeGatWeight(Parameters& parameters, int64_t values) {
  if (!parameters.Has("lin_src.weight")) return parameters.Take("lin.weight", {values, kAny});
  ASSIGN_OR_RETURN(Tensor weight, parameters.Take("lin_src.weight", {values, kAny}));
  ASSIGN_OR_RETURN(const auto twin, parameters.TakeIfPresent("lin_dst.weight", {values, weight.size(1)}));
  if (twin && !std::ranges::equal(weight.values(), twin->values())) {
    return BadInput(Quoted(parameters.prefix()), " has different weights for sources and targets");
  }
  return weight;
}

// `weight` gives the values, and `attention` is [1, heads, channels]. Returns the map from the input to each head's
// score, below `weight` itself if that is wanted, so that one product gives both.
Tensor ScoreRows(const Tensor& weight, const Tensor& attention, bool with_values) {
  const int64_t inputs = weight.size(1);
  const int64_t first = with_values ? weight.size(0) : 0;
  std::vector<float> rows(weight.values().begin(), weight.values().begin() + first * inputs);
  rows.resize((first + attention.size(1)) * inputs);
  for (int64_t value = 0; value < weight.size(0); ++value) {
    float* score = &rows[(first + value / attention.size(2)) * inputs];
    for (int64_t at = 0; at < inputs; ++at)
      score[at] += attention.values()[value] * weight.values()[value * inputs + at];
  }
  return {{first + attention.size(1), inputs}, rows};
}

// GINConv's own network, which starts with a linear map.
class GinMlp {
 public:
  GinMlp(double eps, const StackOptions& options) : eps_(eps), options_(options) {}

  absl::StatusOr<Program> Read(const Parameters& nn) {
    RETURN_IF_ERROR(nn.Has("lins.0.weight") ? ReadPygMlp(nn) : ReadSequential(nn));
    if (!program_) RETURN_IF_ERROR(AddLinear(nn));
    return *std::move(program_);
  }

 private:
  absl::Status AddLinear(Parameters linear) {
    ASSIGN_OR_RETURN(const Tensor weight,
                     linear.Take("weight", {kAny, program_ ? program_->width(program_->output) : kAny}));
    ASSIGN_OR_RETURN(const auto bias, linear.TakeIfPresent("bias", {weight.size(0)}));
    if (!program_) RETURN_IF_ERROR(Append(Aggregating({}, 1 + eps_), program_.emplace(weight.size(1))));
    return Append(Step{.op = "linear", .weight = weight, .bias = bias}, *program_);
  }

  // PyG's MLP class, to which its GIN model passes its own activation.
  absl::Status ReadPygMlp(const Parameters& nn) {
    for (int index = 0; nn.Has(absl::StrCat("lins.", index, ".weight")); ++index) {
      if (index > 0) RETURN_IF_ERROR(Append(options_.activation, *program_));
      RETURN_IF_ERROR(AddLinear(nn.Below(absl::StrCat("lins.", index))));
      const Parameters norm = nn.Below(absl::StrCat("norms.", index, ".module"));
      if (norm.Has("running_mean")) RETURN_IF_ERROR(AppendBatchNorm(norm, options_.batch_norm_eps, *program_));
    }
    return absl::OkStatus();
  }

  // torch's Sequential. A module without weights leaves only a gap in the numbers, and is taken to be ReLU.
  absl::Status ReadSequential(const Parameters& nn) {
    for (int index = 0, expected = 0; index < kLongestMlp; ++index) {
      const Parameters module = nn.Below(absl::StrCat(index));
      const bool is_norm = module.Has("running_mean");
      if (!is_norm && !module.Has("weight")) continue;
      if (program_ && index > expected) RETURN_IF_ERROR(Append(Step{.op = "relu"}, *program_));
      if (is_norm && !program_) break;
      RETURN_IF_ERROR(is_norm ? AppendBatchNorm(module, options_.batch_norm_eps, *program_) : AddLinear(module));
      expected = index + 1;
    }
    return absl::OkStatus();
  }

  const double eps_;
  const StackOptions& options_;
  std::optional<Program> program_;
};

}  // namespace

absl::Status Append(std::optional<Step> step, Program& program) {
  if (!step) return absl::OkStatus();
  step->inputs.insert(step->inputs.begin(), program.output);
  return program.Add(*std::move(step)).status();
}

absl::Status AppendBatchNorm(Parameters norm, double eps, Program& program) {
  const int width = program.width(program.output);
  ASSIGN_OR_RETURN(const Tensor mean, norm.Take("running_mean", {width}));
  ASSIGN_OR_RETURN(const Tensor variance, norm.Take("running_var", {width}));
  ASSIGN_OR_RETURN(const Tensor weight, norm.TakeOr(1, "weight", {width}));
  ASSIGN_OR_RETURN(const Tensor bias, norm.TakeOr(0, "bias", {width}));
  norm.Drop("num_batches_tracked");  // Only training reads it.
  std::vector<float> scale(width);
  std::vector<float> shift(width);
  for (int i = 0; i < width; ++i) {
    scale[i] = static_cast<float>(weight.values()[i] / std::sqrt(variance.values()[i] + eps));
    shift[i] = bias.values()[i] - mean.values()[i] * scale[i];
  }
  return Append(Step{.op = "affine", .weight = Tensor({width}, scale), .bias = Tensor({width}, shift)}, program);
}

absl::StatusOr<Program> PlainSage(Parameters& parameters, const StackOptions& options, std::optional<int>) {
  ASSIGN_OR_RETURN(const Tensor weight, parameters.Take("lin_l.weight", {kAny, kAny}));
  ASSIGN_OR_RETURN(const auto bias, parameters.TakeIfPresent("lin_l.bias", {weight.size(0)}));
  ASSIGN_OR_RETURN(const auto root, parameters.TakeIfPresent("lin_r.weight", {weight.size(0), weight.size(1)}));
  Program program(weight.size(1));
  RETURN_IF_ERROR(Append(Aggregating({.reduction = options.aggregator}), program));
  RETURN_IF_ERROR(Append(Step{.op = "linear", .weight = weight, .bias = bias}, program));
  if (const int neighbours = program.output; root) {
    ASSIGN_OR_RETURN(const int own, program.Add({.op = "linear", .inputs = {0}, .weight = root}));
    RETURN_IF_ERROR(program.Add({.op = "add", .inputs = {neighbours, own}}).status());
  }
  if (const int rows = program.output; options.normalize) {
    RETURN_IF_ERROR(Append(Step{.op = "row_norm", .numbers = {2}}, program));
    RETURN_IF_ERROR(Append(Step{.op = "clamp_min", .numbers = {1e-12}}, program));
    RETURN_IF_ERROR(program.Add({.op = "div", .inputs = {rows, program.output}}).status());
  }
  return program;
}

absl::StatusOr<Program> PlainGcn(Parameters& parameters, const StackOptions&, std::optional<int>) {
  ASSIGN_OR_RETURN(const Tensor weight, parameters.Take("lin.weight", {kAny, kAny}));
  ASSIGN_OR_RETURN(const auto bias, parameters.TakeIfPresent("bias", {weight.size(0)}));
  Program program(weight.size(1));
  RETURN_IF_ERROR(Append(Aggregating({.self_loops = SelfLoops::kComplete, .normalize = true}), program));
  RETURN_IF_ERROR(Append(Step{.op = "linear", .weight = weight, .bias = bias}, program));
  return program;
}

absl::StatusOr<Program> PlainGat(Parameters& parameters, const StackOptions& options, std::optional<int> next_input) {
  ASSIGN_OR_RETURN(const Tensor as_source, parameters.Take("att_src", {1, kAny, kAny}));
  const int heads = as_source.size(1);
  const int channels = as_source.size(2);
  if (std::ssize(as_source.values()) > kWidestRow) return OverLimit("a layer may be at most ", kWidestRow, " wide");
  ASSIGN_OR_RETURN(const Tensor as_target, parameters.Take("att_dst", {1, heads, channels}));
  ASSIGN_OR_RETURN(const Tensor weight, TakeGatWeight(parameters, heads * channels));
  ASSIGN_OR_RETURN(const std::optional<Tensor> bias, parameters.TakeIfPresent("bias", {kAny}));
  // Only the width of what follows shows whether the heads are joined or averaged.
  const int outputs = bias ? bias->size(0) : next_input.value_or(heads == 1 ? channels : 0);
  if (outputs != heads * channels && outputs != channels) {
    return BadInput(Quoted(parameters.prefix()), " has ", heads, " heads of ", channels,
                    ", but neither a bias nor a next layer shows whether they are joined or averaged");
  }
  Program program(weight.size(1));
  ASSIGN_OR_RETURN(const int own,
                   program.Add({.op = "linear", .inputs = {0}, .weight = ScoreRows(weight, as_target, false)}));
  RETURN_IF_ERROR(program.Add({.op = "linear", .inputs = {0}, .weight = ScoreRows(weight, as_source, true)}).status());
  const double count = heads;
  const EdgeOptions edges = {.self_loops = SelfLoops::kReplace};
  RETURN_IF_ERROR(
      Append(Step{.op = "gat", .inputs = {own}, .numbers = {count, options.attention_slope}, .edges = edges}, program));
  if (outputs < heads * channels) RETURN_IF_ERROR(Append(Step{.op = "mean_heads", .numbers = {count}}, program));
  if (bias) RETURN_IF_ERROR(Append(Step{.op = "affine", .bias = bias}, program));
  return program;
}

absl::StatusOr<Program> PlainGin(Parameters& parameters, const StackOptions& options, std::optional<int>) {
  ASSIGN_OR_RETURN(const Tensor eps, parameters.Take("eps", {1}));
  return GinMlp(eps.values()[0], options).Read(parameters.Below("nn"));
}

}  // namespace orrery::gnn
