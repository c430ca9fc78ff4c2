#include "engine/gnn/model/saved_model.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "base/text.h"
#include "google/protobuf/util/json_util.h"
#include "orrery/gnn/v1/program.pb.h"

namespace orrery::gnn {
namespace {

constexpr uint32_t kProgramFormat = 1;
constexpr double kLargestTolerance = 1e-2;

absl::StatusOr<v1::Program> ParseProgram(const std::string& json) {
  v1::Program record;
  const absl::Status parsed = google::protobuf::util::JsonStringToMessage(json, &record);
  if (!parsed.ok() || record.format() != kProgramFormat) {
    return BadInput("its program is damaged, or from a later release of Orrery: ",
                    parsed.ok() ? absl::StrCat("it has the format ", record.format()) : Quoted(parsed.message()));
  }
  if (record.features() < 1 || record.features() > kWidestRow) return BadInput("its program has no width of features");
  return record;
}

absl::StatusOr<EdgeOptions> ReadEdgeOptions(const v1::Edges& edges) {
  constexpr std::array kReductions = {Reduction::kSum, Reduction::kMean, Reduction::kMax, Reduction::kMin};
  constexpr std::array kLoops = {SelfLoops::kAsGiven, SelfLoops::kAdd, SelfLoops::kReplace, SelfLoops::kComplete};
  if (edges.reduction() == v1::REDUCTION_UNSPECIFIED || !v1::Reduction_IsValid(edges.reduction()) ||
      !v1::SelfLoops_IsValid(edges.self_loops()) || !(std::abs(edges.loop_weight()) < 1e38)) {
    return BadInput("it does not say how to take the edges");
  }
  return EdgeOptions{.reduction = kReductions[edges.reduction() - v1::REDUCTION_SUM],
                     .self_loops = kLoops[edges.self_loops()],
                     .weighted = edges.weighted(),
                     .loop_weight = edges.has_loop_weight() ? std::optional<float>(edges.loop_weight()) : std::nullopt,
                     .normalize = edges.normalize()};
}

absl::Status AddRecordedStep(const v1::Step& record, Parameters& tensors, Program& program) {
  Step step = {.op = record.op(),
               .inputs = {record.inputs().begin(), record.inputs().end()},
               .numbers = {record.numbers().begin(), record.numbers().end()}};
  const auto take = [&](const std::string& name, size_t dimensions) -> absl::StatusOr<std::optional<Tensor>> {
    if (name.empty()) return std::nullopt;
    return tensors.Take(name, std::vector(dimensions, Parameters::kAny));
  };
  ASSIGN_OR_RETURN(step.weight, take(record.weight(), step.op == "linear" ? 2 : 1));
  ASSIGN_OR_RETURN(step.bias, take(record.bias(), 1));
  ASSIGN_OR_RETURN(step.edge_term, take(record.edge_term(), 1));
  if (record.has_edges()) {
    ASSIGN_OR_RETURN(step.edges, ReadEdgeOptions(record.edges()));
  }
  return program.Add(std::move(step)).status();
}

absl::StatusOr<Probe> ReadProbe(const v1::Probe& record, Parameters& tensors, const Program& program) {
  ASSIGN_OR_RETURN(const Tensor features, tensors.Take("probe.x", {Parameters::kAny, program.width(0)}));
  const int nodes = features.size(0);
  ASSIGN_OR_RETURN(const Tensor expected, tensors.Take("probe.output", {nodes, program.width(program.output)}));
  const auto is_node = [&](uint32_t node) { return std::cmp_less(node, nodes); };
  if (nodes > kTileRows || record.sources_size() != record.targets_size() ||
      record.sources_size() != record.weights_size() || !std::ranges::all_of(record.sources(), is_node) ||
      !std::ranges::all_of(record.targets(), is_node) ||
      !(record.tolerance() > 0 && record.tolerance() <= kLargestTolerance)) {
    return BadInput("its probe graph is damaged");
  }
  Probe probe = {.features = features, .expected = expected, .tolerance = record.tolerance()};
  for (int edge = 0; edge < record.sources_size(); ++edge) {
    probe.edges.push_back({record.sources(edge), record.targets(edge), record.weights(edge)});
  }
  return probe;
}

}  // namespace

absl::StatusOr<SavedModel> ReadSavedModel(ModelFile file) {
  ASSIGN_OR_RETURN(const v1::Program record, ParseProgram(*file.program));
  Parameters tensors(file.tensors, "");
  Program program(static_cast<int>(record.features()));
  for (const v1::Step& step : record.steps()) {
    const std::string place = absl::StrCat("step ", program.steps.size(), ", of ", Quoted(step.origin()));
    RETURN_IF_ERROR(At(place, AddRecordedStep(step, tensors, program)));
  }
  uint32_t last_named = record.output();
  program.output = static_cast<int>(record.output());
  for (const v1::LayerCall& call : record.layers()) {
    last_named = std::max({last_named, call.input(), call.output()});
    program.layers.push_back({call.kind(), static_cast<int>(call.input()), static_cast<int>(call.output())});
  }
  if (last_named >= program.steps.size()) return BadInput("its program names a value that no step gives");
  ASSIGN_OR_RETURN(Probe probe, ReadProbe(record.probe(), tensors, program));
  return SavedModel{std::move(program), std::move(probe)};
}

}  // namespace orrery::gnn
