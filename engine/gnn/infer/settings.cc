#include "engine/gnn/infer/settings.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/model/state_dict.h"

namespace orrery::gnn {
namespace {

using orrery::v1::GnnSettings;

constexpr std::array kActivations = {Function::kRelu, Function::kElu,  Function::kLeakyRelu, Function::kGelu,
                                     Function::kSilu, Function::kTanh, Function::kSigmoid,   Function::kNone};
constexpr std::array<std::string_view, 3> kFinalNames = {"none", "softmax", "log_softmax"};
constexpr std::array kFinals = {Function::kNone, Function::kSoftmax, Function::kLogSoftmax};

// Finds `name` among `names`, as torch's classes spell it too, and rewrites it. Empty means the first.
absl::StatusOr<size_t> Choose(std::string_view what, std::span<const std::string_view> names, std::string& name) {
  const std::string wanted = name.empty() ? FoldedName(names[0]) : FoldedName(name) == "add" ? "sum" : FoldedName(name);
  const auto found = std::ranges::find(names, wanted, FoldedName);
  if (found == names.end())
    return BadInput(Quoted(name), " is not ", what, "; choose from ", absl::StrJoin(names, ", "));
  name = *found;
  return found - names.begin();
}

absl::StatusOr<LayerOptions> ResolveOptions(GnnSettings& settings) {
  ASSIGN_OR_RETURN(const size_t activation, Choose("an activation", kActivationNames, *settings.mutable_activation()));
  ASSIGN_OR_RETURN(const size_t aggregator, Choose("an aggregator", kAggregatorNames, *settings.mutable_aggregator()));
  if (!settings.has_attention_slope()) settings.set_attention_slope(0.2);
  if (!settings.has_activation_slope()) settings.set_activation_slope(0.01);
  if (!settings.has_batch_norm_eps()) settings.set_batch_norm_eps(1e-5);
  for (const double value : {settings.attention_slope(), settings.activation_slope(), settings.batch_norm_eps()}) {
    if (!std::isfinite(value) || value < 0) return BadInput("slopes and epsilons must be finite and not negative");
  }
  return LayerOptions{.aggregator = static_cast<Aggregator>(aggregator),
                      .normalize = settings.normalize(),
                      .attention_slope = static_cast<float>(settings.attention_slope()),
                      .batch_norm_eps = settings.batch_norm_eps(),
                      .activation = {kActivations[activation], settings.activation_slope()}};
}

absl::Status DropIdleSettings(const GnnSettings& given, LoadedModel& loaded) {
  const Model& model = loaded.model;
  GnnSettings& settings = loaded.settings;
  const auto idle = [&](std::string_view option, std::string_view needs) {
    return BadInput(option, " is for ", needs, ", and this is ", model.architecture);
  };
  if (!model.has_sage) {
    if (!given.aggregator().empty()) return idle("--aggregator", "GraphSAGE");
    if (given.normalize()) return idle("--normalize", "GraphSAGE");
    settings.clear_aggregator();
  }
  if (!model.has_attention) {
    if (given.has_attention_slope()) return idle("--attention-slope", "GAT");
    settings.clear_attention_slope();
  }
  if (!model.has_batch_norm) {
    if (given.has_batch_norm_eps()) return idle("--batch-norm-eps", "a model with BatchNorm");
    settings.clear_batch_norm_eps();
  }
  if (settings.activation() != "leaky_relu") {
    if (given.has_activation_slope()) return BadInput("--activation-slope needs --activation leaky_relu");
    settings.clear_activation_slope();
  }
  if (settings.final_activation() == "none") settings.clear_final_activation();
  if (!settings.final_activation().empty() && !loaded.gives_scores()) {
    return BadInput("--final-activation follows the last layer, but --layer stops before it");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LoadedModel> LoadModel(const orrery::v1::GnnModel& request, int features) {
  if (!request.has_file()) return BadInput("the request names no model file");
  const std::string& name = request.file().name();
  LoadedModel loaded = {.settings = request.settings()};
  ASSIGN_OR_RETURN(const LayerOptions options, ResolveOptions(loaded.settings));
  ASSIGN_OR_RETURN(const size_t last,
                   Choose("a final activation", kFinalNames, *loaded.settings.mutable_final_activation()));

  ASSIGN_OR_RETURN(const SharedBytes bytes, At(name, SharedBytes::Read(request.file().server_path())));
  ASSIGN_OR_RETURN(StateDict dict, At(name, ReadStateDict(bytes.view(), request.state_key())));
  ASSIGN_OR_RETURN(loaded.model, At(name, BuildModel(std::move(dict), options, {kFinals[last]})));
  std::vector<Step>& steps = loaded.model.steps;
  if (const int inputs = steps[0].layer->widths().input; inputs != features) {
    return BadInput(name, ": the model (", loaded.model.architecture, ") takes ", inputs,
                    " features a node, but the graph has ", features);
  }
  loaded.depth = static_cast<int>(steps.size());
  if (request.layer() > steps.size()) {
    return BadInput(name, ": there is no layer ", request.layer(), "; the model has layers 1 to ", steps.size());
  }
  if (request.layer() > 0) steps.resize(request.layer());
  RETURN_IF_ERROR(DropIdleSettings(request.settings(), loaded));
  return loaded;
}

}  // namespace orrery::gnn
