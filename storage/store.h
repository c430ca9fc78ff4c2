// All that a server keeps, in one folder. docs/store-format.md describes it.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/blob_store.h"
#include "storage/calibration_store.h"
#include "storage/content.h"
#include "storage/database.h"
#include "storage/gnn_store.h"
#include "storage/job_store.h"

namespace orrery::storage {

// The format that this release writes. It reads that one and all before it.
inline constexpr int kFormatVersion = 1;

inline constexpr const char* kFormatFile = "FORMAT";

// Whether this release can open the store in `folder`, which is only read.
absl::Status CheckFormat(const Path& folder);

// Thread-safe. One process at a time can have a store open.
class Store {
 public:
  // Creates the store if there is none, and closes its folder to other users. One of a newer format, or without its
  // database, is refused before anything is written.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const Path& folder);
  ~Store();

  // Makes `folder`, which should lie in scratch space, a copy of the store as it is now, mostly of hard links: the
  // database, and every file that it names, or else an error. Returns the paths within it, with kFormatFile last.
  absl::StatusOr<std::vector<Path>> Snapshot(const Path& folder);

  // The bytes on disk, without graphs and embedding sets. Fails now and then while files come and go.
  absl::StatusOr<uint64_t> SizeOfJobs() const;

  absl::Status Compact() { return database_->Compact(); }

  // How many folders Open() moved into lost+found/.
  int set_aside() const { return set_aside_; }

  StoreClock& clock() { return clock_; }
  GnnStore& gnn() { return gnn_; }
  ContentStore& content() { return content_; }
  BlobStore& blobs() { return blobs_; }
  JobStore& jobs() { return jobs_; }
  CalibrationStore& calibrations() { return calibrations_; }

 private:
  Store(std::unique_ptr<Database> database, const Path& folder);
  absl::Status SetAsideUnknownFolders();

  std::unique_ptr<Database> database_;
  StoreClock clock_;
  ContentStore content_;
  GnnStore gnn_;
  BlobStore blobs_;
  JobStore jobs_;
  CalibrationStore calibrations_;
  int set_aside_ = 0;
};

}  // namespace orrery::storage
