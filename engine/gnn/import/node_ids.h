// The ids of a graph that is being imported. A node's position is the number of its feature row.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/table.h"

namespace orrery::gnn {

// Finds positions by id. A text id is known by its hash alone, so no text is held.
class NodeIds {
 public:
  static constexpr uint32_t kAbsent = ~0U;

  // The ids are the positions.
  explicit NodeIds(int64_t nodes) : nodes_(nodes) {}

  int64_t nodes() const { return nodes_; }
  bool are_text() const { return text_seed_.has_value(); }

  uint32_t Find(int64_t id) const {
    if (keys_.size() == 0) return static_cast<uint64_t>(id) < static_cast<uint64_t>(nodes_) ? id : kAbsent;
    return buckets_[BucketOf(id)] - 1;
  }
  uint32_t Find(std::string_view text_id) const;

  absl::Status Unknown(std::string_view place, std::string_view id) const;

  // For a table that names these nodes. The hints must not outlive this.
  TableHints Hints(std::vector<std::string> arrays) const;

 private:
  friend class IdWriter;

  // Where the key is, or would go.
  int64_t BucketOf(int64_t key) const;

  // Fills the buckets, unless it finds two positions with one key, which it then returns.
  std::optional<std::pair<int64_t, int64_t>> Index();

  int64_t nodes_;
  std::string source_;
  std::optional<uint64_t> text_seed_;
  Array<int64_t> keys_;      // By position.
  Array<uint32_t> buckets_;  // Positions plus one, with open addressing.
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

  uint32_t PositionAt(int64_t cell) const {
    return ids_.are_text() ? ids_.Find(texts_[cell]) : ids_.Find(numbers_[cell]);
  }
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
