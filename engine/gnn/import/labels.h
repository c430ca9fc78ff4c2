// The classes and splits of a graph that is being imported.
#pragma once

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/import/nodes.h"

namespace orrery::gnn {

// A uint32 for each node, which waits on disk until the slots are known.
struct LabelColumn {
  BlockFile file;
  bool by_rank = false;  // Or else by position.
};

// Reads a class or a one-hot row for each node, or either after an id. The column has the class plus one, or 0 for
// none, and `classes` becomes the highest of these.
absl::StatusOr<LabelColumn> ReadLabels(const Parts& parts, const orrery::v1::GnnImportRequest& request,
                                       const NodeIds& ids, int& classes);

// Reads ids or a mask. The column has 1 for those nodes.
absl::StatusOr<LabelColumn> ReadSplit(const Parts& parts, const NodeIds& ids);

// Writes the labels file from the classes, which are the first column, and the splits. It holds 8 bytes a slot.
absl::Status StoreLabels(Workspace& workspace, const Path& graph, const Layout& layout,
                         std::span<const LabelColumn> columns, const Array<uint32_t>& slot_of);

}  // namespace orrery::gnn
