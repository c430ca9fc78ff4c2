// The features and the ids of a graph that is being imported.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/gnn/import/node_ids.h"
#include "engine/gnn/import/parts.h"

namespace orrery::v1 {
class GnnImportRequest;
}

namespace orrery::gnn {

// The features, checked and written out again as rows without padding. They are float16 for as long as that holds
// every value exactly, and float32 from then on.
struct FeatureRows {
  Precision precision() const { return float16_rows == nodes ? Precision::kFloat16 : Precision::kFloat32; }
  Bytes bytes() const { return (2 * nodes - float16_rows) * width * ValueBytes(Precision::kFloat16); }

  BlockFile file;
  int64_t nodes = 0;
  int width = 0;
  int64_t float16_rows = 0;
};

// For the features of that request.
TableHints FeatureHints(const orrery::v1::GnnImportRequest& request);

// If a column holds ids, it makes `ids`, for the folder `graph`, and adds them to that.
absl::StatusOr<FeatureRows> ReadFeatures(const Parts& parts, const orrery::v1::GnnImportRequest& request,
                                         const Path& graph, std::optional<IdWriter>& ids);

// Reads a list that has an id for each of `nodes`.
absl::StatusOr<IdWriter> ReadIdList(Parts parts, int64_t nodes, const Path& graph);

}  // namespace orrery::gnn
