// One server for each data directory, even when hosts share it over a network file system.
//
// run/lock is held with flock(2), and run/owner says by whom. Some mounts keep locks local to each host, so an owner
// on another host is asked to leave, through the file run/step-aside. An idle private server answers by exiting, which
// lets a user move between login nodes. Any other answers by removing the file.
//
// Silence proves nothing: the owner may be paused, or cut off for a while. It counts as dead only where the lock says
// so: on its own host, or on a local disk, whose containers may have many names.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/os/data_dir.h"

namespace orrery::server {

class DataDirLock {
 public:
  // `role` completes "orreryd (pid 7 on host a), ..." in the error that a second server gets.
  static absl::StatusOr<std::unique_ptr<DataDirLock>> Acquire(const DataDir& dir, const std::string& role);
  ~DataDirLock();

  // The owner checks this twice a second, and then either exits or refuses.
  bool AskedToStepAside() const;
  void RefuseToStepAside() const;

  // True if the directory was deleted or replaced.
  bool Lost() const;

 private:
  DataDirLock(Path run, UniqueFd lock) : run_(std::move(run)), lock_(std::move(lock)) {}

  const Path run_;
  const UniqueFd lock_;
};

}  // namespace orrery::server
