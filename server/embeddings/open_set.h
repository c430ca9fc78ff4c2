// One version of an embedding set, and what can be asked of it.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "engine/gnn/graph/node_index.h"
#include "orrery/v1/gnn.pb.h"
#include "storage/content.h"
#include "storage/row_table.h"

namespace orrery::server {

// Thread-safe. Its folder may be deleted while it is open.
struct OpenSet {
  int width() const { return static_cast<int>(description.width()); }
  bool has_scores() const { return description.model().layer() == description.layers(); }

  // A stored row need not be aligned.
  static absl::Status CopyRow(std::string_view row, std::span<float> values);

  absl::Status NoSuchNode(std::string_view id) const;

  v1::GnnEmbeddingSet description;
  bool is_current = false;  // When it was opened.
  gnn::NodeIndex index;
  std::unique_ptr<storage::RowTable> rows;
};

absl::Status LookUp(const OpenSet& set, const v1::GetEmbeddingsRequest& request, v1::GetEmbeddingsResponse& response);

// Each of these two asks `is_cancelled` now and then.
absl::Status SearchNearest(const OpenSet& set, const v1::FindNearestRequest& request,
                           const std::function<bool()>& is_cancelled, v1::FindNearestResponse& response);

// Sorts the rows in a scratch file of `content`.
absl::Status ExportSet(const OpenSet& set, const v1::ExportEmbeddingsRequest& request, storage::ContentStore& content,
                       const std::function<bool()>& is_cancelled,
                       const std::function<absl::Status(const v1::ExportEmbeddingsResponse&)>& send);

}  // namespace orrery::server
