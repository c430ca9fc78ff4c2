// The ids of a graph that is being imported. A node's position is the number of its feature row, and its rank
// the number of smaller ids.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/table.h"

namespace orrery::gnn {

// Finds ranks by id, in 8 bytes a node, and positions in 4 more. A text id is known by its hash alone.
class NodeIds {
 public:
  static constexpr uint32_t kAbsent = ~0U;

  // The ids are the positions.
  explicit NodeIds(int64_t nodes) : nodes_(nodes) {}

  int64_t nodes() const { return nodes_; }
  bool are_text() const { return text_seed_.has_value(); }

  bool ranks_are_positions() const { return keys_.size() == 0; }

  // The rank.
  uint32_t Find(int64_t id) const {
    if (ranks_are_positions()) return static_cast<uint64_t>(id) < static_cast<uint64_t>(nodes_) ? id : kAbsent;
    const uint64_t range = RangeOf(id);
    if (range >= range_starts_.size() - 1) return kAbsent;
    const int64_t* const end = keys_.data() + range_starts_[range + 1];
    const int64_t* const found = std::lower_bound<const int64_t*>(keys_.data() + range_starts_[range], end, id);
    return found != end && *found == id ? found - keys_.data() : kAbsent;
  }
  uint32_t Find(std::string_view text_id) const;

  absl::Status LoadPositions(Workspace& workspace, const Path& graph);
  uint32_t PositionOf(uint32_t rank) const {
    return ranks_are_positions() || rank == kAbsent ? rank : positions_[rank];
  }

  absl::Status Unknown(std::string_view place, std::string_view id) const;

  // For a table that names these nodes. The hints must not outlive this.
  TableHints Hints(std::vector<std::string> arrays) const;

 private:
  friend class IdWriter;

  uint64_t RangeOf(int64_t key) const {
    return (static_cast<uint64_t>(key) - static_cast<uint64_t>(keys_[0])) >> range_bits_;
  }

  // While the keys are by position: puts the positions in their order, and returns two that have one key, if any do.
  std::optional<std::pair<int64_t, int64_t>> Order();

  // Then puts the keys in order.
  void Index();

  int64_t nodes_;
  std::string source_;
  std::optional<uint64_t> text_seed_;
  Array<int64_t> keys_;
  Array<uint32_t> positions_;  // By rank.

  // A search starts from the first rank in each of some equal ranges of keys.
  std::vector<uint32_t> range_starts_;
  int range_bits_ = 0;
};

// Writes a graph's files of ids. They are numbers if every one is written as an integer, and otherwise text.
class IdWriter {
 public:
  static absl::StatusOr<IdWriter> Create(Workspace& workspace, const Path& graph);

  // `ids` are that column's, in the table's last batch.
  absl::Status Add(const Table& table, int column, std::span<const std::string> ids);
  int64_t count() const { return count_; }

  // Notes their kind in `layout`. An id that is given twice is an error, which names `source`.
  absl::StatusOr<NodeIds> Finish(const std::string& source, Layout& layout);

 private:
  IdWriter(Workspace& workspace, Path graph, StreamWriter numbers, StreamWriter text, StreamWriter ends);

  absl::Status IndexNumbers(NodeIds& ids);
  absl::Status IndexText(NodeIds& ids);

  Workspace* workspace_;
  Path graph_;
  StreamWriter numbers_;
  StreamWriter text_;
  StreamWriter ends_;
  int64_t count_ = 0;
  Bytes text_bytes_ = 0;
  bool are_text_ = false;
  bool has_negative_ = false;
  bool has_unsigned_ = false;
};

// Reads a table whose `columns` name nodes, a batch at a time. Cells are counted through the batch, row by row.
class NodeReader {
 public:
  static constexpr int64_t kBatch = 16'384;

  NodeReader(Table& table, std::span<const int> columns, const NodeIds& ids, int64_t batch = kBatch);

  // Returns how many rows, with the values as Table::Read() gives them.
  absl::StatusOr<int64_t> Read(std::span<const int> value_columns = {}, float* values = nullptr);

  uint32_t RankAt(int64_t cell) const { return ids_.are_text() ? ids_.Find(texts_[cell]) : ids_.Find(numbers_[cell]); }
  std::optional<int64_t> NumberAt(int64_t cell) const;
  std::string IdAt(int64_t cell) const;  // For messages.
  absl::Status Unknown(int64_t cell) const;

 private:
  Table& table_;
  std::vector<int> columns_;
  const NodeIds& ids_;
  int64_t batch_;
  std::vector<int64_t> numbers_;
  std::vector<std::string> texts_;
};

}  // namespace orrery::gnn
