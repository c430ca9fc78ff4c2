#pragma once

#include <optional>

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/io/block_file.h"

namespace orrery::gnn {

// All that planning needs to know of a graph.
struct GraphShape {
  // How many edges come before a tile's, and how many a run of tiles has.
  int64_t FirstEdge(int64_t slot) const { return tiles[slot / kTileRows]; }
  int64_t EdgesOf(int64_t first_slot, int64_t slots) const {
    return FirstEdge(first_slot + slots) - FirstEdge(first_slot);
  }

  Layout layout;
  Array<int64_t> tiles;
};

// An imported graph, open for inference.
struct StoredGraph : GraphShape {
  static absl::StatusOr<StoredGraph> Open(Workspace& workspace, const Path& folder);

  Path folder;
  BlockFile degrees;
  BlockFile edges;
  UniqueFd halo;
  std::optional<BlockFile> weights;
  std::optional<BlockFile> loop_weights;
};

}  // namespace orrery::gnn
