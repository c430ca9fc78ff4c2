#include "storage/gnn_store.h"

#include <fcntl.h>

#include <algorithm>
#include <ctime>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text.h"
#include "orrery/gnn/v1/records.pb.h"

namespace orrery::storage {
namespace {

using Kind = GnnStore::Kind;
using Record = GnnStore::Record;

constexpr size_t kLongestCatalogName = 200;

std::string_view Noun(Kind kind) { return kind == Kind::kGraph ? "graph" : "embedding set"; }

std::string Key(Kind kind, std::string_view name) {
  return absl::StrCat(kind == Kind::kGraph ? "graph/" : "embeddings/", name);
}

template <typename Description>
void Stamp(Description& description, uint32_t version, uint64_t size) {
  description.set_version(version);
  description.set_size_bytes(size);
  description.mutable_create_time()->set_seconds(std::time(nullptr));
}

uint32_t HighestVersion(const Record& record) { return std::max(record.version(), record.previous().version()); }

bool HasFolder(const Record& record, std::string_view job_id) {
  return record.job_id() == job_id || record.previous().job_id() == job_id;
}

absl::Status CheckKept(std::string_view name, const Record& record, uint32_t version) {
  if (version == 0 || version == record.version() || version == record.previous().version()) return absl::OkStatus();
  const std::string previous = record.has_previous() ? absl::StrCat(" and keeps ", record.previous().version()) : "";
  return absl::FailedPreconditionError(
      absl::StrCat(Quoted(name), " has version ", record.version(), previous, ", not ", version));
}

// Makes `current` follow `before`.
void KeepAsPrevious(const Record& before, Record& current) {
  *current.mutable_previous() = before;
  current.mutable_previous()->clear_previous();
}

}  // namespace

absl::Status GnnStore::CheckName(Kind kind, std::string_view name) {
  if (!name.empty() && name.size() <= kLongestCatalogName && std::ranges::none_of(name, absl::ascii_iscntrl)) {
    return absl::OkStatus();
  }
  return BadInput(Quoted(name), " cannot name the ", Noun(kind), ": a name has 1 to ", kLongestCatalogName,
                  " bytes, and no control characters");
}

absl::Status GnnStore::Use(Kind kind, std::string_view name,
                           absl::FunctionRef<absl::Status(const Record&, const Path&)> use) const {
  const std::scoped_lock lock(mutex_);
  ASSIGN_OR_RETURN(const Record record, ReadPresent(kind, name));
  return use(record, FolderOf(kind) / record.job_id());
}

absl::Status GnnStore::UseSet(std::string_view name, uint32_t version,
                              absl::FunctionRef<absl::Status(const Record&, bool, const Path&)> use) const {
  return Use(Kind::kSet, name, [&](const Record& record, const Path& folder) {
    RETURN_IF_ERROR(CheckKept(name, record, version));
    if (version == 0 || version == record.version()) return use(record, true, folder);
    return use(record.previous(), false, FolderOf(Kind::kSet) / record.previous().job_id());
  });
}

absl::StatusOr<std::vector<Record>> GnnStore::List(Kind kind) const {
  std::vector<Record> records;
  RETURN_IF_ERROR(database_.ForEach<Record>(Key(kind, ""), [&](std::string_view, Record& record) {
    if (!record.job_id().empty()) records.push_back(std::move(record));
    return absl::OkStatus();
  }));
  return records;
}

absl::Status GnnStore::Publish(Kind kind, std::string_view name, const Path& folder, Record& record) {
  const Path target = FolderOf(kind) / record.job_id();
  ASSIGN_OR_RETURN(const uint64_t size, SizeOfTree(folder));
  ASSIGN_OR_RETURN(const UniqueFd opened, OpenFile(folder, O_RDONLY | O_DIRECTORY));
  content_.Remove(target);  // An earlier attempt may have come this far.
  RETURN_IF_ERROR(CommitFile(opened.get(), folder, target));

  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(const Record old, Read(kind, name));
  record.set_version(HighestVersion(old) + 1);
  if (kind == Kind::kGraph) {
    Stamp(*record.mutable_outcome()->mutable_import_graph()->mutable_graph(), record.version(), size);
  } else {
    Stamp(*record.mutable_outcome()->mutable_infer()->mutable_set(), record.version(), size);
    if (!old.job_id().empty()) KeepAsPrevious(old, record);
  }
  return Replace(std::move(lock), kind, name, old, record);
}

absl::StatusOr<Record> GnnStore::RollBack(std::string_view name, uint32_t version) {
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(Record old, ReadPresent(Kind::kSet, name));
  RETURN_IF_ERROR(CheckKept(name, old, version));
  if (version == old.version()) return old;
  if (!old.has_previous()) return absl::FailedPreconditionError(absl::StrCat(Quoted(name), " has no previous version"));
  Record record = old.previous();
  KeepAsPrevious(old, record);
  RETURN_IF_ERROR(Replace(std::move(lock), Kind::kSet, name, old, record));
  return record;
}

absl::Status GnnStore::Delete(Kind kind, std::string_view name) {
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(const Record old, ReadPresent(kind, name));
  Record deleted;
  deleted.set_version(HighestVersion(old));
  return Replace(std::move(lock), kind, name, old, deleted);
}

absl::Status GnnStore::RemoveOrphanedFiles() {
  for (const Kind kind : {Kind::kGraph, Kind::kSet}) {
    ASSIGN_OR_RETURN(const std::vector<Record> records, List(kind));
    ASSIGN_OR_RETURN(const std::vector<std::string> ids, ListFolder(FolderOf(kind)));
    for (const std::string& id : ids) {
      if (std::ranges::none_of(records, [&](const Record& record) { return HasFolder(record, id); }))
        RemoveTree(FolderOf(kind) / id);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Record> GnnStore::Read(Kind kind, std::string_view name) const {
  const std::string key = Key(kind, name);
  ASSIGN_OR_RETURN(const std::optional<std::string> value, database_.Get(key));
  return ParseRecord<Record>(key, value.value_or(""));
}

absl::StatusOr<Record> GnnStore::ReadPresent(Kind kind, std::string_view name) const {
  ASSIGN_OR_RETURN(Record record, Read(kind, name));
  if (!record.job_id().empty()) return record;
  return absl::NotFoundError(
      absl::StrCat("there is no ", Noun(kind), " ", Quoted(name), "; `orrery gnn list` shows what there is"));
}

absl::Status GnnStore::Replace(std::unique_lock<std::mutex> lock, Kind kind, std::string_view name, const Record& old,
                               const Record& record) {
  RETURN_IF_ERROR(database_.Write({{Key(kind, name), record.SerializeAsString()}}));
  lock.unlock();
  // The record goes first, so that none ever names a missing folder.
  RETURN_IF_ERROR(database_.Sync());
  for (const std::string& id : {old.job_id(), old.previous().job_id()}) {
    if (!id.empty() && !HasFolder(record, id)) content_.Discard(FolderOf(kind) / id);
  }
  return absl::OkStatus();
}

Path GnnStore::FolderOf(Kind kind) const { return content_.root() / (kind == Kind::kGraph ? "graphs" : "embeddings"); }

}  // namespace orrery::storage
