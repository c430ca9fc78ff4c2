#include "engine/gnn/infer/stored_graph.h"

#include <fcntl.h>

namespace orrery::gnn {

absl::StatusOr<StoredGraph> StoredGraph::Open(Workspace& workspace, const Path& folder) {
  ASSIGN_OR_RETURN(Layout layout, Layout::Load(folder));
  ASSIGN_OR_RETURN(Array<int64_t> tiles,
                   LoadArray<int64_t>(workspace, folder / kTilesFile, layout.slots / kTileRows + 1));
  ASSIGN_OR_RETURN(BlockFile degrees, BlockFile::Open(workspace, folder / kDegreesFile));
  ASSIGN_OR_RETURN(BlockFile edges, BlockFile::Open(workspace, folder / kEdgesFile));
  ASSIGN_OR_RETURN(UniqueFd halo, OpenFile(folder / kHaloFile, O_RDONLY));
  StoredGraph graph = {
      {std::move(layout), std::move(tiles)}, folder, std::move(degrees), std::move(edges), std::move(halo)};
  if (graph.layout.weighted) {
    ASSIGN_OR_RETURN(graph.weights, BlockFile::Open(workspace, folder / kWeightsFile));
    ASSIGN_OR_RETURN(graph.loop_weights, BlockFile::Open(workspace, folder / kLoopWeightsFile));
  }
  return graph;
}

}  // namespace orrery::gnn
