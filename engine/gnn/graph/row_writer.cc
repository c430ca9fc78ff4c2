#include "engine/gnn/graph/row_writer.h"

#include <fcntl.h>

#include <algorithm>

namespace orrery::gnn {
namespace {

// An SSD needs a few writes in flight to reach its rate. These threads mostly wait.
constexpr int kWriters = 4;
constexpr Bytes kUsefulHaloWrite = kMiB;
constexpr int64_t kSlotsAtOnce = kBlockBytes / sizeof(uint32_t);

}  // namespace

Bytes RowWriter::MemoryFor(const Layout& layout, Bytes spare) {
  const int64_t parts = std::ssize(layout.parts);
  return parts * 2 * kBlockBytes + std::min(spare / 6, parts * kUsefulHaloWrite);
}

absl::StatusOr<std::unique_ptr<RowWriter>> RowWriter::Create(const Path& graph, const Layout& layout,
                                                             const BlockFile& file, const RowFormat& format,
                                                             Bytes memory) {
  ASSIGN_OR_RETURN(UniqueFd halo, OpenFile(graph / kHaloFile, O_RDONLY));
  return std::unique_ptr<RowWriter>(new RowWriter(layout, file, std::move(halo), format, memory));
}

RowWriter::RowWriter(const Layout& layout, const BlockFile& file, UniqueFd halo, const RowFormat& format, Bytes memory)
    : layout_(layout),
      file_(file),
      halo_(std::move(halo)),
      row_bytes_(format.row_bytes()),
      wanted_(format.has_halos ? layout.parts.size() : 0),
      crew_(format.has_halos ? kWriters : 1) {
  if (!format.has_halos) return;
  const std::vector<Bytes> starts = layout.HaloOffsets(format);
  halos_.emplace(file, std::span(starts).first(wanted_.size()), memory - std::ssize(wanted_) * kBlockBytes);
}

absl::Status RowWriter::Append(int64_t first_slot, int64_t count, const char* rows) {
  return crew_.Run(std::ssize(wanted_) + 1, [&](int64_t task, int) {
    if (task == 0) return file_.Write(first_slot * row_bytes_, rows, count * row_bytes_);
    return Pack(task - 1, first_slot, count, rows);
  });
}

absl::Status RowWriter::Finish() { return halos_ ? halos_->Finish() : absl::OkStatus(); }

absl::Status RowWriter::Pack(int64_t part, int64_t first_slot, int64_t count, const char* rows) {
  const Part& reader = layout_.parts[part];
  for (Wanted& wanted = wanted_[part];; ++wanted.taken) {
    if (wanted.taken == wanted.slots.size()) {
      wanted.slots.resize(std::min(kSlotsAtOnce, reader.halo_rows - wanted.listed));
      wanted.taken = 0;
      if (wanted.slots.empty()) return absl::OkStatus();
      RETURN_IF_ERROR(ReadHalo(halo_.get(), reader, wanted.listed, wanted.slots));
      wanted.listed += std::ssize(wanted.slots);
    }
    const int64_t slot = wanted.slots[wanted.taken];
    if (slot >= first_slot + count) return absl::OkStatus();
    // Format 1 pads its halos with slot 0, for which any row will do.
    if (slot < first_slot && slot != 0) return absl::DataLossError("the graph's halo file is damaged");
    RETURN_IF_ERROR(halos_->Append(part, rows + std::max<int64_t>(0, slot - first_slot) * row_bytes_, row_bytes_));
  }
}

}  // namespace orrery::gnn
