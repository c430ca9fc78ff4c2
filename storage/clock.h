// The clock by which jobs and uploads age. A host's calendar can be set years ahead, or start in 1970, so this one
// counts only time that is known to have passed: it follows the time since boot, which nobody can set.
//
// It runs while no server does, but not while the host is switched off. So it may be late, and is never early.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "orrery/store/v1/records.pb.h"
#include "storage/database.h"

namespace orrery::storage {

using store::v1::ClockRecord;

// Thread-safe after Start().
class StoreClock {
 public:
  explicit StoreClock(Database& database) : database_(database) {}

  // Carries on from the readings that hosts have saved. Without any, it starts at `origin_s`.
  absl::Status Start(int64_t origin_s);

  // In seconds, on the scale of the seconds since 1970.
  int64_t Now() const;

  // Time since the last call is lost to this clock if the host goes down.
  absl::Status Save();

 private:
  Database& database_;
  int64_t ahead_of_uptime_ns_ = 0;
};

// The latest time that one of the `saved` readings proves, given this host's clocks `now`.
int64_t ProvenStoreNanos(std::span<const ClockRecord> saved, const ClockRecord& now);

}  // namespace orrery::storage
