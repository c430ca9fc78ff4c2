#pragma once

#include <optional>

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/io/block_file.h"

namespace orrery::gnn {

// An imported graph, open for inference.
struct StoredGraph {
  static absl::StatusOr<StoredGraph> Open(Workspace& workspace, const Path& folder);

  // How many edges come before a tile's.
  int64_t FirstEdge(int64_t slot) const { return tiles[slot / kTileRows]; }

  // How many rows a partition's edges can name.
  int64_t SourceRows(const Part& part) const { return part.reads_all ? layout.slots : part.slots() + part.halo_rows; }

  Path folder;
  Layout layout;
  Array<int64_t> tiles;
  BlockFile degrees;
  BlockFile edges;
  UniqueFd halo;
  std::optional<BlockFile> weights;
  std::optional<BlockFile> loop_weights;
};

}  // namespace orrery::gnn
