#include "engine/gnn/import/edges.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace orrery::gnn {
namespace {

constexpr int64_t kBatch = 32'768;
constexpr int64_t kMostColumns = 16;

uint64_t Key(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

// Measures how many edges have a reverse. An edge and its reverse are sampled together, by a hash of their two ends,
// at a rate that halves whenever the sample grows too large.
class ReverseSample {
 public:
  void Add(Edge edge) {
    const uint64_t hash = HashOf(edge.source, edge.target);
    balance_ += edge.source < edge.target ? hash : -hash;
    if (hash > threshold_) return;
    keys_.push_back(Key(edge.source, edge.target));
    if (keys_.size() < kLargest) return;
    for (Compact(); keys_.size() > kLargest / 2;) {
      threshold_ /= 2;
      std::erase_if(keys_, [&](uint64_t key) { return HashOf(key >> 32, key) > threshold_; });
    }
  }

  bool symmetric() const { return balance_ == 0; }

  double Share() {
    Compact();
    const auto reversed = std::ranges::count_if(
        keys_, [&](uint64_t key) { return std::ranges::binary_search(keys_, Key(key, key >> 32)); });
    return keys_.empty() ? 1 : static_cast<double>(reversed) / static_cast<double>(keys_.size());
  }

 private:
  static constexpr size_t kLargest = 1 << 17;

  static uint64_t HashOf(uint32_t a, uint32_t b) { return Scramble(Key(std::min(a, b), std::max(a, b))); }

  void Compact() {
    std::ranges::sort(keys_);
    keys_.erase(std::ranges::unique(keys_).begin(), keys_.end());
  }

  uint64_t threshold_ = ~uint64_t{0};
  uint64_t balance_ = 0;
  std::vector<uint64_t> keys_;
};

std::optional<int> FindColumn(const Table& table, std::initializer_list<std::string_view> names) {
  for (size_t column = 0; column < table.header().size(); ++column) {
    for (const std::string_view name : names) {
      for (const std::string_view ending : {"", "id", "node", "nodeid"}) {
        if (table.header()[column] == absl::StrCat(name, ending)) return column;
      }
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::array<int, 2>> SourceAndTarget(const Table& table, Warnings& warnings) {
  const bool is_array = table.rows().has_value();
  if (is_array && table.columns() != 2) {
    return BadInput(table.name(), " has the shape [", *table.rows(), ", ", table.columns(),
                    "]; edges must have the shape [2, E] or [E, 2]");
  }
  if (table.columns() == 1 || table.columns() > kMostColumns) {
    return BadInput(table.name(), " has ", table.columns(), " values a row; an edge is a source and a target");
  }
  const int first = table.columns() > 2 && !table.header().empty() && table.header()[0].empty() ? 1 : 0;
  const std::optional<int> source = FindColumn(table, {"source", "src", "from"});
  const std::optional<int> target = FindColumn(table, {"target", "dst", "dest", "destination", "to"});
  const std::array columns = source && target ? std::array{*source, *target} : std::array{first, first + 1};
  if (table.columns() > first + 2) {
    warnings.Add(table.name(), " has ", table.columns(), " columns; column ", columns[0] + 1,
                 " is taken as the source and ", columns[1] + 1, " as the target, and the others are not used");
  }
  return columns;
}

struct EdgeTally {
  int64_t count = 0;
  int64_t loops = 0;
  ReverseSample sample;
};

absl::Status CopyEdges(Workspace& workspace, Table& table, std::array<int, 2> columns, const NodeIds& ids,
                       StreamWriter& writer, EdgeTally& tally) {
  std::vector<int64_t> ends(2 * kBatch);
  std::vector<Edge> edges(kBatch);
  int64_t total = 0;
  for (int64_t count = kBatch; count == kBatch; total += count) {
    workspace.progress("reading edges", table.rows() > 0 ? static_cast<double>(total) / *table.rows() : 0);
    ASSIGN_OR_RETURN(count, table.Read(kBatch, {columns, ends.data()}));
    for (int64_t row = 0; row < count; ++row) {
      const Edge edge = edges[row] = {ids.Find(ends[2 * row]), ids.Find(ends[2 * row + 1])};
      if (edge.source == NodeIds::kAbsent) return ids.Unknown(table, row, ends[2 * row]);
      if (edge.target == NodeIds::kAbsent) return ids.Unknown(table, row, ends[2 * row + 1]);
      if (edge.source == edge.target) {
        ++tally.loops;
      } else {
        tally.sample.Add(edge);
      }
    }
    RETURN_IF_ERROR(writer.Append(edges.data(), count * Bytes{sizeof(Edge)}));
  }
  tally.count += total;
  return absl::OkStatus();
}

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

absl::Status ReadWeights(Workspace& workspace, Table& table, EdgeList& edges) {
  if (table.columns() > 1) return BadInput(table.name(), " has ", table.columns(), " columns; weights are one column");
  ASSIGN_OR_RETURN(StreamWriter writer, StreamWriter::Create(workspace, workspace.folder / "edge-weights"));
  std::vector<float> weights(kBatch);
  int64_t total = 0;
  for (int64_t count = kBatch; count == kBatch; total += count) {
    ASSIGN_OR_RETURN(count, table.Read(kBatch, {.values = weights.data()}));
    for (int64_t row = 0; row < count; ++row) {
      if (!std::isfinite(weights[row])) return BadInput(table.Place(row), ": the weight is ", weights[row]);
    }
    RETURN_IF_ERROR(writer.Append(weights.data(), count * Bytes{sizeof(float)}));
  }
  if (total != edges.count) {
    return BadInput(table.name(), " has ", total, " weights, but there are ", edges.count, " edges");
  }
  ASSIGN_OR_RETURN(edges.weights, writer.Finish());
  RemoveTree(edges.weights->path());
  return absl::OkStatus();
}

absl::StatusOr<EdgeList> ReadEdges(Workspace& workspace, std::span<const Input> files, const NodeIds& ids,
                                   Warnings& warnings) {
  ASSIGN_OR_RETURN(StreamWriter writer, StreamWriter::Create(workspace, workspace.folder / "edge-list"));
  EdgeTally tally;
  for (const Input& input : files) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Table> table, OpenTable(workspace, input, warnings));
    table->TransposeIfRows(2);
    ASSIGN_OR_RETURN(const auto columns, SourceAndTarget(*table, warnings));
    RETURN_IF_ERROR(CopyEdges(workspace, *table, columns, ids, writer, tally));
  }
  ASSIGN_OR_RETURN(BlockFile file, writer.Finish());
  RemoveTree(file.path());
  return EdgeList{std::move(file), tally.count, tally.loops, tally.sample.symmetric(), tally.sample.Share()};
}

}  // namespace orrery::gnn
