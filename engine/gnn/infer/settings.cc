#include "engine/gnn/infer/settings.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/io/workspace.h"
#include "engine/gnn/model/saved_model.h"

namespace orrery::gnn {
namespace {

using orrery::v1::GnnSettings;

constexpr std::array kAggregators = {Reduction::kMean, Reduction::kSum, Reduction::kMax};
constexpr std::array<std::string_view, 3> kFinalNames = {"none", "softmax", "log_softmax"};

constexpr std::array<std::string_view, 3> kPrecisionNames = {"fp32", "fp16", "bf16"};

constexpr std::string_view kBareWeights =
    "these are bare weights, which do not say what forward() does. Save the model in Python with\n\n"
    "    import orrery\n"
    "    orrery.save_model(model, \"model.safetensors\", data.x, data.edge_index)\n\n"
    "and run that file. Or add `plain_stack` if forward() is only layers in order, each followed by its BatchNorm and "
    "one activation";

// Finds `name` among `names`, as torch's classes spell it too, and rewrites it. Empty means the first.
absl::StatusOr<size_t> Choose(std::string_view what, std::span<const std::string_view> names, std::string& name) {
  const std::string wanted = name.empty() ? FoldedName(names[0]) : FoldedName(name) == "add" ? "sum" : FoldedName(name);
  const auto found = std::ranges::find(names, wanted, FoldedName);
  if (found == names.end())
    return BadInput(Quoted(name), " is not ", what, "; choose from ", absl::StrJoin(names, ", "));
  name = *found;
  return found - names.begin();
}

std::optional<Step> ActivationNamed(const std::string& name, double slope) {
  if (name == "none") return std::nullopt;
  if (name == "elu") return Step{.op = name, .numbers = {1}};
  return name == "leaky_relu" ? Step{.op = name, .numbers = {slope}} : Step{.op = name};
}

absl::StatusOr<StackOptions> ResolveOptions(GnnSettings& settings) {
  RETURN_IF_ERROR(Choose("an activation", kActivationNames, *settings.mutable_activation()).status());
  RETURN_IF_ERROR(Choose("a final activation", kFinalNames, *settings.mutable_final_activation()).status());
  ASSIGN_OR_RETURN(const size_t aggregator, Choose("an aggregator", kAggregatorNames, *settings.mutable_aggregator()));
  if (!settings.has_attention_slope()) settings.set_attention_slope(0.2);
  if (!settings.has_activation_slope()) settings.set_activation_slope(0.01);
  if (!settings.has_batch_norm_eps()) settings.set_batch_norm_eps(1e-5);
  for (const double value : {settings.attention_slope(), settings.activation_slope(), settings.batch_norm_eps()}) {
    if (!std::isfinite(value) || value < 0) return BadInput("slopes and epsilons must be finite and not negative");
  }
  return StackOptions{.aggregator = kAggregators[aggregator],
                      .normalize = settings.normalize(),
                      .attention_slope = settings.attention_slope(),
                      .batch_norm_eps = settings.batch_norm_eps(),
                      .activation = ActivationNamed(settings.activation(), settings.activation_slope()),
                      .final_activation = ActivationNamed(settings.final_activation(), 0)};
}

absl::Status DropIdleSettings(const GnnSettings& given, LoadedModel& loaded) {
  GnnSettings& settings = loaded.settings;
  const auto idle = [&](std::string_view option, std::string_view needs) {
    return BadInput(option, " is for ", needs, ", and this is ", loaded.architecture);
  };
  if (!loaded.stack->sage) {
    if (!given.aggregator().empty()) return idle("`aggregator`", "GraphSAGE");
    if (given.normalize()) return idle("`normalize`", "GraphSAGE");
    settings.clear_aggregator();
  }
  if (!loaded.stack->attention) {
    if (given.has_attention_slope()) return idle("`attention_slope`", "GAT");
    settings.clear_attention_slope();
  }
  if (!loaded.stack->batch_norm) {
    if (given.has_batch_norm_eps()) return idle("`batch_norm_eps`", "a model with BatchNorm");
    settings.clear_batch_norm_eps();
  }
  if (settings.activation() != "leaky_relu") {
    if (given.has_activation_slope()) return BadInput("`activation_slope` needs `activation` leaky_relu");
    settings.clear_activation_slope();
  }
  if (settings.final_activation() == "none") settings.clear_final_activation();
  if (!settings.final_activation().empty() && !loaded.gives_scores()) {
    return BadInput("`final_activation` follows the last layer, but `layer` stops before it");
  }
  return absl::OkStatus();
}

// Ends the program at the layer that was asked for, and compiles it unless that has been done.
absl::Status StopAtLayer(uint32_t layer, Program& program, LoadedModel& loaded) {
  loaded.depth = std::max(1, static_cast<int>(program.layers.size()));
  if (std::cmp_greater(layer, loaded.depth)) {
    return BadInput("there is no layer ", layer, "; the model has layers 1 to ", loaded.depth);
  }
  loaded.layer = layer > 0 ? static_cast<int>(layer) : loaded.depth;
  if (!loaded.gives_scores()) {
    program.output = program.layers[layer].input;
    if (program.output < program.layers[layer - 1].output) {
      return BadInput("layer ", layer + 1, " does not follow layer ", layer,
                      "; save a method that returns the rows wanted");
    }
    loaded.model = {};
  }
  if (program.steps[program.output].op == "sigmoid") loaded.class_threshold = 0.5F;
  if (loaded.model.passes.empty()) loaded.model = Compile(program);
  return absl::OkStatus();
}

// Compiles the program again if 16 bits were asked for, and measures what they change.
absl::Status UsePrecision(std::string name, Program program, const Probe* probe, LoadedModel& loaded) {
  ASSIGN_OR_RETURN(const size_t index, Choose("a precision", kPrecisionNames, name));
  const auto precision = static_cast<Precision>(index);
  if (precision == Precision::kFloat32) return absl::OkStatus();
  const int features = program.width(0);
  const Model exact = std::exchange(loaded.model, Compile(std::move(program), precision));
  loaded.precision = name;
  loaded.precision_error = ProbeDifference(loaded.model, exact, probe != nullptr ? *probe : MakeProbe(features));
  if (std::isfinite(*loaded.precision_error)) return absl::OkStatus();
  return BadInput("in ", name, " the model gives NaN or infinity on its probe graph; use another `precision`");
}

absl::StatusOr<LoadedModel> LoadSaved(const orrery::v1::GnnModel& request, ModelFile file) {
  if (request.plain_stack() || !request.state_key().empty() || request.settings().ByteSizeLong() > 0) {
    return BadInput(
        "the file records its own computation; leave out `plain_stack` and all other options for bare weights");
  }
  ASSIGN_OR_RETURN(SavedModel saved, ReadSavedModel(std::move(file)));
  LoadedModel loaded = {.model = Compile(saved.program), .architecture = saved.program.Describe()};
  if (const double error = ProbeError(loaded.model, saved.probe); error > saved.probe.tolerance) {
    return BadInput(
        absl::StrFormat(
            "on the file's probe graph, the output differs from PyG's by %.1e, where rounding explains %.1e", error,
            saved.probe.tolerance),
        ". If the file was not changed since orrery.save_model wrote it, this is a fault in Orrery");
  }
  RETURN_IF_ERROR(StopAtLayer(request.layer(), saved.program, loaded));
  RETURN_IF_ERROR(UsePrecision(request.precision(), std::move(saved.program), &saved.probe, loaded));
  return loaded;
}

absl::StatusOr<LoadedModel> LoadBare(const orrery::v1::GnnModel& request, StateDict dict) {
  LoadedModel loaded = {.settings = request.settings()};
  ASSIGN_OR_RETURN(const StackOptions options, ResolveOptions(loaded.settings));
  ASSIGN_OR_RETURN(PlainStack stack, ReadPlainStack(std::move(dict), options));
  loaded.stack = stack.parts;
  loaded.architecture = stack.program.Describe() + (stack.parts.batch_norm ? " with BatchNorm" : "");
  RETURN_IF_ERROR(StopAtLayer(request.layer(), stack.program, loaded));
  RETURN_IF_ERROR(UsePrecision(request.precision(), std::move(stack.program), nullptr, loaded));
  RETURN_IF_ERROR(DropIdleSettings(request.settings(), loaded));
  return loaded;
}

// The plan says exactly what a run needs, but only once the model is in memory.
absl::Status CheckWeightsFit(const StateDict& tensors, Bytes budget) {
  constexpr Bytes kAlwaysLoaded = 32 * kMiB;
  double bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += std::accumulate(tensor.shape.begin(), tensor.shape.end(), 3.0 * sizeof(float), std::multiplies());
  }
  if (bytes <= static_cast<double>(std::max(budget - kProcessBytes, kAlwaysLoaded))) return absl::OkStatus();
  return BadInput("its weights alone need a `memory_bytes` above ", std::ceil((bytes + kProcessBytes) / kMiB), "MiB");
}

absl::StatusOr<LoadedModel> LoadFile(const orrery::v1::GnnModel& request, const Layout& graph, BareWeights bare,
                                     Bytes budget) {
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(request.file().server_path()));
  ASSIGN_OR_RETURN(ModelFile file, ReadModelFile(bytes.view(), request.state_key()));
  RETURN_IF_ERROR(CheckWeightsFit(file.tensors, budget));
  const bool is_bare = !file.program;
  if (is_bare && bare == BareWeights::kOnlyAsPlainStack && !request.plain_stack()) return BadInput(kBareWeights);
  ASSIGN_OR_RETURN(LoadedModel loaded,
                   is_bare ? LoadBare(request, std::move(file.tensors)) : LoadSaved(request, std::move(file)));
  if (const int inputs = loaded.model.passes[0].source_width; inputs != graph.features) {
    return BadInput("the model (", loaded.architecture, ") takes ", inputs, " features a node, but the graph has ",
                    graph.features);
  }
  if (loaded.model.reads_weights() && !graph.weighted) {
    return BadInput("the model takes edge weights, but the graph has none; import it with `edge_weights`");
  }
  return loaded;
}

}  // namespace

absl::StatusOr<LoadedModel> LoadModel(const orrery::v1::GnnModel& request, const Layout& graph, BareWeights bare,
                                      Bytes budget) {
  if (!request.has_file()) return BadInput("the request names no model file");
  return At(request.file().name(), LoadFile(request, graph, bare, budget));
}

}  // namespace orrery::gnn
