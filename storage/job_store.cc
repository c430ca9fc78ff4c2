#include "storage/job_store.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "base/os/sha256.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"

namespace orrery::storage {
namespace {

constexpr std::string_view kLastIdKey = "meta/last-job-id";
constexpr std::string_view kJobs = "job/";
constexpr std::string_view kUnfinished = "unfinished/";
constexpr std::string_view kRequests = "request/";
constexpr std::string_view kResults = "result/";
constexpr std::string_view kArtifacts = "artifact/";
constexpr std::string_view kRequestIds = "request-id/";
constexpr std::string_view kOutputsFolder = "outputs";
constexpr std::string_view kWorkFolder = "work";

// Ids are padded so that keys sort by age. What is not an id gets a key that no job has.
std::string Key(std::string_view table, std::string_view id) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(id, &number) || absl::StrCat(number) != id) number = 0;
  return absl::StrCat(table, absl::Dec(number, absl::kZeroPad20));
}

std::string ArtifactKey(std::string_view id, std::string_view name) {
  return absl::StrCat(Key(kArtifacts, id), "/", name);
}

absl::Status NoSuchJob(std::string_view id) {
  return absl::NotFoundError(absl::StrCat("there is no job ", Quoted(id)));
}

std::vector<Database::Change> RecordChanges(const JobRecord& record) {
  const std::string& id = record.job().id();
  std::vector<Database::Change> changes = {{Key(kJobs, id), record.SerializeAsString()}, {Key(kUnfinished, id)}};
  if (!HasEnded(record.job())) changes.back().value = id;
  return changes;
}

}  // namespace

absl::StatusOr<uint64_t> JobStore::LastId() const {
  ASSIGN_OR_RETURN(const std::optional<std::string> last, database_.Get(kLastIdKey));
  uint64_t number = 0;
  if (last && !absl::SimpleAtoi(*last, &number)) return absl::DataLossError("the store's job counter is damaged");
  return number;
}

absl::Status JobStore::Create(JobRecord& record, std::string request) {
  RETURN_IF_ERROR(content_.CheckRoom(request.size()));
  ASSIGN_OR_RETURN(const uint64_t number, LastId());
  const std::string id = absl::StrCat(number + 1);
  record.mutable_job()->set_id(id);
  std::vector<Database::Change> changes = RecordChanges(record);
  changes.push_back({std::string(kLastIdKey), id});
  changes.push_back({Key(kRequests, id), std::move(request)});
  if (!record.request_id().empty()) changes.push_back({absl::StrCat(kRequestIds, record.request_id()), id});
  return database_.Write(changes);
}

absl::Status JobStore::Update(const JobRecord& record) {
  // First, so that there is room for the record if the job has filled the disk.
  if (HasEnded(record.job())) RemoveTree(WorkFolder(record.job().id()));
  return database_.Write(RecordChanges(record));
}

Path JobStore::WorkFolder(std::string_view id) const { return content_.root() / kWorkFolder / id; }

absl::Status JobStore::Delete(const JobRecord& record) {
  const std::string& id = record.job().id();
  return DropOutputsAnd(id, {{Key(kJobs, id)},
                             {Key(kUnfinished, id)},
                             {Key(kRequests, id)},
                             {absl::StrCat(kRequestIds, record.request_id())}});
}

absl::StatusOr<JobRecord> JobStore::Get(std::string_view id) const {
  const std::string key = Key(kJobs, id);
  ASSIGN_OR_RETURN(const std::optional<std::string> value, database_.Get(key));
  if (!value) return NoSuchJob(id);
  return ParseRecord<JobRecord>(key, *value);
}

absl::StatusOr<std::optional<std::string>> JobStore::FindByRequestId(std::string_view request_id) const {
  return database_.Get(absl::StrCat(kRequestIds, request_id));
}

absl::StatusOr<std::vector<JobRecord>> JobStore::List(std::string_view newest, size_t limit) const {
  std::vector<JobRecord> records;
  absl::Status damage;
  const std::string last = Key(kJobs, newest.empty() ? absl::StrCat(UINT64_MAX) : newest);
  RETURN_IF_ERROR(database_.ScanBackwards(kJobs, last, [&](std::string_view key, std::string_view value) {
    absl::StatusOr<JobRecord> record = ParseRecord<JobRecord>(key, value);
    damage = record.status();
    if (record.ok()) records.push_back(*std::move(record));
    return damage.ok() && records.size() < limit;
  }));
  RETURN_IF_ERROR(damage);
  return records;
}

absl::StatusOr<std::vector<JobRecord>> JobStore::Unfinished() const {
  std::vector<std::string> ids;
  RETURN_IF_ERROR(database_.Scan(kUnfinished, [&](std::string_view, std::string_view id) {
    ids.emplace_back(id);
    return true;
  }));
  std::vector<JobRecord> records;
  for (const std::string& id : ids) {
    ASSIGN_OR_RETURN(records.emplace_back(), Get(id));
  }
  return records;
}

absl::StatusOr<std::string> JobStore::ReadRequest(std::string_view id) const {
  ASSIGN_OR_RETURN(std::optional<std::string> request, database_.Get(Key(kRequests, id)));
  if (!request) return NoSuchJob(id);
  return *std::move(request);
}

absl::Status JobStore::WriteResult(std::string_view id, std::string_view result) {
  ContentStore::Writer writer(content_);
  RETURN_IF_ERROR(writer.Append(result));
  return writer.Commit(Key(kResults, id), Path(kOutputsFolder) / id / "result");
}

absl::StatusOr<SharedBytes> JobStore::ReadResult(std::string_view id) const {
  ASSIGN_OR_RETURN(const std::optional<SharedBytes> result, content_.Read(Key(kResults, id)));
  if (!result) return NoSuchJob(id);
  return *result;
}

absl::Status JobStore::CommitArtifact(std::string_view id, std::string_view name, ContentStore::Writer& content) {
  return content.Commit(ArtifactKey(id, name), Path(kOutputsFolder) / id / Sha256::Of(name));
}

absl::StatusOr<std::vector<std::string>> JobStore::ArtifactNames(std::string_view id) const {
  std::vector<std::string> names;
  const std::string prefix = ArtifactKey(id, "");
  RETURN_IF_ERROR(database_.Scan(prefix, [&](std::string_view key, std::string_view) {
    names.emplace_back(key.substr(prefix.size()));
    return true;
  }));
  return names;
}

absl::StatusOr<SharedBytes> JobStore::ReadArtifact(std::string_view id, std::string_view name) const {
  ASSIGN_OR_RETURN(const std::optional<SharedBytes> artifact, content_.Read(ArtifactKey(id, name)));
  if (!artifact) return absl::NotFoundError(absl::StrCat("job ", id, " has no artifact ", Quoted(name)));
  return *artifact;
}

absl::Status JobStore::DropOutputs(std::string_view id) { return DropOutputsAnd(id, {}); }

absl::Status JobStore::DropOutputsAnd(std::string_view id, std::vector<Database::Change> changes) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ArtifactNames(id));
  for (const std::string& name : names) changes.push_back({ArtifactKey(id, name)});
  changes.push_back({Key(kResults, id)});
  RETURN_IF_ERROR(database_.Write(changes));
  if (const Path folder = content_.root() / kOutputsFolder / id; IsFolder(folder)) {
    // Records go first, so that none ever names a missing file.
    RETURN_IF_ERROR(Sync());
    content_.Remove(folder);
  }
  return absl::OkStatus();
}

absl::Status JobStore::RemoveOrphanedFiles() {
  const Path folder = content_.root() / kOutputsFolder;
  ASSIGN_OR_RETURN(const std::vector<std::string> with_outputs, ListFolder(folder));
  for (const std::string& id : with_outputs) {
    if (absl::IsNotFound(Get(id).status())) RemoveTree(folder / id);
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> with_work, ListFolder(content_.root() / kWorkFolder));
  for (const std::string& id : with_work) {
    const absl::StatusOr<JobRecord> record = Get(id);
    if (record.ok() ? HasEnded(record->job()) : absl::IsNotFound(record.status())) RemoveTree(WorkFolder(id));
  }
  return absl::OkStatus();
}

}  // namespace orrery::storage
