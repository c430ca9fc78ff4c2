#include "engine/gnn/graph/row_sorter.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "engine/gnn/io/block_file.h"

namespace orrery::gnn {
namespace {
constexpr std::string_view kFileName = "the export's scratch file in the data directory";
}

absl::StatusOr<RowSorter> RowSorter::Create(const NodeIndex& index, Bytes row_bytes, Bytes window_bytes,
                                            const Path& scratch) {
  RowSorter sorter;
  RETURN_IF_ERROR(MakeFolders(scratch.parent_path()));
  ASSIGN_OR_RETURN(sorter.file_, OpenFile(scratch, O_RDWR | O_CREAT | O_TRUNC));
  RemoveTree(scratch);
  sorter.nodes_ = index.nodes();
  sorter.row_bytes_ = row_bytes;
  sorter.window_rows_ = std::clamp<int64_t>(window_bytes / sorter.entry_bytes(), 1, sorter.nodes_);
  sorter.runs_.resize(CeilDiv(sorter.nodes_, sorter.window_rows_));
  int64_t slots = 0;
  for (int64_t position = 0; position < index.nodes(); ++position) slots = std::max(slots, index.SlotAt(position) + 1L);
  sorter.position_plus_one_ = Array<uint32_t>(slots);
  for (int64_t position = 0; position < index.nodes(); ++position) {
    sorter.position_plus_one_[index.SlotAt(position)] = position + 1;
  }
  return sorter;
}

absl::Status RowSorter::Add(uint32_t slot, const void* row) {
  if (slot >= position_plus_one_.size() || position_plus_one_[slot] == 0) {
    return absl::DataLossError("a stored row belongs to no node");
  }
  const uint32_t position = std::exchange(position_plus_one_[slot], 0) - 1;
  const int64_t window = position / window_rows_;
  std::string& held = runs_[window].held;
  held.append(reinterpret_cast<const char*>(&position), sizeof position);
  held.append(static_cast<const char*>(row), row_bytes_);
  return std::ssize(held) * std::ssize(runs_) >= window_rows_ * entry_bytes() ? Flush(window) : absl::OkStatus();
}

absl::Status RowSorter::Flush(int64_t window) {
  Run& run = runs_[window];
  if (lseek(file_.get(), window * window_rows_ * entry_bytes() + run.written, SEEK_SET) < 0) {
    return SystemError("write", kFileName);
  }
  RETURN_IF_ERROR(WriteAll(file_.get(), run.held, kFileName));
  run.written += std::ssize(run.held);
  run.held.clear();
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> RowSorter::NextWindow() {
  const int64_t first = next_position_;
  if (first == nodes_) return std::string_view();
  if (first == 0) {
    for (int64_t window = 0; window < std::ssize(runs_); ++window) {
      RETURN_IF_ERROR(Flush(window));
      runs_[window].held.shrink_to_fit();
    }
    entries_ = Array<char>(window_rows_ * entry_bytes());
    rows_ = Array<char>(window_rows_ * row_bytes_);
  }
  const int64_t count = std::min(window_rows_, nodes_ - first);
  if (runs_[first / window_rows_].written != count * entry_bytes()) {
    return absl::DataLossError("a node has no stored row");
  }
  RETURN_IF_ERROR(ReadExactly(file_.get(), first * entry_bytes(), entries_.data(), count * entry_bytes(), kFileName));
  for (int64_t i = 0; i < count; ++i) {
    uint32_t position = 0;
    std::memcpy(&position, &entries_[i * entry_bytes()], sizeof position);
    std::memcpy(&rows_[(position - first) * row_bytes_], &entries_[i * entry_bytes()] + sizeof position, row_bytes_);
  }
  next_position_ += count;
  return std::string_view(rows_.data(), count * row_bytes_);
}

}  // namespace orrery::gnn
