// A folded Clos network of two or three levels.
#pragma once

#include "absl/status/statusor.h"
#include "engine/cluster/fabric/fabric.h"

namespace orrery::cluster {

inline constexpr uint32_t kLargestRadix = 1024;

// A count of 0 is free to choose.
struct ClosOptions {
  LinkType host_link;
  LinkType uplink;
  uint32_t radix = 0;
  uint32_t levels = 0;
  uint32_t leaf_hosts = 0;
  double oversubscription = 1;
  bool adaptive = false;
};

struct Clos : ClosOptions {
  // Hosts sit on `rails` sets of leaves, host h on set h mod rails; a plain fat-tree has one set.
  static absl::StatusOr<Clos> Plan(const ClosOptions& options, uint32_t hosts, uint32_t rails);

  // Its hosts are the fabric's nodes from `first_host` on.
  void Build(Fabric& fabric, NodeId first_host = 0) const;

  uint32_t leaf_count() const { return rails * ((hosts - 1) / rails / leaf_hosts + 1); }
  uint32_t pod_leaves() const { return levels == 2 ? leaf_count() : radix / 2; }

  uint32_t hosts = 0;
  uint32_t rails = 1;
  uint32_t leaf_uplinks = 0;
};

}  // namespace orrery::cluster
