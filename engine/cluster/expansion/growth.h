// Decides where an expansion adds its ranks.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/expansion/layout.h"

namespace orrery::cluster {

struct Growth {
  // Each block of this many ranks is followed by its copies, so that outer groups keep their place as they would in
  // the larger job: with pipeline stages outermost, each stage gets more replicas.
  uint32_t period = 0;
  std::vector<bool> grows;  // by family. A group that does not is repeated in each copy.
  bool shards = false;      // the weights' shards get smaller
  // Why the copies need a group of their own for their gradients; empty if they do not.
  std::string_view lacks;
};

// `grow` names the group to grow. If it is empty, that is the outermost data-parallel one, and doubt is an error.
absl::StatusOr<Growth> ChooseGrowth(const Workload& workload, const RankLayout& layout, std::string_view grow);

// Whole copies of the world, in which only groups of all ranks grow.
Growth GrowthByCopies(const Workload& workload, const RankLayout& layout);

}  // namespace orrery::cluster
