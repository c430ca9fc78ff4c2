#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/infer/forward.h"
#include "engine/gnn/infer/infer.h"
#include "engine/gnn/infer/settings.h"
#include "engine/gnn/io/table.h"

namespace orrery::gnn {
namespace {

using orrery::v1::GnnSettings;
using orrery::v1::GnnTrial;
using orrery::v1::GnnVerifyRequest;
using orrery::v1::GnnVerifyResult;

constexpr double kDefaultTolerance = 1e-4;
constexpr int64_t kMostRows = 10'000;
constexpr Bytes kSampleBytes = 16 * kMiB;

struct Expected {
  uint32_t slot = 0;
  std::string id;
  std::vector<float> values;
};
using Sample = std::vector<Expected>;

// Keeps every `step`th row, and doubles the step whenever there are too many.
absl::StatusOr<Sample> ReadSample(Table& rows, Table* ids, const NodeIndex& index) {
  const int64_t most = std::min(kMostRows, kSampleBytes / 2 / RowBytes(static_cast<int>(rows.columns())));
  Sample sample;
  std::vector<float> values(rows.columns());
  for (int64_t row = 0, step = 1;; ++row) {
    std::string id;
    ASSIGN_OR_RETURN(const int64_t count, rows.Read(1, {.values = values.data()}));
    ASSIGN_OR_RETURN(const int64_t id_count, ids != nullptr ? ids->Read(1, {std::array{0}, nullptr, &id}) : count);
    if (count != id_count) return BadInput(ids->name(), " and ", rows.name(), " do not have the same number of rows");
    if (count == 0) return sample;
    const std::optional<int64_t> position = ids != nullptr ? index.PositionOfCell(id) : row;
    if (!position) return BadInput(ids->Place(0), ": the graph has no node ", id);
    if (*position >= index.nodes()) return BadInput(rows.name(), " has more rows than the graph has nodes");
    if (row % step != 0) continue;
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      return BadInput(rows.Place(0), " holds NaN or infinity");
    }
    sample.push_back({index.SlotAt(*position), index.IdAt(*position), values});
    if (std::ssize(sample) <= most) continue;
    for (size_t i = 1; 2 * i < sample.size(); ++i) sample[i] = std::move(sample[2 * i]);
    sample.resize((sample.size() + 1) / 2);
    step *= 2;
  }
}

absl::StatusOr<Sample> LoadSample(const GnnVerifyRequest& request, const Path& graph, int width, Workspace& workspace) {
  if (!request.has_expected()) return BadInput("the request names no expected output");
  ASSIGN_OR_RETURN(const NodeIndex index, NodeIndex::Open(graph));
  ASSIGN_OR_RETURN(const auto rows,
                   Table::Open(workspace, {request.expected().name(), request.expected().server_path()}));
  if (rows->columns() != width) {
    return BadInput(rows->name(), " has ", rows->columns(), " values a row, but the model gives ", width,
                    ". For a hidden layer's output, give `layer`");
  }
  std::unique_ptr<Table> ids;
  if (request.has_node_ids()) {
    ASSIGN_OR_RETURN(ids, Table::Open(workspace, {request.node_ids().name(), request.node_ids().server_path()},
                                      index.HintsForIdList()));
    if (ids->columns() != 1) return BadInput(ids->name(), " must list one id a row");
  }
  ASSIGN_OR_RETURN(Sample sample, ReadSample(*rows, ids.get(), index));
  if (sample.empty()) return BadInput(rows->name(), " has no rows");
  std::ranges::stable_sort(sample, {}, &Expected::slot);
  return sample;
}

template <typename Term>
bool EachRowSumsToOne(const Sample& sample, Term term) {
  return std::ranges::all_of(sample, [&](const Expected& row) {
    return std::abs(std::transform_reduce(row.values.begin(), row.values.end(), 0.0, std::plus(), term) - 1) < 1e-3;
  });
}

// The given settings, then the others. What the expected rows themselves give away needs no run to find.
std::vector<GnnSettings> Candidates(const LoadedModel& given, const Sample& sample) {
  if (!given.stack) return {given.settings};
  GnnSettings base = given.settings;
  if (given.gives_scores()) {
    const bool softmax = EachRowSumsToOne(sample, [](double value) { return value < 0 ? 2 : value; });
    const bool log_softmax = EachRowSumsToOne(sample, [](double value) { return std::exp(value); });
    base.set_final_activation(softmax ? "softmax" : log_softmax ? "log_softmax" : "");
  }
  std::vector<bool> normalize = {base.normalize()};
  if (given.stack->sage && given.gives_scores() && base.final_activation().empty()) {
    normalize = {EachRowSumsToOne(sample, [](double value) { return value * value; })};
  } else if (given.stack->sage) {
    normalize.push_back(!base.normalize());
  }

  std::vector<GnnSettings> candidates = {given.settings};
  const auto add = [&](const GnnSettings& settings) {
    const auto same = [&](const GnnSettings& other) {
      return other.SerializeAsString() == settings.SerializeAsString();
    };
    if (std::ranges::none_of(candidates, same)) candidates.push_back(settings);
  };
  add(base);
  for (const bool unit_rows : normalize) {
    for (const std::string_view activation : kActivationNames) {
      for (const std::string_view aggregator : kAggregatorNames) {
        GnnSettings settings = base;
        settings.set_normalize(unit_rows);
        settings.set_activation(activation);
        if (activation != "leaky_relu") settings.clear_activation_slope();
        if (given.stack->sage) settings.set_aggregator(aggregator);
        add(settings);
      }
    }
  }
  return candidates;
}

absl::StatusOr<GnnTrial> Try(const StoredGraph& graph, const LoadedModel& loaded, const Sample& sample,
                             Workspace& workspace) {
  GnnTrial trial;
  *trial.mutable_settings() = loaded.settings;
  trial.set_worst_id(sample[0].id);
  auto next = sample.begin();
  const RowSink compare = [&](int64_t first_slot, int64_t nodes, Rows rows) {
    for (; next != sample.end() && next->slot < first_slot + nodes; ++next) {
      for (int column = 0; column < rows.width; ++column) {
        const double expected = next->values[column];
        double error = std::abs(rows.row(next->slot - first_slot)[column] - expected) / (1 + std::abs(expected));
        if (!std::isfinite(error)) error = std::numeric_limits<float>::max();
        if (error <= trial.largest_error()) continue;
        trial.set_largest_error(error);
        trial.set_worst_id(next->id);
      }
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForgetLayers(workspace));
  RETURN_IF_ERROR(Forward(graph, loaded.model, workspace, {.memory = kSampleBytes}, compare).status());
  return trial;
}

}  // namespace

absl::StatusOr<GnnVerifyResult> Verify(const GnnVerifyRequest& request, const Path& graph, Workspace& workspace) {
  if (!std::isfinite(request.tolerance()) || request.tolerance() < 0) return BadInput("the tolerance must be positive");
  const double tolerance = request.tolerance() > 0 ? request.tolerance() : kDefaultTolerance;
  ASSIGN_OR_RETURN(const StoredGraph stored, StoredGraph::Open(workspace, graph));
  orrery::v1::GnnModel model = request.model();
  ASSIGN_OR_RETURN(LoadedModel loaded, LoadModel(model, stored.layout, BareWeights::kAlways, workspace.memory));
  ASSIGN_OR_RETURN(const Sample sample, LoadSample(request, graph, loaded.model.width(), workspace));

  GnnVerifyResult result;
  result.set_set(request.set());
  result.set_compared_nodes(sample.size());
  for (const GnnSettings& settings : Candidates(loaded, sample)) {
    loaded = {};
    *model.mutable_settings() = settings;
    ASSIGN_OR_RETURN(loaded, LoadModel(model, stored.layout, BareWeights::kAlways, workspace.memory));
    GnnTrial& trial = *result.add_trials();
    ASSIGN_OR_RETURN(trial, Try(stored, loaded, sample, workspace));
    trial.set_matches(trial.largest_error() <= tolerance);
    if (!result.has_best() || trial.largest_error() < result.best().largest_error()) *result.mutable_best() = trial;
    if (trial.matches()) break;
  }
  result.set_matches(result.best().matches());
  return result;
}

}  // namespace orrery::gnn
