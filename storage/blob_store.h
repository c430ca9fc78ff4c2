// Uploaded files, named by their SHA-256.
#pragma once

#include <optional>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/os/sha256.h"
#include "storage/content.h"

namespace orrery::storage {

// Thread-safe. A blob is safe from a power cut once a job that uses it is.
class BlobStore {
 public:
  class Upload {
   public:
    explicit Upload(BlobStore& store) : store_(store), writer_(store.content_) {}

    absl::Status Append(std::string_view bytes);

    // Stores the bytes if they have this hash.
    absl::Status Commit(const std::string& sha256);

   private:
    BlobStore& store_;
    ContentStore::Writer writer_;
    Sha256 hash_;
  };

  BlobStore(Database& database, ContentStore& content) : database_(database), content_(content) {}

  // A blob whose file is gone or cut short counts as missing, so that the next upload mends it.
  bool Has(std::string_view sha256) const { return Read(sha256).ok(); }

  absl::StatusOr<SharedBytes> Read(std::string_view sha256) const;

  // The file that holds a blob, if it is large enough to have one.
  std::optional<Path> FileOf(std::string_view sha256) const;

  // Records that somebody is about to use the blob, as its upload does. Call it before Has() or Read().
  void Claim(std::string_view sha256);

  // Times are by the store's clock. What cannot be read counts as claimed.
  absl::StatusOr<std::set<std::string>> UnclaimedSince(int64_t time_s) const;
  absl::StatusOr<bool> DeleteIfUnclaimedSince(std::string_view sha256, int64_t time_s);

 private:
  absl::StatusOr<bool> IsClaimedSince(std::string_view sha256, int64_t time_s) const;

  Database& database_;
  std::shared_mutex deleting_;  // Shared by claims and uploads.
  ContentStore& content_;
};

}  // namespace orrery::storage
