// Runs job folders as Slurm job arrays, through sbatch, squeue, scancel and scontrol on the PATH.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/os/file.h"

namespace orrery::v1 {
class SlurmOptions;
}

namespace orrery::server {

// The most tasks in an array, given what `scontrol show config` prints; 0 if the site has no arrays.
size_t LargestArray(std::string_view config);

// Arrays are found by a name that follows from the folder, so a restarted server finds those of the last one.
class SlurmArrays {
 public:
  // A tenth of Slurm's default MaxJobCount, which all users of a cluster share.
  static constexpr size_t kMaxQueuedTasks = 1000;

  // Task n runs the job folder `folder`/n. The nodes must see that folder, and this program, under the same paths.
  SlurmArrays(Path folder, const v1::SlurmOptions& options, std::span<const Path> allowed_roots);

  // In as many arrays as the site's limit on their size makes necessary.
  absl::Status Submit(std::span<const int> tasks) const;

  // Returns once no task is queued or running, calling `tick` meanwhile and at the end.
  absl::Status Await(const std::stop_token& stop, const std::function<absl::Status()>& tick) const;

  void Cancel() const;

  // What the task printed in its last run.
  std::string LogOf(int task) const;

 private:
  absl::Status SubmitOne(std::span<const int> tasks, bool as_array) const;

  Path folder_;
  std::string name_;
  std::vector<std::string> options_;
  std::string roots_;  // as options of the task
};

}  // namespace orrery::server
