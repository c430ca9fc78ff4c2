// The rows come by position and leave by slot, one window of slots at a time. If there are many windows, the rows are
// first dealt into a bucket on disk for each.
#include <algorithm>

#include "engine/gnn/graph/row_writer.h"
#include "engine/gnn/import/store.h"

namespace orrery::gnn {
namespace {

// Up to here, reading all rows again is cheaper than writing them and reading them back.
constexpr int64_t kMostReadsOfFeatures = 3;

class FeatureStore {
 public:
  FeatureStore(Workspace& workspace, const Layout& layout, FeatureRows rows, const Array<uint32_t>& slot_of,
               Bytes memory)
      : workspace_(workspace),
        layout_(layout),
        format_(layout.feature_format()),
        value_bytes_(format_.width * ValueBytes(format_.precision)),
        rows_(std::move(rows)),
        slot_of_(slot_of),
        writer_memory_(format_.has_halos ? RowWriter::MemoryFor(layout, memory) : 0) {
    const int64_t most =
        std::max<int64_t>(kTileRows, RoundDown((memory - writer_memory_) / format_.row_bytes(), kTileRows));
    window_rows_ = RoundUp(CeilDiv(layout.slots, CeilDiv(layout.slots, most)), kTileRows);
    windows_ = CeilDiv(layout.slots, window_rows_);
  }

  absl::Status Run(const Path& graph) {
    if (windows_ > kMostReadsOfFeatures) RETURN_IF_ERROR(Deal());
    RETURN_IF_ERROR(workspace_.RequireDisk(layout_.RowsBytes(format_), "store the features"));
    ASSIGN_OR_RETURN(const BlockFile file,
                     BlockFile::Create(workspace_, graph / kFeaturesFile, layout_.RowsBytes(format_)));
    ASSIGN_OR_RETURN(const std::unique_ptr<RowWriter> writer,
                     RowWriter::Create(graph, layout_, file, format_, writer_memory_));
    const Array<char> window(window_rows_ * format_.row_bytes());
    for (int64_t index = 0; index < windows_; ++index) {
      workspace_.progress("storing features", static_cast<double>(index) / static_cast<double>(windows_));
      if (index > 0) std::ranges::fill(window, 0);
      RETURN_IF_ERROR(spill_ ? FillFromBucket(index, window.data()) : FillFromAll(index, window.data()));
      const int64_t first = index * window_rows_;
      RETURN_IF_ERROR(writer->Append(first, std::min(window_rows_, layout_.slots - first), window.data()));
    }
    RETURN_IF_ERROR(writer->Finish());
    return file.Sync();
  }

 private:
  // Calls use(slot, values) for each node, with the values in the stored precision.
  template <typename Use>
  absl::Status ForEachRow(Use use) const {
    StreamReader reader(rows_->file, 0, rows_->bytes());
    std::vector<float> read(format_.width);
    std::vector<float> wide(format_.width);
    for (int64_t position = 0; position < rows_->nodes; ++position) {
      const Precision precision = position < rows_->float16_rows ? Precision::kFloat16 : Precision::kFloat32;
      RETURN_IF_ERROR(reader.Read(read.data(), format_.width * ValueBytes(precision)));
      if (precision != format_.precision) Widen(precision, read.data(), wide);
      RETURN_IF_ERROR(use(slot_of_[position], precision != format_.precision ? wide.data() : read.data()));
    }
    return absl::OkStatus();
  }

  // A bucket holds a slot and then its values, for each of its nodes.
  absl::Status Deal() {
    workspace_.progress("sorting features", 0);
    std::vector<Bytes> sizes(windows_);
    for (const uint32_t slot : slot_of_) sizes[slot / window_rows_] += Bytes{sizeof slot} + value_bytes_;
    ASSIGN_OR_RETURN(spill_, SpillFile::Create(workspace_, std::move(sizes)));
    BucketWriter writer(spill_->file, spill_->starts, window_rows_ * format_.row_bytes());
    const auto deal = [&](uint32_t slot, const void* values) -> absl::Status {
      RETURN_IF_ERROR(writer.Append(slot / window_rows_, &slot, sizeof slot));
      return writer.Append(slot / window_rows_, values, value_bytes_);
    };
    RETURN_IF_ERROR(ForEachRow(deal));
    rows_.reset();
    return writer.Finish();
  }

  absl::Status FillFromBucket(int64_t index, char* window) const {
    StreamReader reader = spill_->Read(index);
    uint32_t slot = 0;
    for (Bytes left = spill_->sizes[index]; left > 0; left -= Bytes{sizeof slot} + value_bytes_) {
      RETURN_IF_ERROR(reader.Read(&slot, sizeof slot));
      RETURN_IF_ERROR(reader.Read(window + (slot - index * window_rows_) * format_.row_bytes(), value_bytes_));
    }
    return absl::OkStatus();
  }

  absl::Status FillFromAll(int64_t index, char* window) const {
    return ForEachRow([&](uint32_t slot, const void* values) {
      const int64_t row = slot - index * window_rows_;
      if (row >= 0 && row < window_rows_) std::memcpy(window + row * format_.row_bytes(), values, value_bytes_);
      return absl::OkStatus();
    });
  }

  Workspace& workspace_;
  const Layout& layout_;
  const RowFormat format_;
  const Bytes value_bytes_;  // Of a row, without its padding.
  std::optional<FeatureRows> rows_;
  const Array<uint32_t>& slot_of_;
  const Bytes writer_memory_;
  int64_t window_rows_ = 0;
  int64_t windows_ = 0;
  std::optional<SpillFile> spill_;
};

}  // namespace

absl::Status StoreFeatures(Workspace& workspace, const Path& graph, const Layout& layout, FeatureRows rows,
                           const Array<uint32_t>& slot_of, Bytes memory) {
  return FeatureStore(workspace, layout, std::move(rows), slot_of, memory).Run(graph);
}

}  // namespace orrery::gnn
