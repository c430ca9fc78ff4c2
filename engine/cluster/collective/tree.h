// Runs any collective over any spanning tree: a pass up to the root, a pass down from it, or both.
//
// An edge carries what the members below it need from the rest, or the rest from them. A broadcast or a reduce is
// cut into slices that follow each other along the tree, so that a deep tree costs latency but not bandwidth.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "engine/cluster/collective/algorithm.h"

namespace orrery::cluster {

struct TreeEdge {
  uint32_t parent;
  uint32_t child;
};

// The first edge leaves the root, and a member appears as a child before it appears as a parent.
std::unique_ptr<Algorithm> MakeTree(const PhaseShape& shape, std::span<const TreeEdge> edges);

// An all-reduce whose first slices come down the tree while later ones still go up.
std::unique_ptr<Algorithm> MakePipelinedAllReduce(const PhaseShape& shape, std::span<const TreeEdge> edges);

// Smaller slices would spend their time on latency; with 16 for each stage to fill, filling costs 6%.
inline uint32_t SliceCount(Bytes bytes, uint32_t stages_to_fill) {
  return static_cast<uint32_t>(std::max<Bytes>(1, std::min(bytes / (512 * kKiB), Bytes{16} * stages_to_fill)));
}

}  // namespace orrery::cluster
