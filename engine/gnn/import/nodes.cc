#include "engine/gnn/import/nodes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/match.h"
#include "engine/gnn/import/columns.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::gnn {
namespace {

using orrery::v1::GnnImportRequest;

constexpr int64_t kBatchValues = 256 * 1024;

absl::Status CheckFinite(const Table& table, std::span<const float> values, int width) {
  int any_bad = 0;  // A loop without an exit vectorises.
  for (const float value : values) any_bad |= std::abs(value) <= std::numeric_limits<float>::max() ? 0 : 1;
  if (any_bad == 0) return absl::OkStatus();
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  const int64_t index = bad - values.begin();
  return BadInput(table.Place(index / width), ": feature ", index % width, " is ",
                  std::isnan(*bad) ? "NaN or missing" : "infinite, or too large for float32",
                  ", which would spread to every node within reach");
}

class FeatureReader {
 public:
  FeatureReader(const Parts& parts, const GnnImportRequest& request, const Path& graph, std::optional<IdWriter>& ids,
                StreamWriter rows)
      : parts_(parts), request_(request), graph_(graph), ids_(ids), rows_(std::move(rows)) {}

  absl::Status Add(Table& table) {
    // OGB's files have no header, and its count of nodes is checked.
    if (!table.numbered_row().empty() && !request_.has_node_count()) return HeaderOrRow(table.numbered_row());
    ASSIGN_OR_RETURN(const NodeColumns columns, FindFeatureColumns(table, request_));
    RETURN_IF_ERROR(width_ == 0 ? Start(table, columns) : CheckAgainstFirst(table, columns));
    const int64_t batch = std::min(NodeReader::kBatch, kBatchValues / width_);
    std::vector<float> values(batch * width_);
    std::vector<std::string> ids(batch);
    for (int64_t count = batch, done = 0; count == batch; done += count, nodes_ += count) {
      parts_.workspace.progress("reading features", static_cast<double>(done) / table.rows().value_or(kMostNodes));
      ASSIGN_OR_RETURN(count,
                       WithAdvice(table.Read(batch, {columns.id, nullptr, ids.data(), columns.values, values.data()})));
      RETURN_IF_ERROR(CheckFinite(table, std::span(values).first(count * width_), width_));
      RETURN_IF_ERROR(Write(std::span(values).first(count * width_)));
      if (ids_) RETURN_IF_ERROR(ids_->Add(table, columns.id[0], std::span(ids).first(count)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<FeatureRows> Finish() {
    if (nodes_ == 0) return BadInput(parts_.name(), " holds no features");
    ASSIGN_OR_RETURN(BlockFile file, rows_.Finish());
    return FeatureRows{std::move(file), nodes_, width_, float16_rows_};
  }

 private:
  absl::Status Write(std::span<const float> values) {
    if (float16_rows_ == nodes_) {
      narrow_.resize(values.size());
      widened_.resize(values.size());
      Narrow(Precision::kFloat16, values, narrow_.data());
      Widen(Precision::kFloat16, narrow_.data(), widened_);
      if (values.empty() || std::memcmp(values.data(), widened_.data(), values.size_bytes()) == 0) {
        float16_rows_ += std::ssize(values) / width_;
        return rows_.Append(narrow_.data(), std::ssize(narrow_) * Bytes{sizeof(Float16)});
      }
    }
    return rows_.Append(values.data(), static_cast<Bytes>(values.size_bytes()));
  }

  static std::vector<std::string> HeadingsIn(const Table& table, const NodeColumns& columns) {
    std::vector<std::string> names;
    if (table.header().empty()) return names;
    for (const int column : columns.values) names.push_back(FoldedName(table.header()[column]));
    return names;
  }

  static absl::StatusOr<int64_t> WithAdvice(absl::StatusOr<int64_t> count) {
    const std::string_view message = count.status().message();
    if (!message.ends_with("is not a number") && !message.ends_with("holds no numbers")) return count;
    return BadInput(message, ". If that column is no feature, give `node_id_column` or `feature_columns`");
  }

  absl::Status Start(const Table& table, const NodeColumns& columns) {
    if (columns.values.empty()) return BadInput(table.name(), " holds no features");
    if (std::ssize(columns.values) > kWidestRow) {
      return OverLimit(table.name(), " has ", table.columns(), " columns; a node may have ", kWidestRow, " features");
    }
    width_ = static_cast<int>(columns.values.size());
    first_name_ = table.name();
    headings_ = HeadingsIn(table, columns);
    if (!columns.id.empty()) {
      ASSIGN_OR_RETURN(ids_, IdWriter::Create(parts_.workspace, graph_));
    }
    return absl::OkStatus();
  }

  absl::Status CheckAgainstFirst(const Table& table, const NodeColumns& columns) const {
    const std::vector<std::string> headings = HeadingsIn(table, columns);
    if (std::ssize(columns.values) == width_ && columns.id.empty() != ids_.has_value() &&
        (headings.empty() || headings_.empty() || headings == headings_)) {
      return absl::OkStatus();
    }
    return BadInput(table.name(), " does not have the columns of ", first_name_, ", in the same order");
  }

  const Parts& parts_;
  const GnnImportRequest& request_;
  const Path& graph_;
  std::optional<IdWriter>& ids_;
  StreamWriter rows_;
  int64_t nodes_ = 0;
  int64_t float16_rows_ = 0;
  std::vector<Float16> narrow_;
  std::vector<float> widened_;
  int width_ = 0;
  std::string first_name_;
  std::vector<std::string> headings_;
};

absl::StatusOr<IdWriter> CopyIds(const Parts& parts, int64_t nodes, const Path& graph) {
  ASSIGN_OR_RETURN(IdWriter writer, IdWriter::Create(parts.workspace, graph));
  std::vector<std::string> ids(NodeReader::kBatch);
  const auto copy_part = [&](Table& table) -> absl::Status {
    ASSIGN_OR_RETURN(const int column, FindOnlyColumn(table, "it must list one id a row"));
    for (int64_t count = NodeReader::kBatch; count == NodeReader::kBatch;) {
      ASSIGN_OR_RETURN(count, table.Read(NodeReader::kBatch, {.id_columns = {&column, 1}, .text_ids = ids.data()}));
      RETURN_IF_ERROR(writer.Add(table, column, std::span(ids).first(count)));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(parts.ForEach(copy_part));
  if (writer.count() == nodes) return writer;
  return BadInput(parts.name(), " lists ", writer.count(), " ids, but the features have ", nodes, " rows",
                  writer.count() == nodes + 1 ? ". If its first line is a header, make that 'id'" : "");
}

}  // namespace

TableHints FeatureHints(const GnnImportRequest& request) {
  TableHints hints = {{"node_feat", "x", "features"}};
  if (!request.id_column() && request.node_id_column() != "1") return hints;
  hints.is_row = [](std::span<const std::string_view> cells, bool) {
    const bool numbers_columns = cells.size() > 3 && cells[1] == "0" && cells[2] == "1" && cells[3] == "2";
    return cells.size() > 1 && !ParseValue(cells[0]) && !IsUsualHeading(cells[0]) && !numbers_columns &&
           std::ranges::all_of(cells.subspan(1), [](std::string_view cell) { return ParseValue(cell).has_value(); });
  };
  return hints;
}

absl::StatusOr<FeatureRows> ReadFeatures(const Parts& parts, const GnnImportRequest& request, const Path& graph,
                                         std::optional<IdWriter>& ids) {
  ASSIGN_OR_RETURN(StreamWriter rows, StreamWriter::CreateNameless(parts.workspace));
  FeatureReader reader(parts, request, graph, ids, std::move(rows));
  RETURN_IF_ERROR(parts.ForEach([&](Table& table) { return reader.Add(table); }));
  return reader.Finish();
}

// Words above a list of numbers are its titles. If that leaves too few ids, they are ids themselves.
absl::StatusOr<IdWriter> ReadIdList(Parts parts, int64_t nodes, const Path& graph) {
  Warnings doubts;
  absl::StatusOr<IdWriter> numbers = CopyIds({parts.workspace, doubts, parts.files, parts.hints}, nodes, graph);
  if (numbers.ok()) parts.warnings.AddAll(doubts.list());
  if (!absl::IsInvalidArgument(numbers.status())) return numbers;
  parts.hints.one_column = true;
  parts.hints.is_row = [](std::span<const std::string_view> cells, bool below_header) {
    return below_header || !std::ranges::all_of(cells, IsUsualHeading);
  };
  return CopyIds(parts, nodes, graph);
}

}  // namespace orrery::gnn
