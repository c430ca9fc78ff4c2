// One attempt at a job, as its kind sees it on the server's side.
#pragma once

#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "server/execution/job_files.h"
#include "server/execution/progress_pipe.h"
#include "server/execution/spare_child.h"
#include "storage/store.h"

namespace orrery::v1 {
class JobRequest;
}

namespace orrery::server {

class EmbeddingSets;

struct Attempt {
  std::string job_id;
  Confinement confinement;
  std::stop_token stop;
  Progress progress;
  Announce announce;
};

// What the server offers to all jobs.
struct Site {
  storage::Store& store;
  JobFiles& files;
  EmbeddingSets& sets;
  SpareChild& spare;
  Limits limits;
};

class Execution {
 public:
  // Runs the request in a child, and stores the calibration that it makes, if any.
  absl::StatusOr<std::string> ComputeAndStore() const;

  // Runs a request in a copy of this program. Without a `folder`, it gets one that is then removed.
  absl::StatusOr<std::string> InChild(const v1::JobRequest& part, const JobContext& within,
                                      const Path& folder = {}) const;

  // It outlasts the attempt and the server, and goes when the job ends.
  Path work_folder() const { return site.store.jobs().WorkFolder(attempt.job_id); }

  const Site& site;
  const Attempt& attempt;
  const v1::JobRequest& request;
  const JobContext& context;  // Its artifacts go to the store.
};

}  // namespace orrery::server
