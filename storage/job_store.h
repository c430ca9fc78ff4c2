// Jobs with their requests, results and artifacts. Requests and results are opaque bytes here.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "orrery/store/v1/records.pb.h"
#include "storage/content.h"
#include "storage/database.h"

namespace orrery::storage {

using store::v1::JobRecord;

// Changes outlive the process at once, and a power cut after Sync(). An unknown id is kNotFound.
// Thread-safe, but the caller orders calls to Create(), and the changes to any one job.
class JobStore {
 public:
  JobStore(Database& database, ContentStore& content) : database_(database), content_(content) {}

  // Stores a job under the next id, which it writes into `record`.
  absl::Status Create(JobRecord& record, std::string request);
  absl::Status Update(const JobRecord& record);
  bool HasRoom() const { return content_.CheckRoom(0).ok(); }
  absl::Status Sync() { return database_.Sync(); }

  // Removes a job with all that belongs to it.
  absl::Status Delete(const JobRecord& record);

  absl::StatusOr<JobRecord> Get(std::string_view id) const;
  absl::StatusOr<std::optional<std::string>> FindByRequestId(std::string_view request_id) const;

  // Up to `limit` jobs, newest first, starting at the id `newest` unless that is empty.
  absl::StatusOr<std::vector<JobRecord>> List(std::string_view newest, size_t limit) const;

  // The queued and running jobs, oldest first.
  absl::StatusOr<std::vector<JobRecord>> Unfinished() const;

  absl::StatusOr<std::string> ReadRequest(std::string_view id) const;

  absl::Status WriteResult(std::string_view id, std::string_view result);
  absl::StatusOr<SharedBytes> ReadResult(std::string_view id) const;

  absl::Status CommitArtifact(std::string_view id, std::string_view name, ContentStore::Writer& content);
  absl::StatusOr<std::vector<std::string>> ArtifactNames(std::string_view id) const;
  absl::StatusOr<SharedBytes> ReadArtifact(std::string_view id, std::string_view name) const;

  // Removes the result and the artifacts, such as those of an attempt that did not finish.
  absl::Status DropOutputs(std::string_view id);

  // Where a job may keep what it needs to carry on after a restart. It goes when Update() records the job's end.
  Path WorkFolder(std::string_view id) const;

  // The number of the last id given out; 0 if none was.
  absl::StatusOr<uint64_t> LastId() const;

  // Seconds by the store's clock, for JobRecord.end_clock_s.
  int64_t Now() const { return content_.clock().Now(); }

  // Removes the files that a crash in the middle of Update() or Delete() left.
  absl::Status RemoveOrphanedFiles();

 private:
  absl::Status DropOutputsAnd(std::string_view id, std::vector<Database::Change> changes);

  Database& database_;
  ContentStore& content_;
};

}  // namespace orrery::storage
