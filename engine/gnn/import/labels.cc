#include "engine/gnn/import/labels.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/gnn/import/columns.h"

namespace orrery::gnn {
namespace {

constexpr int64_t kLabelValues = 32'768;

bool IsBit(float value) { return value == 0 || value == 1; }

// Three rows of only 0 and 1 cannot be ids with their classes.
absl::StatusOr<bool> AreRowsOfTwoBits(const Parts& parts) {
  std::vector<float> values(kLabelValues);
  int64_t total = 0;
  const absl::Status read = parts.ForEach([&](Table& table) -> absl::Status {
    if (table.columns() != 2) return BadInput();
    for (int64_t count = kLabelValues / 2; count == kLabelValues / 2; total += count) {
      ASSIGN_OR_RETURN(count, table.Read(kLabelValues / 2, {.values = values.data()}));
      if (!std::ranges::all_of(std::span(values).first(2 * count), IsBit)) return BadInput();
    }
    return absl::OkStatus();
  });
  if (!absl::IsInvalidArgument(read)) RETURN_IF_ERROR(read);
  return read.ok() && total > 2;
}

// The class plus one, or 0 for none.
absl::StatusOr<uint32_t> ClassIn(std::span<const float> values, const Table& table, int64_t row) {
  if (values.size() > 1) {
    const auto ones = std::ranges::count(values, 1.0F);
    if (ones > 1 || !std::ranges::all_of(values, IsBit)) {
      return BadInput(table.Place(row), ": these ", values.size(), " columns are not one-hot, and a node has one class",
                      table.header().empty() ? "" : "; name its column with `label_column`");
    }
    return ones == 0 ? 0 : std::ranges::find(values, 1.0F) - values.begin() + 1;
  }
  if (std::isnan(values[0]) || values[0] < 0) return 0;
  const std::optional<int64_t> label = ExactId(values[0], std::numeric_limits<float>::digits);
  if (!label) return BadInput(table.Place(row), ": ", values[0], " is not the number of a class");
  return *label + 1;
}

absl::StatusOr<LabelColumn> ColumnOf(const Parts& parts, const Array<uint32_t>& values, bool by_rank) {
  ASSIGN_OR_RETURN(BlockFile file, SetAside(parts.workspace, values));
  return LabelColumn{std::move(file), by_rank};
}

}  // namespace

absl::StatusOr<LabelColumn> ReadLabels(const Parts& parts, const orrery::v1::GnnImportRequest& request,
                                       const NodeIds& ids, int& classes) {
  ASSIGN_OR_RETURN(const bool two_bits, AreRowsOfTwoBits(parts));
  const Array<uint32_t> labels(ids.nodes());
  int64_t in_order = 0;  // Rows without ids.
  bool has_ids = false;
  std::string numbered_row;
  const auto read_part = [&](Table& table) -> absl::Status {
    ASSIGN_OR_RETURN(NodeColumns columns, FindLabelColumns(table, request));
    if (table.columns() == 2 && columns.values.size() == 2 && !two_bits) columns = {{0}, {1}};
    const bool by_id = !columns.id.empty();
    has_ids |= by_id;
    if (numbered_row.empty()) numbered_row = table.numbered_row();
    const int64_t width = std::ssize(columns.values);
    if (width > 1) classes = std::max(classes, static_cast<int>(width));
    const int64_t batch = CeilDiv(kLabelValues / 2, width);
    std::vector<float> values(batch * width);
    NodeReader reader(table, columns.id, ids, batch);
    for (int64_t count = batch; count == batch;) {
      ASSIGN_OR_RETURN(count, reader.Read(columns.values, values.data()));
      for (int64_t row = 0; row < count; ++row) {
        const int64_t node = by_id ? reader.RankAt(row) : in_order++;
        if (by_id && node == NodeIds::kAbsent) return reader.Unknown(row);
        ASSIGN_OR_RETURN(const uint32_t label, ClassIn(std::span(values).subspan(row * width, width), table, row));
        if (node >= ids.nodes() || label == 0) continue;
        uint32_t& stored = labels[node];
        if (by_id && stored != 0 && stored != label) {
          return BadInput(table.Place(row), ": node ", reader.IdAt(row), " has two labels");
        }
        stored = label;
        classes = std::max(classes, static_cast<int>(label));
      }
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(parts.ForEach(read_part));
  if (in_order == (has_ids ? 0 : ids.nodes())) return ColumnOf(parts, labels, has_ids && !ids.ranks_are_positions());
  if (has_ids) return BadInput(parts.name(), " has ids in some of its files, but not in all");
  return BadInput(parts.name(), " has ", in_order, " labels, but the features have ", ids.nodes(), " rows",
                  in_order > ids.nodes() && !numbered_row.empty() ? ". Is this a header: " + numbered_row + "?" : "");
}

absl::StatusOr<LabelColumn> ReadSplit(const Parts& parts, const NodeIds& ids) {
  // Only the end shows which it is, so both readings are kept until then.
  constexpr uint32_t kListed = 1;
  constexpr uint32_t kMasked = 2;
  const Array<uint32_t> marks(ids.nodes());
  bool only_bits = true;
  absl::Status first_unknown;
  int64_t total = 0;
  const auto read_part = [&](Table& table) -> absl::Status {
    ASSIGN_OR_RETURN(const int column, FindOnlyColumn(table, "a split is one column of ids, or a mask"));
    NodeReader reader(table, {&column, 1}, ids);
    for (int64_t count = NodeReader::kBatch; count == NodeReader::kBatch; total += count) {
      ASSIGN_OR_RETURN(count, reader.Read());
      for (int64_t row = 0; row < count; ++row) {
        const std::optional<int64_t> number = reader.NumberAt(row);
        only_bits &= number == 0 || number == 1;
        if (total + row < ids.nodes() && number == 1) marks[total + row] |= kMasked;
        const uint32_t rank = reader.RankAt(row);
        if (rank != NodeIds::kAbsent) marks[rank] |= kListed;
        if (rank == NodeIds::kAbsent && first_unknown.ok()) first_unknown = reader.Unknown(row);
      }
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(parts.ForEach(read_part));
  const bool is_mask = only_bits && total > 2;
  if (is_mask && total != ids.nodes()) {
    return BadInput(parts.name(), " is a mask of ", total, " nodes, but the features have ", ids.nodes(), " rows");
  }
  if (!is_mask) RETURN_IF_ERROR(first_unknown);
  for (uint32_t& mark : marks) mark = (mark & (is_mask ? kMasked : kListed)) != 0 ? 1 : 0;
  return ColumnOf(parts, marks, !is_mask && !ids.ranks_are_positions());
}

absl::Status StoreLabels(Workspace& workspace, const Path& graph, const Layout& layout,
                         std::span<const LabelColumn> columns, const Array<uint32_t>& slot_of) {
  const Array<Label> labels(layout.slots);
  for (size_t index = 0; index < columns.size(); ++index) {
    StreamReader values(columns[index].file, 0, slot_of.bytes());
    std::optional<BlockFile> order;
    std::optional<StreamReader> positions;
    if (columns[index].by_rank) {
      ASSIGN_OR_RETURN(order, BlockFile::Open(workspace, graph / kIdOrderFile));
      positions.emplace(*order, 0, slot_of.bytes());
    }
    for (int64_t node = 0; node < layout.nodes; ++node) {
      uint32_t value = 0;
      uint32_t position = node;
      RETURN_IF_ERROR(values.Read(&value, sizeof value));
      if (positions) RETURN_IF_ERROR(positions->Read(&position, sizeof position));
      if (value == 0) continue;
      Label& label = labels[slot_of[position]];
      label = index == 0 ? Label{value} : Label{label.class_plus_one, label.splits | 1U << (index - 1)};
    }
  }
  return SaveBytes(workspace, graph / kLabelsFile, labels.data(), labels.bytes());
}

}  // namespace orrery::gnn
