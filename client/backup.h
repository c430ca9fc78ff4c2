// Backups on the client's side: a folder with a store's files and, written last, their checksums.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "base/os/sha256.h"

namespace orrery::v1 {
class BackUpStoreResponse;
class BackupSummary;
}  // namespace orrery::v1

namespace orrery::client {

// Dropped without Finish(), it empties the folder again.
class BackupWriter {
 public:
  // Makes the folder if need be, and refuses one that holds anything.
  static absl::Status Prepare(const Path& folder);

  explicit BackupWriter(Path folder) : folder_(std::move(folder)) {}
  BackupWriter(const BackupWriter&) = delete;
  ~BackupWriter();

  absl::Status Add(const v1::BackUpStoreResponse& piece);
  absl::Status Finish();

 private:
  const Path folder_;
  UniqueFd draft_;
  Sha256 hash_;
  std::string checksums_;
  bool finished_ = false;
};

absl::StatusOr<v1::BackupSummary> DescribeBackup(const Path& folder);

}  // namespace orrery::client
