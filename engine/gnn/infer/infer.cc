#include "engine/gnn/infer/infer.h"

#include <algorithm>
#include <cmath>

#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/infer/forward.h"
#include "engine/gnn/infer/settings.h"
#include "engine/gnn/layers/linear.h"

namespace orrery::gnn {
namespace {

constexpr std::array kMethodNames = {"", "memory", "halos", "scans"};

// Counts correct predictions as the rows go by.
class Scorer {
 public:
  Scorer(const Layout& layout, BlockFile labels, float threshold)
      : layout_(layout),
        threshold_(threshold),
        file_(std::move(labels)),
        reader_(file_, 0, layout.slots * Bytes{sizeof(Label)}),
        counts_(std::max<size_t>(1, layout.splits.size())) {}

  absl::Status Add(int64_t first_slot, int64_t nodes, Rows rows) {
    reader_.Skip((first_slot - std::exchange(next_slot_, first_slot + nodes)) * Bytes{sizeof(Label)});
    for (int64_t node = 0; node < nodes;) {
      ASSIGN_OR_RETURN(const std::span<const Label> labels, reader_.Next<Label>(nodes - node));
      for (const Label label : labels) Count(label, std::span(rows.row(node++), rows.width));
    }
    return absl::OkStatus();
  }

  void Report(orrery::v1::GnnEmbeddingSet& set) const {
    for (size_t split = 0; split < counts_.size(); ++split) {
      orrery::v1::GnnAccuracy& accuracy = *set.add_accuracy();
      const auto [nodes, correct] = counts_[split];
      accuracy.set_split(layout_.splits.empty() ? "all" : layout_.splits[split]);
      accuracy.set_nodes(nodes);
      accuracy.set_correct(correct);
      accuracy.set_accuracy(nodes == 0 ? 0 : static_cast<double>(correct) / static_cast<double>(nodes));
    }
  }

 private:
  struct Counts {
    int64_t nodes = 0;
    int64_t correct = 0;
  };

  void Count(Label label, std::span<const float> scores) {
    const uint32_t splits = layout_.splits.empty() ? 1 : label.splits;
    if (label.class_plus_one == 0 || splits == 0) return;
    const bool correct = PredictedClass(scores, threshold_) + 1U == label.class_plus_one;
    for (size_t split = 0; split < counts_.size(); ++split) {
      if ((splits >> split & 1) == 0) continue;
      ++counts_[split].nodes;
      counts_[split].correct += correct ? 1 : 0;
    }
  }

  const Layout& layout_;
  const float threshold_;
  BlockFile file_;
  StreamReader reader_;
  std::vector<Counts> counts_;
  int64_t next_slot_ = 0;
};

void Describe(const orrery::v1::GnnInferRequest& request, const LoadedModel& loaded, orrery::v1::GnnEmbeddingSet& set) {
  set.set_name(request.name());
  set.set_graph(request.graph());
  set.set_width(loaded.model.width());
  set.set_architecture(loaded.architecture);
  set.set_layers(loaded.depth);
  set.set_class_threshold(loaded.class_threshold);
  orrery::v1::GnnModel& model = *set.mutable_model();
  model.mutable_file()->set_name(request.model().file().name());
  model.set_state_key(request.model().state_key());
  model.set_precision(loaded.precision);
  model.set_layer(loaded.layer);
  model.set_plain_stack(loaded.stack.has_value());
  if (loaded.stack) *model.mutable_settings() = loaded.settings;
}

}  // namespace

absl::StatusOr<orrery::v1::GnnInferResult> Infer(const orrery::v1::GnnInferRequest& request, const Path& graph,
                                                 Workspace& workspace, const Publisher& publish) {
  ASSIGN_OR_RETURN(const StoredGraph stored, StoredGraph::Open(workspace, graph));
  const Layout& layout = stored.layout;
  ASSIGN_OR_RETURN(const LoadedModel loaded,
                   LoadModel(request.model(), layout, BareWeights::kOnlyAsPlainStack, workspace.memory));
  orrery::v1::GnnInferResult result;
  std::optional<Scorer> scorer;
  if (loaded.gives_scores() && layout.classes > std::max(2, loaded.model.width())) {
    result.add_warnings(absl::StrCat("there is no accuracy, since the model gives ", loaded.model.width(),
                                     " scores and the labels have ", layout.classes, " classes"));
  } else if (loaded.gives_scores() && layout.classes > 0) {
    ASSIGN_OR_RETURN(BlockFile labels, BlockFile::Open(workspace, graph / kLabelsFile));
    scorer.emplace(layout, std::move(labels), loaded.class_threshold);
  }

  int64_t overflowed = 0;
  const RowSink sink = [&](int64_t first_slot, int64_t nodes, Rows rows) {
    for (int64_t node = 0; node < nodes; ++node) {
      const std::span<const float> row(rows.row(node), rows.width);
      overflowed += std::ranges::all_of(row, [](float value) { return std::isfinite(value); }) ? 0 : 1;
      RETURN_IF_ERROR(publish(first_slot + node, row));
    }
    return scorer ? scorer->Add(first_slot, nodes, rows) : absl::OkStatus();
  };
  const SinkNeeds needs = NeedsToPublish(layout.nodes, loaded.model.width());
  ASSIGN_OR_RETURN(const ForwardReport report, Forward(stored, loaded.model, workspace, needs, sink));

  Describe(request, loaded, *result.mutable_set());
  result.mutable_set()->set_nodes(layout.nodes);
  if (scorer) scorer->Report(*result.mutable_set());
  result.set_outside_share(layout.edge_cut());
  result.set_split_partitions(report.split_parts);
  result.set_resumed_layers(report.resumed_layers);
  for (const PassReport& pass : report.passes) {
    orrery::v1::GnnLayerTime& time = *result.add_layer_times();
    time.set_layer(pass.layer);
    time.set_wall_s(pass.seconds);
    time.set_waiting_s(pass.seconds - pass.computing_seconds);
    time.set_read_bytes(pass.read_bytes);
    time.set_method(kMethodNames[static_cast<int>(pass.method)]);
    time.set_scans(pass.scans);
    time.set_planned_read_bytes(pass.planned_read_bytes);
    time.set_planned_written_bytes(pass.planned_written_bytes);
  }
  result.set_plan(report.plan);
  if (loaded.precision_error) result.set_precision_error(*loaded.precision_error);
  result.set_products_in_16_bits(MultipliesIn16Bits(loaded.model.precision));
  if (overflowed > 0) result.add_warnings(absl::StrCat("the output of ", overflowed, " nodes holds NaN or infinity"));
  if (layout.weighted && !loaded.model.reads_weights()) {
    result.add_warnings(
        "the graph has edge weights, but the model does not take them; to use them, pass edge_weight to "
        "orrery.save_model");
  }
  if (loaded.stack && loaded.stack->attention && request.model().settings().activation().empty() && loaded.depth > 1) {
    result.add_warnings(
        "the activation is taken to be relu, but GAT models often use elu; `orrery gnn verify` can tell");
  }
  return result;
}

}  // namespace orrery::gnn
