// Writes a partitioned graph's bulk files, in the order of its slots.
#pragma once

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/import/nodes.h"
#include "engine/gnn/partition/adjacency.h"

namespace orrery::gnn {

// Writes the degrees, edges, tiles and halo files, and fills in the layout's halos and counts of edges.
// `by_slot` has the self-loops too. `weights` is null, or has the same lists with weights for sources, and then the
// two files of weights are written as well. It holds a little over 4 bytes a slot, and the longest list of neighbours,
// thrice with weights.
absl::Status StoreTopology(Workspace& workspace, const Path& graph, const Adjacency& by_slot, const Adjacency* weights,
                           bool coalesce, Layout& layout);

// Writes the features file, in the layout's format for it. It holds `memory`, and reads each row at most three times.
absl::Status StoreFeatures(Workspace& workspace, const Path& graph, const Layout& layout, FeatureRows rows,
                           const Array<uint32_t>& slot_of, Bytes memory);

}  // namespace orrery::gnn
