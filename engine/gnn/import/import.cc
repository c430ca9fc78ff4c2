#include "engine/gnn/import/import.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "engine/gnn/import/columns.h"
#include "engine/gnn/import/edges.h"
#include "engine/gnn/import/labels.h"
#include "engine/gnn/import/sizing.h"
#include "engine/gnn/import/store.h"
#include "engine/gnn/partition/partition.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::gnn {
namespace {

using orrery::v1::GnnImportRequest;
using orrery::v1::GnnImportResult;
using orrery::v1::InputFile;

// The most that any step holds for each node, and the least that the steps need besides.
constexpr Bytes kBytesPerNode = 12;
constexpr Bytes kLeastScratch = 24 * kMiB;

constexpr double kAlmostNoReverses = 0.05;
constexpr double kMostlyReverses = 0.5;

const std::vector<std::string> kEdgeArrays = {"edge_index", "edges"};

class Importer {
 public:
  Importer(const GnnImportRequest& request, const Path& graph, Workspace& workspace)
      : request_(request), graph_(graph), workspace_(workspace) {}

  absl::StatusOr<GnnImportResult> Run() {
    RETURN_IF_ERROR(CheckRequest());
    RETURN_IF_ERROR(MakeFolders(graph_));
    RETURN_IF_ERROR(ReadInputs());
    ASSIGN_OR_RETURN(const Array<uint32_t> slot_of, AssignSlots());
    RETURN_IF_ERROR(StoreEdges(slot_of));
    if (has_labels()) RETURN_IF_ERROR(StoreLabels(workspace_, graph_, layout_, labels_, slot_of));
    layout_.features_have_halos = sizing().FeaturesNeedHalos(layout_);
    RETURN_IF_ERROR(
        StoreFeatures(workspace_, graph_, layout_, *std::move(features_), slot_of, memory() - slot_of.bytes()));
    RETURN_IF_ERROR(SaveBytes(workspace_, graph_ / kSlotsFile, slot_of.data(), slot_of.bytes()));
    RETURN_IF_ERROR(layout_.Save(workspace_, graph_));
    return Result();
  }

 private:
  absl::Status CheckRequest() const {
    if (!request_.has_edges() || !request_.has_features()) return BadInput("a graph needs both edges and features");
    if (request_.partitions() > kMostParts) return OverLimit("a graph may have at most ", kMostParts, " partitions");
    if (request_.splits_size() > kMostSplits) return OverLimit("a graph may have at most ", kMostSplits, " splits");
    if (request_.splits_size() > 0 && !has_labels()) return BadInput("splits are of no use without `labels`");
    if (int{request_.id_column()} + int{request_.has_node_ids()} + int{!request_.node_id_column().empty()} > 1) {
      return BadInput("give only one of `node_ids`, `id_column` and `node_id_column`");
    }
    if (!request_.edge_columns().empty() && request_.edge_columns_size() != 2) {
      return BadInput("`edge_columns` takes two columns, the source's and the target's");
    }
    if (request_.has_edge_weights() && !request_.edge_weight_column().empty()) {
      return BadInput("give the edges' weights as a file or as a column, not both");
    }
    if ((!request_.more_labels().empty() && !request_.has_labels()) ||
        (!request_.more_node_ids().empty() && !request_.has_node_ids()) ||
        (!request_.more_edge_weights().empty() && !request_.has_edge_weights())) {
      return BadInput("the request has further parts of an input whose first part it lacks");
    }
    return absl::OkStatus();
  }

  bool has_labels() const { return request_.has_labels() || !request_.label_column().empty(); }

  bool has_weights() const { return request_.has_edge_weights() || !request_.edge_weight_column().empty(); }
  Bytes memory() const { return workspace_.memory - kProcessBytes; }
  Sizing sizing() const { return {workspace_.memory, layout_.features, has_weights()}; }

  Parts PartsOf(const InputFile& first, const google::protobuf::RepeatedPtrField<InputFile>& more, TableHints hints) {
    hints.is_heading = IsUsualHeading;
    Parts parts = {workspace_, warnings_, {}, std::move(hints)};
    if (!first.server_path().empty()) parts.files.push_back({first.name(), first.server_path()});
    for (const InputFile& file : more) parts.files.push_back({file.name(), file.server_path()});
    return parts;
  }

  Parts Features() { return PartsOf(request_.features(), request_.more_features(), FeatureHints(request_)); }

  absl::Status Admit(int64_t nodes, int64_t width, int64_t longest_list = 0) const {
    if (nodes > kMostNodes) return OverLimit("a graph may have at most ", kMostNodes, " nodes");
    const int64_t slots = nodes + int64_t{kTileRows} * request_.partitions();
    const Bytes fixed = kProcessBytes + slots * kBytesPerNode;
    const Bytes tile = kTileRows * RowBytes(static_cast<int>(std::min(width, kWidestRow)));
    return workspace_.RequireMemory(fixed + kLeastScratch + std::max(tile, longest_list * Bytes{sizeof(uint32_t)}),
                                    "import this graph");
  }

  // At least this much is on disk at once: the checked inputs, and then the stored graph without its halos.
  absl::Status CheckDisk(int64_t nodes, RowFormat features, int64_t listed_edges, bool features_written) const {
    const Bytes rows = nodes * features.row_bytes();
    const Bytes weight = has_weights() ? sizeof(float) : 0;
    const int64_t edges = listed_edges * (request_.undirected() ? 2 : 1);
    const Bytes lists = edges * (Bytes{sizeof(uint32_t)} + weight);
    const Bytes buckets = edges * Bytes{sizeof(uint32_t)} > 3 * memory() ? edges * Bytes{sizeof(Edge)} : 0;
    const Bytes peak = lists + std::max(rows, listed_edges * (Bytes{sizeof(Edge)} + weight) + buckets);
    return workspace_.RequireDisk(peak + (features_written ? 0 : rows), "import this graph");
  }

  // As far as the files' headers tell it.
  absl::Status AdmitBeforeReading(int64_t& listed_edges) {
    const auto any_line = [](std::span<const std::string_view>, bool) { return true; };  // The ids are not known yet.
    RETURN_IF_ERROR(
        PartsOf(request_.edges(), request_.more_edges(), {kEdgeArrays, any_line}).ForEach([&](Table& table) {
          table.TransposeIfRows(2);
          listed_edges += table.rows().value_or(0);
          return absl::OkStatus();
        }));
    int64_t nodes = 0;
    RowFormat features;
    const auto measure = [&](Table& table) -> absl::Status {
      ASSIGN_OR_RETURN(const NodeColumns columns, FindFeatureColumns(table, request_));
      nodes += std::min(table.rows().value_or(0), kMostNodes + 1);
      features = {static_cast<int>(std::min(std::ssize(columns.values), kWidestRow)),
                  table.IsTypedAsFloat16() ? Precision::kFloat16 : Precision::kFloat32};
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(Features().ForEach(measure));
    RETURN_IF_ERROR(Admit(nodes, features.width));
    return CheckDisk(nodes, features, listed_edges, false);
  }

  absl::Status ReadInputs() {
    ASSIGN_OR_RETURN(NodeIds ids, ReadNodes());
    if (request_.partitions() > ids.nodes()) {
      return BadInput("a graph of ", ids.nodes(), " nodes cannot have ", request_.partitions(), " partitions");
    }
    RETURN_IF_ERROR(CheckCount(request_.node_count(), "num_nodes_list", ids.nodes(), request_.features(), "rows"));
    if (has_labels()) RETURN_IF_ERROR(ReadLabelsAndSplits(ids));
    RETURN_IF_ERROR(ids.LoadPositions(workspace_, graph_));
    const Parts edges = PartsOf(request_.edges(), request_.more_edges(), ids.Hints(kEdgeArrays));
    const Parts weights = PartsOf(request_.edge_weights(), request_.more_edge_weights(), {{"edge_weight"}});
    ASSIGN_OR_RETURN(edges_, ReadEdges(edges, weights, request_, ids));
    dropped_edges_ = edges_->dropped;
    const int64_t listed = edges_->count + dropped_edges_;
    RETURN_IF_ERROR(CheckCount(request_.edge_count(), "num_edges_list", listed, request_.edges(), "edges"));
    reverse_share_ = edges_->reverse_share;
    WarnAboutDirection();
    return absl::OkStatus();
  }

  absl::StatusOr<NodeIds> ReadNodes() {
    int64_t listed_edges = 0;
    RETURN_IF_ERROR(AdmitBeforeReading(listed_edges));
    std::optional<IdWriter> ids;
    ASSIGN_OR_RETURN(features_, ReadFeatures(Features(), request_, graph_, ids));
    layout_.features = features_->width;
    layout_.feature_precision = features_->precision();
    RETURN_IF_ERROR(Admit(features_->nodes, features_->width));
    RETURN_IF_ERROR(CheckDisk(features_->nodes, layout_.feature_format(), listed_edges, true));
    if (ids) return ids->Finish(Features().name(), layout_);
    if (!request_.has_node_ids()) return NodeIds(features_->nodes);
    const Parts list = PartsOf(request_.node_ids(), request_.more_node_ids(), {{"node_ids", "ids"}});
    ASSIGN_OR_RETURN(ids, ReadIdList(list, features_->nodes, graph_));
    return ids->Finish(list.name(), layout_);
  }

  absl::Status CheckCount(const InputFile& file, const std::string& array, int64_t actual, const InputFile& counted,
                          std::string_view things) {
    if (file.server_path().empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const auto table, Table::Open(workspace_, {file.name(), file.server_path()}, {{array}}));
    std::array<int64_t, 2> counts = {};
    ASSIGN_OR_RETURN(const int64_t rows, table->columns() == 1 ? table->Read(2, {std::array{0}, counts.data()}) : 0);
    if (rows != 1) return BadInput(file.name(), " must hold one number; a set of several graphs cannot be imported");
    if (counts[0] == actual) return absl::OkStatus();
    return BadInput(counted.name(), " has ", actual, " ", things, ", but ", file.name(), " says ", counts[0]);
  }

  absl::Status ReadLabelsAndSplits(const NodeIds& ids) {
    const Parts own = PartsOf(request_.labels(), request_.more_labels(), ids.Hints({"node_label", "y", "labels"}));
    ASSIGN_OR_RETURN(LabelColumn classes,
                     ReadLabels(request_.has_labels() ? own : Features(), request_, ids, layout_.classes));
    labels_.push_back(std::move(classes));
    for (const orrery::v1::GnnSplitFile& split : request_.splits()) {
      if (split.name().empty() || std::ranges::count(layout_.splits, split.name()) > 0) {
        return BadInput("each split needs a name of its own, which ", Quoted(split.name()), " is not");
      }
      if (!split.has_nodes()) return BadInput("the split ", Quoted(split.name()), " names no file");
      Parts parts = PartsOf(split.nodes(), split.more_nodes(), ids.Hints({split.name(), split.name() + "_mask"}));
      parts.hints.one_column = ids.are_text();
      ASSIGN_OR_RETURN(LabelColumn members, ReadSplit(parts, ids));
      labels_.push_back(std::move(members));
      layout_.splits.push_back(split.name());
    }
    return absl::OkStatus();
  }

  void WarnAboutDirection() {
    if (edges_->count == 0) warnings_.Add(request_.edges().name(), " lists no edges");
    if (edges_->count == edges_->loops) return;
    const std::string share =
        absl::StrCat(std::round(1000 * reverse_share_) / 10, "% of the edges in ", request_.edges().name(),
                     request_.more_edges().empty() ? "" : " and the other files");
    if (!request_.undirected() && reverse_share_ < kAlmostNoReverses) {
      warnings_.Add("only ", share,
                    " have a reverse; if it lists each undirected edge once, import it with `undirected`");
    }
    if (request_.undirected() && !request_.coalesce() && reverse_share_ > kMostlyReverses) {
      warnings_.Add(share, " already have a reverse, so `undirected` doubles them; leave it out, or add `coalesce`");
    }
  }

  absl::StatusOr<Array<uint32_t>> AssignSlots() {
    workspace_.progress("sorting edges", 0);
    const PartSize whole = {features_->nodes, edges_->count * (request_.undirected() ? 2 : 1)};
    const int parts = request_.partitions() > 0 ? static_cast<int>(request_.partitions()) : sizing().ChooseParts(whole);
    const EdgeScan both_ways = [&](EdgeVisitor visit) {
      const auto drop_loops = [&](std::vector<Edge>& edges) {
        if (edges_->loops > 0) std::erase_if(edges, [](Edge edge) { return edge.source == edge.target; });
      };
      return parts == 1 ? absl::OkStatus() : edges_->Scan(!edges_->symmetric, drop_loops, visit);
    };
    ASSIGN_OR_RETURN(const Adjacency graph, Adjacency::Build(workspace_, features_->nodes, both_ways, memory()));
    ASSIGN_OR_RETURN(Partition partition, PartitionGraph(workspace_, graph, parts, memory()));
    if (request_.partitions() > 0) {
      for (const PartSize& size : partition.sizes) layout_.parts.push_back({.nodes = size.nodes});
    } else {
      for (const int64_t nodes : sizing().CutDenseParts(partition.sizes)) layout_.parts.push_back({.nodes = nodes});
    }
    layout_.Arrange();
    const Array<uint32_t> slot_at(layout_.nodes);
    uint32_t* next = slot_at.data();
    for (const Part& part : layout_.parts) {
      std::iota(next, next + part.nodes, part.first_slot);
      next += part.nodes;
    }
    for (uint32_t& place_then_slot : partition.place_of) place_then_slot = slot_at[place_then_slot];
    return std::move(partition.place_of);
  }

  absl::Status StoreEdges(const Array<uint32_t>& slot_of) {
    workspace_.progress("renumbering", 0);
    const auto renumber = [&](std::vector<Edge>& edges) {
      for (size_t i = 0; i < edges.size(); ++i) {
        const Edge ahead = edges[std::min(i + kEdgesAhead, edges.size() - 1)];
        __builtin_prefetch(&slot_of[ahead.source]);
        __builtin_prefetch(&slot_of[ahead.target]);
        edges[i] = {slot_of[edges[i].source], slot_of[edges[i].target]};
      }
    };
    const EdgeScan scan = [&](EdgeVisitor visit) { return edges_->Scan(request_.undirected(), renumber, visit); };
    ASSIGN_OR_RETURN(const Adjacency by_slot,
                     Adjacency::Build(workspace_, layout_.slots, scan, memory() - slot_of.bytes()));
    std::optional<Adjacency> weights;
    if (edges_->weights) {
      const EdgeScan weigh = [&](EdgeVisitor visit) {
        return edges_->ScanWeights(request_.undirected(), renumber, visit);
      };
      ASSIGN_OR_RETURN(weights, Adjacency::Build(workspace_, layout_.slots, weigh, memory() - slot_of.bytes()));
    }
    edges_.reset();
    const int64_t longest = by_slot.longest_list();
    if (longest > kMostNodes) return OverLimit("a node may have at most ", kMostNodes, " incoming edges");
    RETURN_IF_ERROR(Admit(layout_.nodes, layout_.features, weights ? 3 * longest : longest));
    return StoreTopology(workspace_, graph_, by_slot, weights ? &*weights : nullptr, request_.coalesce(), layout_);
  }

  GnnImportResult Result() const {
    GnnImportResult result;
    orrery::v1::GnnGraph& graph = *result.mutable_graph();
    graph.set_name(request_.name());
    graph.set_nodes(layout_.nodes);
    graph.set_edges(layout_.edges);
    graph.set_features(layout_.features);
    graph.set_classes(layout_.classes);
    graph.mutable_splits()->Assign(layout_.splits.begin(), layout_.splits.end());
    graph.set_partitions(layout_.parts.size());
    graph.set_edge_cut(layout_.edge_cut());
    graph.set_text_ids(layout_.text_id_seed.has_value());
    result.set_dropped_edges(dropped_edges_);
    graph.set_float16_features(layout_.feature_precision == Precision::kFloat16);
    graph.set_weighted(layout_.weighted);
    graph.set_reverse_share(reverse_share_);
    warnings_.CopyTo(result);
    return result;
  }

  const GnnImportRequest& request_;
  const Path& graph_;
  Workspace& workspace_;
  Warnings warnings_;
  std::vector<LabelColumn> labels_;
  std::optional<FeatureRows> features_;
  std::optional<EdgeList> edges_;
  double reverse_share_ = 0;
  int64_t dropped_edges_ = 0;
  Layout layout_;
};

}  // namespace

absl::StatusOr<GnnImportResult> Import(const GnnImportRequest& request, const Path& graph, Workspace& workspace) {
  return Importer(request, graph, workspace).Run();
}

}  // namespace orrery::gnn
