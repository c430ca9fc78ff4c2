// Deletes jobs that ended long ago, and then the uploads that no job names and nobody has asked for since.
// Calibrations, graphs and embedding sets stay until they are deleted by name.
#pragma once

#include <stop_token>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace orrery::server {

struct Collected {
  int jobs = 0;
  int uploads = 0;
  int spared_jobs = 0;  // Old enough by the calendar alone.
};

// What is older goes. In seconds by the store's clock.
struct Cutoffs {
  int64_t jobs_s = 0;
  int64_t uploads_s = 0;
};

// One pass. Safe while the store is in use.
absl::StatusOr<Collected> Collect(storage::Store& store, Cutoffs cutoffs, const std::stop_token& stop = {});

}  // namespace orrery::server
