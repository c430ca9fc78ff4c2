#include "engine/gnn/import/node_ids.h"

#include <fcntl.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/import/columns.h"

namespace orrery::gnn {
namespace {

// Two of 2 billion ids share a hash under one seed in ten.
constexpr uint64_t kMostSeeds = 16;

constexpr int64_t kMostRanges = 1 << 20;

// "007" is a code, whose zeros must not be lost.
bool IsWrittenAsNumber(std::string_view id) {
  return !absl::ascii_isalpha(id[0]) && !(id.size() > 1 && id[0] == '0' && absl::ascii_isdigit(id[1]));
}

absl::Status GivenTwice(std::string_view source, std::string_view id, std::pair<int64_t, int64_t> rows) {
  return BadInput(source, ": the id ", id, " is given twice, to rows ", rows.first, " and ", rows.second,
                  " of the features");
}

absl::StatusOr<std::string> StoredTextAt(const Path& graph, int64_t position) {
  ASSIGN_OR_RETURN(const UniqueFd ends, OpenFile(graph / kIdEndsFile, O_RDONLY));
  ASSIGN_OR_RETURN(const UniqueFd text, OpenFile(graph / kIdTextFile, O_RDONLY));
  std::array<Bytes, 2> range = {};
  RETURN_IF_ERROR(ReadExactly(ends.get(), position * Bytes{sizeof(Bytes)}, range.data(), sizeof range, kIdEndsFile));
  std::string id(range[1] - range[0], '\0');
  RETURN_IF_ERROR(ReadExactly(text.get(), range[0], id.data(), std::ssize(id), kIdTextFile));
  return id;
}

}  // namespace

uint32_t NodeIds::Find(std::string_view text_id) const { return Find(HashOfId(text_id, text_seed_.value_or(0))); }

std::optional<std::pair<int64_t, int64_t>> NodeIds::Order() {
  if (positions_.size() == 0) positions_ = Array<uint32_t>(nodes_);
  std::iota(positions_.begin(), positions_.end(), 0);
  std::ranges::sort(positions_, {}, [&](uint32_t position) { return std::pair(keys_[position], position); });
  std::optional<std::pair<int64_t, int64_t>> earliest;
  for (int64_t rank = 1; rank < nodes_; ++rank) {
    if (keys_[positions_[rank - 1]] != keys_[positions_[rank]]) continue;
    if (!earliest || positions_[rank] < earliest->second) earliest.emplace(positions_[rank - 1], positions_[rank]);
  }
  return earliest;
}

void NodeIds::Index() {
  positions_ = {};
  std::ranges::sort(keys_);
  const auto ranges = static_cast<uint64_t>(std::min(nodes_, kMostRanges));
  while (RangeOf(keys_[nodes_ - 1]) >= ranges) ++range_bits_;
  range_starts_.resize(ranges + 1);
  for (const int64_t key : keys_) ++range_starts_[RangeOf(key) + 1];
  std::partial_sum(range_starts_.begin(), range_starts_.end(), range_starts_.begin());
}

absl::Status NodeIds::LoadPositions(Workspace& workspace, const Path& graph) {
  if (ranks_are_positions()) return absl::OkStatus();
  ASSIGN_OR_RETURN(positions_, LoadArray<uint32_t>(workspace, graph / kIdOrderFile, nodes_));
  return absl::OkStatus();
}

absl::Status NodeIds::Unknown(std::string_view place, std::string_view id) const {
  if (keys_.size() > 0) return BadInput(place, ": node ", id, " is not among the ids in ", source_);
  return BadInput(place, ": node ", id, " is out of range: the features have ", nodes_, " rows, for nodes 0 to ",
                  nodes_ - 1, ". If your ids are not row numbers, give them with `node_ids` or `id_column`");
}

TableHints NodeIds::Hints(std::vector<std::string> arrays) const {
  if (!are_text()) return {std::move(arrays)};
  return {std::move(arrays), [this](std::span<const std::string_view> cells, bool below_header) {
            return below_header || (!std::ranges::all_of(cells, IsUsualHeading) &&
                                    std::ranges::any_of(cells, [&](auto cell) { return Find(cell) != kAbsent; }));
          }};
}

IdWriter::IdWriter(Workspace& workspace, Path graph, StreamWriter numbers, StreamWriter text, StreamWriter ends)
    : workspace_(&workspace),
      graph_(std::move(graph)),
      numbers_(std::move(numbers)),
      text_(std::move(text)),
      ends_(std::move(ends)) {}

absl::StatusOr<IdWriter> IdWriter::Create(Workspace& workspace, const Path& graph) {
  ASSIGN_OR_RETURN(StreamWriter numbers, StreamWriter::Create(workspace, graph / kIdsFile));
  ASSIGN_OR_RETURN(StreamWriter text, StreamWriter::Create(workspace, graph / kIdTextFile));
  ASSIGN_OR_RETURN(StreamWriter ends, StreamWriter::Create(workspace, graph / kIdEndsFile));
  const Bytes start = 0;
  RETURN_IF_ERROR(ends.Append(&start, sizeof start));
  return IdWriter(workspace, graph, std::move(numbers), std::move(text), std::move(ends));
}

// Only the last id settles their kind, so both forms are written until then.
absl::Status IdWriter::Add(const Table& table, int column, std::span<const std::string> ids) {
  are_text_ |= table.IsTypedAsText(column);
  for (int64_t row = 0; row < std::ssize(ids); ++row, ++count_) {
    const std::string& id = ids[row];
    if (id.empty()) return BadInput(table.Place(row), ": the id is empty");
    if (id.size() > kLongestId) return OverLimit(table.Place(row), ": an id may have at most ", kLongestId, " bytes");
    if (!std::ranges::all_of(id, absl::ascii_isascii) && ToValidUtf8(id) != id) {
      return BadInput(table.Place(row), ": the id ", Quoted(id), " is not UTF-8");
    }
    text_bytes_ += std::ssize(id);
    RETURN_IF_ERROR(text_.Append(id.data(), std::ssize(id)));
    RETURN_IF_ERROR(ends_.Append(&text_bytes_, sizeof text_bytes_));
    const std::optional<int64_t> number =
        are_text_ || !IsWrittenAsNumber(id) ? std::nullopt : ParseId(id, has_unsigned_);
    has_negative_ |= id[0] == '-';
    are_text_ = !number || (has_negative_ && has_unsigned_);
    if (number) RETURN_IF_ERROR(numbers_.Append(&*number, sizeof *number));
  }
  return absl::OkStatus();
}

absl::StatusOr<NodeIds> IdWriter::Finish(const std::string& source, Layout& layout) {
  NodeIds ids(count_);
  ids.source_ = source;
  RETURN_IF_ERROR(are_text_ ? IndexText(ids) : IndexNumbers(ids));
  layout.unsigned_ids = !are_text_ && has_unsigned_;
  layout.text_id_seed = ids.text_seed_;
  RETURN_IF_ERROR(SaveBytes(*workspace_, graph_ / kIdOrderFile, ids.positions_.data(), ids.positions_.bytes()));
  ids.Index();
  return ids;
}

absl::Status IdWriter::IndexNumbers(NodeIds& ids) {
  RETURN_IF_ERROR(numbers_.Keep());
  RemoveTree(graph_ / kIdTextFile);
  RemoveTree(graph_ / kIdEndsFile);
  ASSIGN_OR_RETURN(ids.keys_, LoadArray<int64_t>(*workspace_, graph_ / kIdsFile, count_));
  const auto twice = ids.Order();
  return twice ? GivenTwice(ids.source_, FormatId(ids.keys_[twice->first], has_unsigned_), *twice) : absl::OkStatus();
}

absl::Status IdWriter::IndexText(NodeIds& ids) {
  RETURN_IF_ERROR(numbers_.Finish().status());
  ASSIGN_OR_RETURN(const BlockFile text, text_.Finish());
  ASSIGN_OR_RETURN(const BlockFile ends, ends_.Finish());
  RETURN_IF_ERROR(text.Sync());
  RETURN_IF_ERROR(ends.Sync());
  ids.keys_ = Array<int64_t>(count_);
  for (uint64_t seed = 0; seed < kMostSeeds; ++seed) {
    StreamReader text_reader(text, 0, text_bytes_);
    StreamReader ends_reader(ends, sizeof(Bytes), (count_ + 1) * Bytes{sizeof(Bytes)});
    std::string id;
    Bytes end = 0;
    for (int64_t& key : ids.keys_) {
      const Bytes begin = end;
      RETURN_IF_ERROR(ends_reader.Read(&end, sizeof end));
      id.resize(end - begin);
      RETURN_IF_ERROR(text_reader.Read(id.data(), end - begin));
      key = HashOfId(id, seed);
    }
    ids.text_seed_ = seed;
    const auto twice = ids.Order();
    if (!twice) return SaveBytes(*workspace_, graph_ / kIdsFile, ids.keys_.data(), ids.keys_.bytes());
    ASSIGN_OR_RETURN(const std::string first, StoredTextAt(graph_, twice->first));
    ASSIGN_OR_RETURN(const std::string second, StoredTextAt(graph_, twice->second));
    if (first == second) return GivenTwice(ids.source_, Quoted(first), *twice);
  }
  return BadInput(ids.source_, " has ids that no hash tells apart");
}

NodeReader::NodeReader(Table& table, std::span<const int> columns, const NodeIds& ids, int64_t batch)
    : table_(table),
      columns_(columns.begin(), columns.end()),
      ids_(ids),
      batch_(batch),
      numbers_(ids.are_text() ? 0 : batch * columns.size()),
      texts_(ids.are_text() ? batch * columns.size() : 0) {}

absl::StatusOr<int64_t> NodeReader::Read(std::span<const int> value_columns, float* values) {
  return table_.Read(batch_,
                     {columns_, numbers_.data(), ids_.are_text() ? texts_.data() : nullptr, value_columns, values});
}

std::optional<int64_t> NodeReader::NumberAt(int64_t cell) const {
  bool is_unsigned = false;
  return ids_.are_text() ? ParseId(texts_[cell], is_unsigned) : numbers_[cell];
}

std::string NodeReader::IdAt(int64_t cell) const {
  return ids_.are_text() ? Quoted(texts_[cell]) : FormatId(numbers_[cell], table_.has_unsigned_ids());
}

absl::Status NodeReader::Unknown(int64_t cell) const {
  return ids_.Unknown(table_.Place(cell / std::ssize(columns_)), IdAt(cell));
}

}  // namespace orrery::gnn
