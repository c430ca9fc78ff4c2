// Completes a request from what its user wrote: options become fields, paths become files, a sweep's axes become
// points, and the ids of earlier jobs become their results. Every client gets these rules from here.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/execution/job_files.h"
#include "server/limits.h"
#include "storage/store.h"

namespace orrery::v1 {
class FindInputsResponse;
class JobRequest;
}  // namespace orrery::v1

namespace orrery::server {

// Thread-safe.
class Inputs {
 public:
  Inputs(storage::Store& store, const JobFiles& files, const Limits& limits)
      : store_(store), files_(files), limits_(limits) {}

  // What the request's manifest lacks. It stores nothing, and fails only once nothing is lacking.
  absl::StatusOr<v1::FindInputsResponse> FindMissing(v1::JobRequest request) const;

  // Takes the manifest as whole, and out of the request. Returns notes for the user.
  absl::StatusOr<std::vector<std::string>> Complete(v1::JobRequest& request) const;

 private:
  storage::Store& store_;
  const JobFiles& files_;
  const Limits& limits_;
};

}  // namespace orrery::server
