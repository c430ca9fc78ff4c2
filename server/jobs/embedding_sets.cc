#include "server/jobs/embedding_sets.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/graph/row_sorter.h"
#include "orrery/gnn/v1/records.pb.h"
#include "server/jobs/gnn_folders.h"
#include "storage/row_table.h"

namespace orrery::server {
namespace {

using Kind = storage::GnnStore::Kind;
using Record = storage::GnnStore::Record;

constexpr size_t kMostOpenSets = 32;
constexpr int kMostIds = 100'000;
constexpr int64_t kMostValues = 16'000'000;

// A stored row need not be aligned.
absl::Status CopyRow(std::string_view row, std::span<float> values) {
  if (row.size() != values.size_bytes()) return absl::DataLossError("a stored row has the wrong length");
  std::memcpy(values.data(), row.data(), row.size());
  return absl::OkStatus();
}

}  // namespace

struct EmbeddingSets::OpenSet {
  bool has_scores() const { return description.model().layer() == description.layers(); }

  v1::GnnEmbeddingSet description;
  gnn::NodeIndex index;
  std::unique_ptr<storage::RowTable> rows;
};

absl::Status EmbeddingSets::Get(const v1::GetEmbeddingsRequest& request, v1::GetEmbeddingsResponse& response) {
  ASSIGN_OR_RETURN(const SetPtr set, Open(request.name()));
  const uint32_t version = set->description.version();
  if (request.version() != 0 && request.version() != version) {
    return absl::FailedPreconditionError(
        absl::StrCat(Quoted(request.name()), " has version ", version, ", not ", request.version()));
  }
  const auto width = static_cast<int>(set->description.width());
  if (const int64_t most = std::min<int64_t>(kMostIds, kMostValues / width); request.ids_size() > most) {
    return OverLimit("a look-up in ", Quoted(request.name()), " may name ", most, " ids; export the set instead");
  }
  std::vector<uint32_t> slots;
  for (const std::string& id : request.ids()) {
    const std::optional<int64_t> position = set->index.PositionOf(id);
    if (!position) return absl::NotFoundError(absl::StrCat(Quoted(request.name()), " has no node ", Quoted(id)));
    slots.push_back(set->index.SlotAt(*position));
    response.add_embeddings()->set_id(set->index.IdAt(*position));
  }
  response.set_version(version);
  int next = 0;
  return set->rows->Get(slots, [&](std::string_view row) {
    v1::GnnEmbedding& embedding = *response.mutable_embeddings(next++);
    embedding.mutable_values()->Reserve(width);
    const std::span<float> values(embedding.mutable_values()->AddNAlreadyReserved(width), width);
    RETURN_IF_ERROR(CopyRow(row, values));
    if (set->has_scores()) embedding.set_predicted_class(gnn::PredictedClass(values));
    return absl::OkStatus();
  });
}

absl::Status EmbeddingSets::Export(const v1::ExportEmbeddingsRequest& request, const Send& send) {
  ASSIGN_OR_RETURN(const SetPtr set, Open(request.name()));
  if (request.classes() && !set->has_scores()) {
    return BadInput(Quoted(request.name()), " holds a hidden layer's output, which predicts no classes");
  }
  v1::ExportEmbeddingsResponse piece;
  *piece.mutable_set() = set->description;
  RETURN_IF_ERROR(send(piece));
  piece.Clear();

  std::vector<float> values(set->description.width());
  const size_t row_bytes = request.classes() ? sizeof(int64_t) : values.size() * sizeof(float);
  if (const uint64_t sorted = set->description.nodes() * (row_bytes + sizeof(uint32_t));
      sorted > storage::kDiskReserve / 8) {
    RETURN_IF_ERROR(At("a large export is sorted on disk", store_.content().CheckRoom(sorted)));
  }
  ASSIGN_OR_RETURN(gnn::RowSorter sorter,
                   gnn::RowSorter::Create(set->index, static_cast<Bytes>(row_bytes), kExportWindowBytes,
                                          store_.content().NewScratchPath()));
  const auto deal = [&](uint32_t slot, std::string_view row) {
    RETURN_IF_ERROR(CopyRow(row, values));
    if (!request.classes()) return sorter.Add(slot, values.data());
    const int64_t predicted = gnn::PredictedClass(values);
    return sorter.Add(slot, &predicted);
  };
  RETURN_IF_ERROR(set->rows->Scan(deal));
  const size_t piece_bytes = std::max<size_t>(1, kPieceBytes / row_bytes) * row_bytes;
  return sorter.Finish([&](std::string_view rows) {
    for (size_t offset = 0; offset < rows.size(); offset += piece_bytes) {
      piece.set_data(rows.substr(offset, piece_bytes));
      RETURN_IF_ERROR(send(piece));
    }
    return absl::OkStatus();
  });
}

absl::Status EmbeddingSets::List(v1::ListGnnDataResponse& response) const {
  ASSIGN_OR_RETURN(const std::vector<Record> graphs, store_.gnn().List(Kind::kGraph));
  for (const Record& record : graphs) *response.add_graphs() = record.outcome().import_graph().graph();
  ASSIGN_OR_RETURN(const std::vector<Record> sets, store_.gnn().List(Kind::kSet));
  for (const Record& record : sets) *response.add_sets() = record.outcome().infer().set();
  return absl::OkStatus();
}

absl::Status EmbeddingSets::Delete(const v1::DeleteGnnDataRequest& request) {
  if (request.has_graph()) return store_.gnn().Delete(Kind::kGraph, request.graph());
  if (!request.has_set()) return BadInput("the request names neither a graph nor an embedding set");
  absl::Status status = store_.gnn().Delete(Kind::kSet, request.set());
  Close(request.set());
  return status;
}

void EmbeddingSets::Close(const std::string& name) {
  const SetPtr closing = FindOpen(name);  // Freeing a deleted file's blocks is slow, so it happens outside the lock.
  const std::scoped_lock lock(mutex_);
  open_.remove_if([&](const SetPtr& set) { return set->description.name() == name; });
}

EmbeddingSets::SetPtr EmbeddingSets::FindOpen(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(open_, [&](const SetPtr& set) { return set->description.name() == name; });
  if (found == open_.end()) return nullptr;
  open_.splice(open_.begin(), open_, found);
  return open_.front();
}

absl::StatusOr<EmbeddingSets::SetPtr> EmbeddingSets::Open(const std::string& name) {
  SetPtr set = FindOpen(name);
  if (set) return set;
  // It joins the list while the catalogue stands still, so the Close() that follows any change finds it.
  const auto open = [&](const Record& record, const Path& folder) -> absl::Status {
    set = FindOpen(name);
    if (set) return absl::OkStatus();
    ASSIGN_OR_RETURN(gnn::NodeIndex index, gnn::NodeIndex::Open(folder));
    ASSIGN_OR_RETURN(auto rows, storage::RowTable::Open(folder / kRowsFolder));
    set = std::make_shared<OpenSet>(record.outcome().infer().set(), std::move(index), std::move(rows));
    const std::scoped_lock lock(mutex_);
    open_.push_front(set);
    if (open_.size() > kMostOpenSets) open_.pop_back();
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(store_.gnn().Use(Kind::kSet, name, open));
  return set;
}

}  // namespace orrery::server
