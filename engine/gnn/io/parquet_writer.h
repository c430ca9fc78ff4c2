// Writes rows of embeddings, with their ids, as Parquet.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace orrery::gnn {

enum class IdType { kSigned, kUnsigned, kText };

struct ParquetRows {
  IdType id_type = IdType::kSigned;
  std::function<int64_t(int64_t row)> number_id;         // An unsigned one's bits.
  std::function<std::string_view(int64_t row)> text_id;  // In its place, if the ids are text.

  int width = 0;  // Floats in the column `embedding`, a list; or 0 for an int64 in the column `class`.
  std::function<absl::StatusOr<std::string_view>()> next;  // Some whole rows; none at the end.
};

// Holds about 200 MiB at most. An error of `rows.next` is returned as it is.
absl::Status WriteParquet(const ParquetRows& rows, const UniqueFd& file);

}  // namespace orrery::gnn
