// Runs one attempt at a stored job, and stores what it makes.
#pragma once

#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "server/embedding_sets.h"
#include "server/job_files.h"
#include "server/job_runner.h"
#include "server/progress_pipe.h"
#include "storage/store.h"

namespace orrery::server {

struct Attempt {
  std::string job_id;
  bool is_suspect = false;  // Of a crash of the server. It runs in a child process, as a GNN job always does.
  bool confined = false;    // In a child process in any case.
  Confinement confinement;
  std::stop_token stop;
  Progress progress;
};

// Thread-safe.
class JobExecutor {
 public:
  JobExecutor(storage::Store& store, JobFiles& files, EmbeddingSets& sets, const JobRunner& runner)
      : store_(store), files_(files), sets_(sets), runner_(runner) {}

  // What can be refused before a request becomes a job: no kind, unknown fields, sizes past a limit, and files that are
  // absent or forbidden. Also copies in the calibrations that the request names, and claims its uploads.
  absl::Status Check(v1::JobRequest& request, const Limits& limits) const;

  // On success the store holds the result and the artifacts of this attempt alone.
  absl::Status Run(const Attempt& attempt);

 private:
  absl::StatusOr<std::string> Compute(const v1::JobRequest& request, const Attempt& attempt, const JobContext& context);
  absl::StatusOr<std::string> ComputeInChild(const v1::JobRequest& request, const Path& sweep_folder,
                                             const Confinement& confinement, const JobContext& context);

  storage::Store& store_;
  JobFiles& files_;
  EmbeddingSets& sets_;
  const JobRunner& runner_;
};

}  // namespace orrery::server
