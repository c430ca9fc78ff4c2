// Which column of a table is which. Where neither the user nor the header settles that, it is an error.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/warnings.h"
#include "engine/gnn/io/table.h"

namespace orrery::v1 {
class GnnImportRequest;
}

namespace orrery::gnn {

// Whether people head a column of ids, sources, targets, weights or classes with this word.
bool IsUsualHeading(std::string_view word);

struct EdgeColumns {
  std::array<int, 2> ends = {0, 1};  // Source and target.
  std::vector<int> weight;           // One or none.
};
absl::StatusOr<EdgeColumns> FindEdgeColumns(const Table& table, const orrery::v1::GnnImportRequest& request,
                                            Warnings& warnings);

struct NodeColumns {
  std::vector<int> id;  // One or none.
  std::vector<int> values;
};
absl::StatusOr<NodeColumns> FindFeatureColumns(const Table& table, const orrery::v1::GnnImportRequest& request);

// Several values are a one-hot class, unless they are two, which may be an id and a class.
absl::StatusOr<NodeColumns> FindLabelColumns(const Table& table, const orrery::v1::GnnImportRequest& request);

// Of a table that lists one thing, perhaps beside the index that pandas adds.
absl::StatusOr<int> FindOnlyColumn(const Table& table, std::string_view rule);

}  // namespace orrery::gnn
