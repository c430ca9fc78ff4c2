// Divides a workload's communication into parts that can never meet: no route of one crosses a switch or a link that
// a route of another may take. Groups inside a host and groups along rails are the usual example.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/config/scenario.h"

namespace orrery::cluster {

class Partition {
 public:
  // A single part.
  Partition() = default;

  // The scenario has a fabric. Parts beyond `most` are merged, and a very large fabric is not searched.
  Partition(const Scenario& scenario, uint32_t most);

  uint32_t size() const { return size_; }

  // These take only what some operation uses.
  uint32_t OfGroup(GroupId group) const { return size_ == 1 ? 0 : by_group_.at(group); }
  uint32_t OfPair(Rank a, Rank b) const { return size_ == 1 ? 0 : by_pair_.at(std::minmax({a, b})); }

 private:
  uint32_t size_ = 1;
  absl::flat_hash_map<GroupId, uint32_t> by_group_;
  absl::flat_hash_map<std::pair<Rank, Rank>, uint32_t> by_pair_;
};

}  // namespace orrery::cluster
