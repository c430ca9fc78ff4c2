// The server's only view of the engines.
#pragma once

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"

namespace orrery::v1 {
class JobRequest;
class JobResult;
}  // namespace orrery::v1

namespace orrery::server {

class JobRunner {
 public:
  virtual ~JobRunner() = default;

  // Refuses what is past an engine's limits by its numbers alone, so that it need not wait in the queue to hear that.
  virtual absl::Status Check(const v1::JobRequest&) const { return absl::OkStatus(); }

  // Does the work of one job. Called on many threads at once.
  virtual absl::StatusOr<v1::JobResult> Run(const v1::JobRequest& request, const JobContext& context) const = 0;
};

}  // namespace orrery::server
