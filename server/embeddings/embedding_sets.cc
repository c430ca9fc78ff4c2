#include "server/embeddings/embedding_sets.h"

#include <algorithm>

#include "base/status.h"
#include "orrery/gnn/v1/records.pb.h"
#include "server/embeddings/gnn_folders.h"
#include "server/embeddings/open_set.h"

namespace orrery::server {
namespace {

using Kind = storage::GnnStore::Kind;
using Record = storage::GnnStore::Record;

constexpr size_t kMostOpenSets = 32;

}  // namespace

absl::Status EmbeddingSets::RollBack(const v1::RollBackEmbeddingsRequest& request,
                                     v1::RollBackEmbeddingsResponse& response) {
  const absl::StatusOr<Record> record = store_.gnn().RollBack(request.name(), request.version());
  Close(request.name());
  RETURN_IF_ERROR(record.status());
  *response.mutable_set() = record->outcome().infer().set();
  response.set_previous_version(record->previous().version());
  return absl::OkStatus();
}

absl::Status EmbeddingSets::List(v1::ListGnnDataResponse& response) const {
  ASSIGN_OR_RETURN(const std::vector<Record> graphs, store_.gnn().List(Kind::kGraph));
  for (const Record& record : graphs) *response.add_graphs() = record.outcome().import_graph().graph();
  ASSIGN_OR_RETURN(const std::vector<Record> sets, store_.gnn().List(Kind::kSet));
  for (const Record& record : sets) {
    *response.add_sets() = record.outcome().infer().set();
    if (record.has_previous()) *response.add_previous_sets() = record.previous().outcome().infer().set();
  }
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
  std::list<SetPtr> closing;  // Freeing a deleted file's blocks is slow, so it happens outside the lock.
  const std::scoped_lock lock(mutex_);
  closing = open_;
  open_.remove_if([&](const SetPtr& set) { return set->description.name() == name; });
}

EmbeddingSets::SetPtr EmbeddingSets::FindOpen(const std::string& name, uint32_t version) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(open_, [&](const SetPtr& set) {
    return set->description.name() == name && (version == 0 ? set->is_current : set->description.version() == version);
  });
  if (found == open_.end()) return nullptr;
  open_.splice(open_.begin(), open_, found);
  return open_.front();
}

absl::StatusOr<EmbeddingSets::SetPtr> EmbeddingSets::Open(const std::string& name, uint32_t version) {
  SetPtr set = FindOpen(name, version);
  if (set) return set;
  // It joins the list while the catalogue stands still, so the Close() that follows any change finds it.
  const auto open = [&](const Record& record, bool is_current, const Path& folder) -> absl::Status {
    set = FindOpen(name, version);
    if (set) return absl::OkStatus();
    ASSIGN_OR_RETURN(gnn::NodeIndex index, gnn::NodeIndex::Open(folder));
    ASSIGN_OR_RETURN(auto rows, storage::RowTable::Open(folder / kRowsFolder));
    set = std::make_shared<OpenSet>(record.outcome().infer().set(), is_current, std::move(index), std::move(rows));
    const std::scoped_lock lock(mutex_);
    open_.push_front(set);
    if (open_.size() > kMostOpenSets) open_.pop_back();
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(store_.gnn().UseSet(name, version, open));
  return set;
}

}  // namespace orrery::server
