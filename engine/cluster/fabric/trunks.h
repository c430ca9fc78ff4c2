// Switches that stand side by side above the same nodes are twins. Traffic that is spread evenly over them sees one
// switch, with a trunk for each set of parallel cables:
//
//   spine  spine           spine
//     |  X   |      =>     ||  ||
//   leaf   leaf          leaf  leaf
#pragma once

#include <vector>

#include "engine/cluster/fabric/fabric.h"

namespace orrery::cluster {

// Which twins traffic is spread over.
struct Spreading {
  bool first_tier = false;   // those that GPUs are cabled to, over which NCCL stripes its channels
  bool upper_tiers = false;  // all others, by adaptive routing
};

// By node, the first of its twins; itself if it has none.
std::vector<NodeId> FirstTwins(const Fabric& fabric, Spreading spreading);

// Moves all cables to the first twins and joins those that become parallel. Nodes keep their numbers.
std::vector<Cable> Trunks(const Fabric& fabric, const std::vector<NodeId>& first_twins);

}  // namespace orrery::cluster
