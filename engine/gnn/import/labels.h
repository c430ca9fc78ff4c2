// The classes and splits of a graph that is being imported. `labels` is by position.
#pragma once

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/import/nodes.h"

namespace orrery::gnn {

// Reads a class or a one-hot row for each node, or either after an id. Returns the highest class plus one.
absl::StatusOr<int> ReadLabels(const Parts& parts, const orrery::v1::GnnImportRequest& request, const NodeIds& ids,
                               const Array<Label>& labels);

// Reads ids or a mask, and gives those nodes the split's bit.
absl::Status ReadSplit(const Parts& parts, const NodeIds& ids, int split, const Array<Label>& labels);

}  // namespace orrery::gnn
