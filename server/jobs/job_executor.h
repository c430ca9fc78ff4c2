// Runs one attempt at a stored job, and stores what it makes.
#pragma once

#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "server/jobs/embedding_sets.h"
#include "server/jobs/job_files.h"
#include "server/jobs/job_runner.h"
#include "server/jobs/progress_pipe.h"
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
  JobExecutor(storage::Store& store, JobFiles& files, EmbeddingSets& sets, const JobRunner& runner,
              const Limits& limits)
      : store_(store), files_(files), sets_(sets), runner_(runner), limits_(limits) {}

  // What can be refused before a request becomes a job: no kind, unknown fields, sizes past a limit, and files that are
  // absent or forbidden. Also copies in the calibrations that the request names, stamps the files that it leaves in
  // place, and claims its uploads.
  absl::Status Check(v1::JobRequest& request) const;

  // Whether the job was made from this request, which has not been through Check().
  absl::StatusOr<bool> WasMadeFrom(const std::string& job_id, const v1::JobRequest& request) const;

  // On success the store holds the result and the artifacts of this attempt alone.
  absl::Status Run(const Attempt& attempt);

 private:
  absl::Status CheckSlurmAllowed(const v1::JobRequest& request) const;
  absl::StatusOr<std::string> Compute(const v1::JobRequest& request, const Attempt& attempt, const JobContext& context);
  absl::StatusOr<std::string> ComputeInChild(const v1::JobRequest& request, const Path& sweep_folder,
                                             const Confinement& confinement, const JobContext& context);

  storage::Store& store_;
  JobFiles& files_;
  EmbeddingSets& sets_;
  const JobRunner& runner_;
  const Limits limits_;
};

}  // namespace orrery::server
