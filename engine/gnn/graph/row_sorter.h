// Undoes the renumbering: takes a row for each node in any order, and gives them back by position.
//
// Reading rows one by one in the user's order would cost a random read each. Instead they are dealt into runs of a
// file, one run for each window of positions, and each run is then put in order in memory.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gnn/graph/node_index.h"

namespace orrery::gnn {

// Holds twice `window_bytes`, and 4 bytes a node. Not thread-safe.
class RowSorter {
 public:
  // It makes a file at `scratch`, which has no name by the time that this returns.
  static absl::StatusOr<RowSorter> Create(const NodeIndex& index, Bytes row_bytes, Bytes window_bytes,
                                          const Path& scratch);

  absl::Status Add(uint32_t slot, const void* row);

  // After the last Add(): whole rows, valid until the next call; none at the end. kDataLoss if a node has no row.
  absl::StatusOr<std::string_view> NextWindow();

 private:
  struct Run {
    std::string held;  // Entries: a position, then its row.
    Bytes written = 0;
  };

  RowSorter() = default;
  Bytes entry_bytes() const { return Bytes{sizeof(uint32_t)} + row_bytes_; }
  absl::Status Flush(int64_t window);

  UniqueFd file_;
  int64_t nodes_ = 0;
  Bytes row_bytes_ = 0;
  int64_t window_rows_ = 0;
  Array<uint32_t> position_plus_one_;  // By slot; 0 for padding, and once the row has come.
  std::vector<Run> runs_;
  int64_t next_position_ = 0;
  Array<char> entries_;
  Array<char> rows_;
};

}  // namespace orrery::gnn
