// Deletes jobs that ended long ago, and then the uploads that no job names and nobody has asked for since.
// Calibrations, graphs and embedding sets stay until they are deleted by name.
#pragma once

#include <chrono>
#include <stop_token>

#include "absl/status/statusor.h"
#include "server/metrics.h"
#include "storage/store.h"

namespace orrery::server {

struct Collected {
  int jobs = 0;
  int uploads = 0;
};

// What is older goes. In seconds since 1970.
struct Cutoffs {
  int64_t jobs_s = 0;
  int64_t uploads_s = 0;
};

// One pass. Safe while the store is in use.
absl::StatusOr<Collected> Collect(storage::Store& store, Cutoffs cutoffs, const std::stop_token& stop = {});

// Makes a pass now and then, until `stop`.
void KeepCollecting(storage::Store& store, std::chrono::nanoseconds retention, Metrics& metrics,
                    const std::stop_token& stop);

}  // namespace orrery::server
