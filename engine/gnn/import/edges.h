// The edges of a graph that is being imported, checked and written out again as pairs of positions.
#pragma once

#include <cstdint>
#include <span>

#include "engine/gnn/import/nodes.h"
#include "engine/gnn/partition/adjacency.h"

namespace orrery::gnn {

struct EdgeList {
  // Hands the edges to `visit`, each batch after `change` has had its way with a copy.
  absl::Status Scan(bool add_reverses, absl::FunctionRef<void(std::vector<Edge>&)> change, EdgeVisitor visit) const;

  // The same batches, with the bits of each edge's weight in place of its source.
  absl::Status ScanWeights(bool add_reverses, absl::FunctionRef<void(std::vector<Edge>&)> change,
                           EdgeVisitor visit) const;

  BlockFile file;
  int64_t count = 0;
  int64_t dropped = 0;  // Not in the count.
  int64_t loops = 0;
  bool symmetric = false;            // Each edge is listed as often as its reverse.
  double reverse_share = 1;          // Of the distinct edges other than loops, those that have a reverse.
  std::optional<BlockFile> weights;  // A float32 for each edge.
};

// `weights` has files only if the request has. Without drop_unknown_edges, an unknown node is an error.
// `ids` has loaded its positions.
absl::StatusOr<EdgeList> ReadEdges(const Parts& edges, const Parts& weights,
                                   const orrery::v1::GnnImportRequest& request, const NodeIds& ids);

}  // namespace orrery::gnn
