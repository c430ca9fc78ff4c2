#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "engine/gnn/graph/row_sorter.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/parquet_writer.h"
#include "server/embeddings/open_set.h"

namespace orrery::server {
namespace {

using SendPiece = std::function<absl::Status(const v1::ExportEmbeddingsResponse&)>;

// An export puts this much in order at a time.
constexpr Bytes kExportWindowBytes = 32 * kMiB;
constexpr int64_t kExportRowsBetweenChecks = 65'536;

absl::StatusOr<gnn::RowSorter> SortRows(const OpenSet& set, bool classes, Bytes row_bytes, const Path& scratch,
                                        const std::function<bool()>& is_cancelled) {
  ASSIGN_OR_RETURN(gnn::RowSorter sorter, gnn::RowSorter::Create(set.index, row_bytes, kExportWindowBytes, scratch));
  std::vector<float> values(set.width());
  int64_t seen = 0;
  const auto deal = [&](uint32_t slot, std::string_view row) {
    if (++seen % kExportRowsBetweenChecks == 0 && is_cancelled()) return absl::CancelledError();
    RETURN_IF_ERROR(OpenSet::CopyRow(row, values));
    if (!classes) return sorter.Add(slot, values.data());
    const int64_t predicted = gnn::PredictedClass(values, set.description.class_threshold());
    return sorter.Add(slot, &predicted);
  };
  RETURN_IF_ERROR(set.rows->Scan(deal));
  return sorter;
}

absl::Status SendHead(const OpenSet& set, Bytes size, const SendPiece& send) {
  v1::ExportEmbeddingsResponse head;
  *head.mutable_set() = set.description;
  head.set_size_bytes(size);
  return send(head);
}

absl::Status SendRows(gnn::RowSorter& sorter, Bytes row_bytes, const SendPiece& send) {
  const size_t piece_bytes = std::max<size_t>(1, kPieceBytes / row_bytes) * row_bytes;
  for (v1::ExportEmbeddingsResponse piece;;) {
    ASSIGN_OR_RETURN(const std::string_view rows, sorter.NextWindow());
    if (rows.empty()) return absl::OkStatus();
    for (size_t offset = 0; offset < rows.size(); offset += piece_bytes) {
      piece.set_data(rows.substr(offset, piece_bytes));
      RETURN_IF_ERROR(send(piece));
    }
  }
}

absl::Status SendParquet(const OpenSet& set, gnn::ParquetRows rows, const Path& scratch, const SendPiece& send) {
  const gnn::NodeIndex& index = set.index;
  if (index.has_unsigned_ids()) rows.id_type = gnn::IdType::kUnsigned;
  if (index.has_text_ids()) rows.id_type = gnn::IdType::kText;
  rows.number_id = [&](int64_t position) { return index.NumberAt(position); };
  rows.text_id = [&](int64_t position) { return index.TextAt(position); };
  ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(scratch, O_RDWR | O_CREAT | O_TRUNC));
  RemoveTree(scratch);
  RETURN_IF_ERROR(gnn::WriteParquet(rows, file));
  const Bytes size = lseek(file.get(), 0, SEEK_END);
  RETURN_IF_ERROR(SendHead(set, size, send));
  v1::ExportEmbeddingsResponse piece;
  for (Bytes offset = 0; offset < size; offset += kPieceBytes) {
    std::string& data = *piece.mutable_data();
    data.resize(std::min<Bytes>(kPieceBytes, size - offset));
    RETURN_IF_ERROR(gnn::ReadExactly(file.get(), offset, data.data(), std::ssize(data), "the exported Parquet file"));
    RETURN_IF_ERROR(send(piece));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ExportSet(const OpenSet& set, const v1::ExportEmbeddingsRequest& request, storage::ContentStore& content,
                       const std::function<bool()>& is_cancelled, const SendPiece& send) {
  if (request.classes() && !set.has_scores()) {
    return BadInput(Quoted(request.name()), " holds a hidden layer's output, which predicts no classes");
  }
  const Bytes row_bytes = request.classes() ? Bytes{sizeof(int64_t)} : set.width() * Bytes{sizeof(float)};
  if (!request.parquet()) RETURN_IF_ERROR(SendHead(set, set.index.nodes() * row_bytes, send));
  if (const uint64_t on_disk = set.index.nodes() * (row_bytes + sizeof(uint32_t)) * (request.parquet() ? 2 : 1);
      on_disk > storage::kDiskReserve / 8) {
    RETURN_IF_ERROR(At("a large export is sorted on disk", content.CheckRoom(on_disk)));
  }
  ASSIGN_OR_RETURN(gnn::RowSorter sorter,
                   SortRows(set, request.classes(), row_bytes, content.NewScratchPath(), is_cancelled));
  if (!request.parquet()) return SendRows(sorter, row_bytes, send);
  const auto next = [&] { return is_cancelled() ? absl::CancelledError() : sorter.NextWindow(); };
  return SendParquet(set, {.width = request.classes() ? 0 : set.width(), .next = next}, content.NewScratchPath(), send);
}

}  // namespace orrery::server
