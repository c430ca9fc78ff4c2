// The members of a group, by the domain that each is in.
#pragma once

#include <span>
#include <vector>

#include "engine/cluster/fabric/fabric.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::cluster::nccl {

struct Shape {
  uint32_t ranks = 1;
  uint32_t domains = 1;
  uint32_t fewest = 1;  // members in a domain; as many NICs carry a ring or a tree
  uint32_t most = 1;

  auto operator<=>(const Shape&) const = default;
};

class Communicator {
 public:
  // The first of `members` is the root.
  Communicator(std::span<const Rank> members, Domain domain);

  const Shape& shape() const { return shape_; }
  DomainWiring wiring() const { return wiring_; }
  Rank root() const { return root_; }
  std::span<const Rank> ranks() const { return ranks_; }

  // Ascending.
  std::span<const Rank> InDomain(uint32_t index) const {
    return std::span(ranks_).subspan(starts_[index], starts_[index + 1] - starts_[index]);
  }

 private:
  std::vector<Rank> ranks_;
  std::vector<uint32_t> starts_;
  Rank root_;
  DomainWiring wiring_;
  Shape shape_;
};

}  // namespace orrery::cluster::nccl
