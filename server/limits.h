// What an operator allows. The limits of single formats and engines stand beside their code.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "base/units.h"

namespace orrery::server {

inline constexpr Bytes kLargestRequest = 256 * kMiB;
inline constexpr Bytes kUnlimited = INT64_MAX / 4;  // Leaves room for sums.

// The reservation of a job whose need is not known. Most simulations use less.
inline constexpr Bytes kUsualJobMemory = 128 * kMiB;

// By default, one job at a time and no other limit.
struct Limits {
  absl::Status CheckUpload(uint64_t bytes) const;
  absl::Status CheckRequest(uint64_t bytes) const;

  int workers = 1;
  uint32_t queued_jobs = UINT32_MAX;
  Bytes memory = kUnlimited;  // Of all jobs together.
  Bytes job_memory = kUnlimited;
  std::optional<std::chrono::nanoseconds> job_time;  // Of one attempt.
  Bytes upload = kUnlimited;                         // Of one file.
  Bytes request = kLargestRequest;  // Serialised. The server holds it several times over while it accepts it.

  bool lower_priority = false;  // Jobs run below the server's.
  bool allow_slurm = true;      // Lets sweeps run sbatch as the server's user.
};

}  // namespace orrery::server
