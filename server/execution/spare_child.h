// Loading the program's libraries takes longer than a small job, so one child is started before its job is known.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "server/execution/progress_pipe.h"

namespace orrery::server {

// As the value of --run-job: the folder's path comes on stdin, and if none does there is nothing to do.
inline constexpr const char* kFolderOnStdin = "-";

// Thread-safe.
class SpareChild {
 public:
  // The children check each server_path against `allowed_roots` again.
  explicit SpareChild(const std::vector<Path>& allowed_roots);
  ~SpareChild();

  // A copy of this program that works on the job folder: the spare one, or else a new one.
  absl::StatusOr<StartedChild> Take(const Path& folder);

  // Does nothing if there is a spare, or if none can be started.
  void Refill();

 private:
  std::vector<std::string> argv_;
  std::mutex mutex_;
  std::optional<StartedChild> spare_;
};

}  // namespace orrery::server
