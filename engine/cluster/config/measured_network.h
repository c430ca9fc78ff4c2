#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::cluster {

// A network known by how long communication takes on it, not by its links. A collective starts when its last member
// is ready and ends for all at once; a send does not wait for its receive. Transfers do not slow each other down.
class MeasuredNetwork {
 public:
  virtual ~MeasuredNetwork() = default;

  virtual absl::StatusOr<Nanos> CollectiveTime(const Op& collective, std::span<const Rank> members) const = 0;
  virtual absl::StatusOr<Nanos> MessageTime(const Op& send, Rank from, Rank to) const = 0;

  // Such as "calibration h100".
  virtual std::string Description() const = 0;
};

}  // namespace orrery::cluster
