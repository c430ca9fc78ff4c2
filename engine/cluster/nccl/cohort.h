#pragma once

#include <array>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "engine/cluster/nccl/load_meter.h"
#include "engine/cluster/nccl/tuner.h"

namespace orrery::cluster::nccl {

// Groups that do the same at the same time, such as all the data-parallel groups of a job, and so share the links
// between switches. Routes them once for each function, whatever the sizes. Not thread-safe.
class Cohort {
 public:
  // Each group has two or more members. `meter` and `settings` must outlive the cohort.
  Cohort(std::vector<Communicator> groups, LoadMeter& meter, const Settings& settings)
      : groups_(std::move(groups)), meter_(meter), settings_(settings) {}

  size_t size() const { return groups_.size(); }
  const Communicator& group(size_t index) const { return groups_[index]; }

  absl::StatusOr<Timing> Time(size_t group, Function function, Bytes size);

  // The slowest of the groups from `begin` to before `end`.
  absl::StatusOr<Timing> Slowest(size_t begin, size_t end, Function function, Bytes size);

 private:
  struct Profiles {
    std::vector<Profile> distinct;
    std::vector<uint32_t> by_group;
    absl::flat_hash_map<std::pair<uint32_t, Bytes>, Timing> timings;
  };

  absl::StatusOr<Profiles*> ProfilesOf(Function function);

  std::vector<Communicator> groups_;
  LoadMeter& meter_;
  const Settings& settings_;
  std::array<Profiles, kFunctionCount> profiles_;
};

}  // namespace orrery::cluster::nccl
