#include "engine/gnn/import/nodes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/partition/adjacency.h"

namespace orrery::gnn {
namespace {

constexpr int64_t kBatchValues = 256 * 1024;
constexpr std::array kFirstColumn = {0};

absl::Status CheckFinite(const Table& table, std::span<const float> values, int width) {
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad == values.end()) return absl::OkStatus();
  const int64_t index = bad - values.begin();
  return BadInput(table.Place(index / width), ": feature ", index % width, " is ",
                  std::isnan(*bad) ? "NaN" : "infinite, or too large for float32",
                  ", which would spread to every node within reach");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenTable(Workspace& workspace, const Input& input, Warnings& warnings) {
  ASSIGN_OR_RETURN(std::unique_ptr<Table> table, Table::Open(workspace, input));
  if (!table->doubt().empty()) warnings.Add(table->doubt());
  return table;
}

bool HasIdColumn(const Table& features) {
  // pandas leaves the heading of its index empty.
  constexpr std::array<std::string_view, 6> kHeadings = {"", "id", "node", "nodeid", "nodeidx", "index"};
  return !features.header().empty() && std::ranges::count(kHeadings, features.header()[0]) > 0;
}

absl::StatusOr<FeatureRows> ReadFeatures(Workspace& workspace, Table& table, bool id_column, const Path& ids_file) {
  const int first_column = id_column ? 1 : 0;
  if (table.columns() <= first_column || table.rows() == 0) return BadInput(table.name(), " holds no features");
  if (table.columns() - first_column > kWidestRow) {
    return OverLimit(table.name(), " has ", table.columns(), " columns; a node may have ", kWidestRow, " features");
  }
  for (size_t column = 1; column < table.header().size(); ++column) {
    if (table.header()[column] != "id" && table.header()[column] != "nodeid") continue;
    return BadInput(table.name(), ": column ", column + 1, " is headed as ids, which must be the first column");
  }
  const int width = static_cast<int>(table.columns()) - first_column;
  ASSIGN_OR_RETURN(StreamWriter rows, StreamWriter::Create(workspace, workspace.folder / "feature-rows"));
  std::optional<StreamWriter> id_writer;
  if (id_column) {
    ASSIGN_OR_RETURN(id_writer, StreamWriter::Create(workspace, ids_file));
  }
  const int64_t batch = kBatchValues / width;
  std::vector<float> values(batch * width);
  std::vector<int64_t> ids(batch);
  const Table::Targets targets = {std::span(kFirstColumn).first(first_column), ids.data(), first_column, values.data()};
  int64_t nodes = 0;
  for (int64_t count = batch; count == batch; nodes += count) {
    workspace.progress("reading features", static_cast<double>(nodes) / table.rows().value_or(kMostNodes));
    ASSIGN_OR_RETURN(count, table.Read(batch, targets));
    RETURN_IF_ERROR(CheckFinite(table, std::span(values).first(count * width), width));
    RETURN_IF_ERROR(rows.Append(values.data(), count * width * Bytes{sizeof(float)}));
    if (id_writer) RETURN_IF_ERROR(id_writer->Append(ids.data(), count * Bytes{sizeof(int64_t)}));
  }
  if (id_writer) RETURN_IF_ERROR(id_writer->Keep());
  ASSIGN_OR_RETURN(BlockFile file, rows.Finish());
  RemoveTree(file.path());
  return FeatureRows{std::move(file), nodes, width};
}

absl::Status CopyIds(Workspace& workspace, Table& table, int64_t nodes, const Path& ids_file) {
  if (table.columns() != 1)
    return BadInput(table.name(), " has ", table.columns(), " columns; it must list one id a row");
  ASSIGN_OR_RETURN(StreamWriter writer, StreamWriter::Create(workspace, ids_file));
  std::vector<int64_t> ids(kBatchValues);
  int64_t total = 0;
  for (int64_t count = kBatchValues; count == kBatchValues; total += count) {
    ASSIGN_OR_RETURN(count, table.Read(kBatchValues, {kFirstColumn, ids.data()}));
    RETURN_IF_ERROR(writer.Append(ids.data(), count * Bytes{sizeof(int64_t)}));
  }
  if (total != nodes) return BadInput(table.name(), " lists ", total, " ids, but the features have ", nodes, " rows");
  return writer.Keep();
}

absl::StatusOr<NodeIds> NodeIds::Load(Workspace& workspace, const Path& graph, int64_t nodes, const Table& source) {
  if (source.has_negative_ids() && source.has_unsigned_ids()) {
    return BadInput(source.name(), " has both negative ids and ids of 2^63 or more, which no 64-bit type holds");
  }
  NodeIds result(nodes);
  result.source_ = source.name();
  ASSIGN_OR_RETURN(result.ids_, LoadArray<int64_t>(workspace, graph / kIdsFile, nodes));
  result.buckets_ = Array<uint32_t>(3 * nodes);
  for (int64_t position = 0; position < nodes; ++position) {
    const int64_t id = result.ids_[position];
    uint32_t& bucket = result.buckets_[result.BucketOf(id)];
    if (bucket != 0) {
      return BadInput(source.name(), ": the id ", FormatId(id, source.has_unsigned_ids()), " is given twice, to rows ",
                      bucket - 1, " and ", position, " of the features");
    }
    bucket = position + 1;
  }
  const Array<uint32_t> order(nodes);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](uint32_t position) { return result.ids_[position]; });
  RETURN_IF_ERROR(SaveBytes(workspace, graph / kIdOrderFile, order.data(), order.bytes()));
  return result;
}

int64_t NodeIds::BucketOf(int64_t id) const {
  auto bucket = static_cast<int64_t>(__uint128_t{Scramble(id)} * buckets_.size() >> 64);
  while (buckets_[bucket] != 0 && ids_[buckets_[bucket] - 1] != id)
    bucket = bucket + 1 < buckets_.size() ? bucket + 1 : 0;
  return bucket;
}

absl::Status NodeIds::Unknown(const Table& table, int64_t row, int64_t id) const {
  const std::string start = absl::StrCat(table.Place(row), ": node ", FormatId(id, table.has_unsigned_ids()));
  if (ids_.size() > 0) return BadInput(start, " is not among the ids in ", source_);
  return BadInput(start, " is out of range: the features have ", nodes_, " rows, for nodes 0 to ", nodes_ - 1,
                  ". If your ids are not row numbers, give them with --node-ids or --id-column");
}

}  // namespace orrery::gnn
