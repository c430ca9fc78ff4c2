// Binds the ranks of a larger world to the graphs of a recorded one.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::cluster {

// Each block of `period` recorded ranks is followed by copies of itself until the world is full; the last copy may be
// cut short. With a period of 4, two stages of two replicas with two ranks each grow like this:
//
//   recorded   0 1 2 3           4 5 6 7
//   expanded   0 1 2 3 0 1 2 3   4 5 6 7 4 5 6 7
class Placement {
 public:
  static absl::StatusOr<Placement> Create(uint32_t recorded, uint32_t period, uint32_t world);

  uint32_t world() const { return recorded_ / period_ * block_; }
  double growth() const { return static_cast<double>(block_) / period_; }
  Rank Original(Rank rank) const { return rank / block_ * period_ + rank % block_ % period_; }

  // The recorded workload's graphs, with the ranks and groups of the larger world. A group for which `grows` is set
  // gains the copies of its members; any other is repeated in each copy. Fails if a copy would cut one in two.
  absl::StatusOr<Workload> Bind(const Workload& recorded, const std::vector<bool>& grows) const;

  // Gives each rank a further group, of all copies of its original.
  absl::Status JoinCopies(Workload& workload) const;

 private:
  Placement(uint32_t recorded, uint32_t period, uint32_t block) : recorded_(recorded), period_(period), block_(block) {}

  uint32_t copies() const { return (block_ + period_ - 1) / period_; }
  bool Has(Rank original, uint32_t copy) const { return copy * period_ + original % period_ < block_; }
  Rank CopyOf(Rank original, uint32_t copy) const {
    return original / period_ * block_ + copy * period_ + original % period_;
  }
  Group Grown(const Group& group) const;
  absl::Status Uneven(std::string_view cause) const;

  uint32_t recorded_;
  uint32_t period_;
  uint32_t block_;  // what a period grows to
};

}  // namespace orrery::cluster
