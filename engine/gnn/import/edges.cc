#include "engine/gnn/import/edges.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/gnn/import/columns.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::gnn {
namespace {

constexpr int64_t kBatch = 32'768;

// In a list this long, a symmetry that one edge spoils is no accident.
constexpr int64_t kLeastTellingEdges = 20;

uint64_t Key(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

// Measures how many edges have a reverse. An edge and its reverse are sampled together, by a hash of their two ends,
// at a rate that halves whenever the sample grows too large.
class ReverseSample {
 public:
  void Add(Edge edge) {
    const uint64_t hash = HashOf(edge.source, edge.target);
    balance_ += BalanceOf(edge);
    if (hash > threshold_) return;
    keys_.push_back(Key(edge.source, edge.target));
    if (keys_.size() < kLargest) return;
    for (Compact(); keys_.size() > kLargest / 2;) {
      threshold_ /= 2;
      std::erase_if(keys_, [&](uint64_t key) { return HashOf(key >> 32, key) > threshold_; });
    }
  }

  bool symmetric() const { return balance_ == 0; }
  bool IsSymmetricWithout(Edge edge, int64_t times) const { return balance_ == times * BalanceOf(edge); }

  double Share() {
    Compact();
    const auto reversed = std::ranges::count_if(
        keys_, [&](uint64_t key) { return std::ranges::binary_search(keys_, Key(key, key >> 32)); });
    return keys_.empty() ? 1 : static_cast<double>(reversed) / static_cast<double>(keys_.size());
  }

 private:
  static constexpr size_t kLargest = 1 << 17;

  static uint64_t HashOf(uint32_t a, uint32_t b) { return Scramble(Key(std::min(a, b), std::max(a, b))); }

  // That of the reverse is its negative.
  static uint64_t BalanceOf(Edge edge) {
    const uint64_t hash = HashOf(edge.source, edge.target);
    return edge.source < edge.target ? hash : -hash;
  }

  void Compact() {
    std::ranges::sort(keys_);
    keys_.erase(std::ranges::unique(keys_).begin(), keys_.end());
  }

  uint64_t threshold_ = ~uint64_t{0};
  uint64_t balance_ = 0;
  std::vector<uint64_t> keys_;
};

absl::Status CheckWeights(const Table& table, std::span<const float> weights) {
  const auto bad = std::ranges::find_if(weights, [](float weight) { return !std::isfinite(weight); });
  if (bad == weights.end()) return absl::OkStatus();
  return BadInput(table.Place(bad - weights.begin()), ": the weight is ", *bad);
}

// Reads the weights that have files of their own, in step with the edges.
class WeightReader {
 public:
  explicit WeightReader(const Parts& parts) : parts_(parts) {}

  // Fills `weights` as far as there are any.
  absl::Status Read(std::span<float> weights) {
    while (!weights.empty()) {
      if (!table_) {
        ASSIGN_OR_RETURN(table_, parts_.OpenNext(next_));
        if (!table_) break;
        ASSIGN_OR_RETURN(column_, FindOnlyColumn(*table_, "weights are one column"));
      }
      const Table::Targets targets = {.value_columns = {&column_, 1}, .values = weights.data()};
      ASSIGN_OR_RETURN(const int64_t count, table_->Read(std::ssize(weights), targets));
      RETURN_IF_ERROR(CheckWeights(*table_, weights.first(count)));
      total_ += count;
      weights = weights.subspan(count);
      if (!weights.empty()) table_.reset();
    }
    return absl::OkStatus();
  }

  absl::Status CheckCount(int64_t edges) {
    for (std::vector<float> rest(kBatch); table_ || next_ < parts_.files.size();) RETURN_IF_ERROR(Read(rest));
    if (total_ == edges) return absl::OkStatus();
    return BadInput(parts_.name(), " has ", total_, " weights, but there are ", edges, " edges");
  }

 private:
  const Parts& parts_;
  size_t next_ = 0;
  std::unique_ptr<Table> table_;
  int column_ = 0;
  int64_t total_ = 0;
};

class EdgeReader {
 public:
  EdgeReader(const Parts& edges, const Parts& weights, const orrery::v1::GnnImportRequest& request, const NodeIds& ids)
      : parts_(edges), request_(request), ids_(ids), weight_files_(weights) {}

  absl::StatusOr<EdgeList> Run() {
    Workspace& workspace = parts_.workspace;
    ASSIGN_OR_RETURN(StreamWriter edges, StreamWriter::CreateNameless(workspace));
    if (request_.has_edge_weights() || !request_.edge_weight_column().empty()) {
      ASSIGN_OR_RETURN(weights_, StreamWriter::CreateNameless(workspace));
    }
    RETURN_IF_ERROR(parts_.ForEach([&](Table& table) { return Copy(table, edges); }));
    if (request_.has_edge_weights()) RETURN_IF_ERROR(weight_files_.CheckCount(count_ + dropped_));
    if (count_ == 0 && dropped_ > 0) return BadInput("no edge joins two known nodes; ", first_unknown_.message());
    RETURN_IF_ERROR(CheckNumberedRows());
    ASSIGN_OR_RETURN(BlockFile file, edges.Finish());
    EdgeList list = {std::move(file), count_, dropped_, loops_, sample_.symmetric(), sample_.Share()};
    if (weights_) {
      ASSIGN_OR_RETURN(list.weights, weights_->Finish());
    }
    return list;
  }

 private:
  absl::StatusOr<EdgeColumns> ColumnsOf(Table& table) {
    if (request_.edge_columns().empty() && request_.edge_weight_column().empty()) table.TransposeIfRows(2);
    if (!table.numbered_row().empty()) {
      if (table.columns() == 3) return HeaderOrRow(table.numbered_row());
      if (numbered_rows_++ == 0) first_numbered_row_ = table.numbered_row();
    }
    ASSIGN_OR_RETURN(EdgeColumns columns, FindEdgeColumns(table, request_, parts_.warnings));
    // A file that was cut into pieces has its header only in the first.
    if (table.header().empty() && !table.rows() && !reordered_by_.empty()) {
      return BadInput(table.name(), " has no header, so its columns may or may not be those of ", reordered_by_);
    }
    if (!table.header().empty() && columns.ends != std::array{0, 1}) reordered_by_ = table.name();
    return columns;
  }

  absl::Status Copy(Table& table, StreamWriter& writer) {
    ASSIGN_OR_RETURN(const EdgeColumns columns, ColumnsOf(table));
    NodeReader reader(table, columns.ends, ids_);
    std::vector<Edge> edges(NodeReader::kBatch);
    std::vector<float> weights(NodeReader::kBatch);
    for (int64_t count = NodeReader::kBatch, done = 0; count == NodeReader::kBatch; done += count) {
      parts_.workspace.progress("reading edges", table.rows() > 0 ? static_cast<double>(done) / *table.rows() : 0);
      ASSIGN_OR_RETURN(count, reader.Read(columns.weight, columns.weight.empty() ? nullptr : weights.data()));
      const std::span<float> read = std::span(weights).first(weights_ ? count : 0);
      RETURN_IF_ERROR(columns.weight.empty() ? weight_files_.Read(read) : CheckWeights(table, read));
      int64_t kept = 0;
      for (int64_t row = 0; row < count; ++row) {
        const Edge edge = {ids_.PositionOf(reader.RankAt(2 * row)), ids_.PositionOf(reader.RankAt(2 * row + 1))};
        if (edge.source == NodeIds::kAbsent || edge.target == NodeIds::kAbsent) {
          if (dropped_++ == 0) first_unknown_ = reader.Unknown(2 * row + (edge.source == NodeIds::kAbsent ? 0 : 1));
          if (request_.drop_unknown_edges()) continue;
          return BadInput(first_unknown_.message(), ". To leave out such edges, give `drop_unknown_edges`");
        }
        if (edge.source == edge.target) {
          ++loops_;
        } else {
          sample_.Add(edge);
        }
        weights[kept] = weights[row];
        edges[kept++] = edge;
      }
      count_ += kept;
      RETURN_IF_ERROR(writer.Append(edges.data(), kept * Bytes{sizeof(Edge)}));
      if (weights_) RETURN_IF_ERROR(weights_->Append(weights.data(), kept * Bytes{sizeof(float)}));
    }
    return absl::OkStatus();
  }

  // Many true lists start with "0,1", so only the other edges can show that it is a header.
  absl::Status CheckNumberedRows() {
    if (numbered_rows_ == 0 || request_.has_edge_count() || request_.has_edge_weights() || sample_.symmetric()) {
      return absl::OkStatus();
    }
    const auto position = [&](int64_t id) {
      return ids_.PositionOf(ids_.are_text() ? ids_.Find(absl::StrCat(id)) : ids_.Find(id));
    };
    const Edge edge = {position(0), position(1)};
    if (count_ > kLeastTellingEdges && sample_.IsSymmetricWithout(edge, numbered_rows_)) {
      return HeaderOrRow(first_numbered_row_);
    }
    parts_.warnings.Add(first_numbered_row_, ": '0,1' was taken as an edge; remove it if it is a header from pandas");
    return absl::OkStatus();
  }

  const Parts& parts_;
  const orrery::v1::GnnImportRequest& request_;
  const NodeIds& ids_;
  WeightReader weight_files_;
  std::optional<StreamWriter> weights_;
  int64_t count_ = 0;
  int64_t dropped_ = 0;
  int64_t loops_ = 0;
  ReverseSample sample_;
  absl::Status first_unknown_;
  int64_t numbered_rows_ = 0;
  std::string first_numbered_row_;
  std::string reordered_by_;
};

}  // namespace

absl::Status EdgeList::Scan(bool add_reverses, absl::FunctionRef<void(std::vector<Edge>&)> change,
                            EdgeVisitor visit) const {
  StreamReader reader(file, 0, count * Bytes{sizeof(Edge)});
  std::vector<Edge> batch;
  while (true) {
    ASSIGN_OR_RETURN(const std::span<const Edge> edges, reader.Next<Edge>(kBatch));
    if (edges.empty()) return absl::OkStatus();
    batch.assign(edges.begin(), edges.end());
    change(batch);
    visit(batch);
    if (!add_reverses) continue;
    for (Edge& edge : batch) std::swap(edge.source, edge.target);
    visit(batch);
  }
}

absl::Status EdgeList::ScanWeights(bool add_reverses, absl::FunctionRef<void(std::vector<Edge>&)> change,
                                   EdgeVisitor visit) const {
  StreamReader reader(*weights, 0, count * Bytes{sizeof(float)});
  std::vector<uint32_t> bits;
  std::vector<Edge> batch;
  absl::Status status;
  const auto read_too = [&](std::vector<Edge>& edges) {
    bits.resize(edges.size());
    status.Update(reader.Read(bits.data(), std::ssize(bits) * Bytes{sizeof(float)}));
    change(edges);
  };
  RETURN_IF_ERROR(Scan(add_reverses, read_too, [&](std::span<const Edge> edges) {
    batch.resize(edges.size());
    for (size_t i = 0; i < edges.size(); ++i) batch[i] = {bits[i], edges[i].target};
    visit(batch);
  }));
  return status;
}

absl::StatusOr<EdgeList> ReadEdges(const Parts& edges, const Parts& weights,
                                   const orrery::v1::GnnImportRequest& request, const NodeIds& ids) {
  return EdgeReader(edges, weights, request, ids).Run();
}

}  // namespace orrery::gnn
