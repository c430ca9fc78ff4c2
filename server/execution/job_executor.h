// Runs one attempt at a stored job, and stores what it makes.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/execution/execution.h"
#include "server/execution/job_kind.h"

namespace orrery::server {

// Thread-safe.
class JobExecutor {
 public:
  JobExecutor(const Site& site, const JobKinds& kinds) : site_(site), kinds_(kinds) {}

  const JobFiles& files() const { return site_.files; }
  bool InBackground(std::string_view kind) const;

  // Refuses a request that has no kind, or a field that this build does not know.
  static absl::Status CheckKnown(v1::JobRequest& request);

  // What else can be refused before a request becomes a job: sizes past a limit, and files that are
  // absent or forbidden. Also copies in the calibrations that the request names, stamps the files that it leaves in
  // place, and claims its uploads.
  absl::StatusOr<Demand> Check(v1::JobRequest& request) const;

  // Whether the job was made from this request, which has not been through Check().
  absl::StatusOr<bool> WasMadeFrom(const std::string& job_id, const v1::JobRequest& request) const;

  // On success the store holds the result and the artifacts of this attempt alone.
  absl::Status Run(const Attempt& attempt);

 private:
  const Site site_;
  const JobKinds& kinds_;
};

}  // namespace orrery::server
