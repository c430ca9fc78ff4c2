// The logical dimensions over which collectives run. The first varies fastest.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace orrery::cluster {

struct LogicalTopology {
  // The sizes for a world. An explicit shape ignores `world`, and may not fit it.
  std::vector<uint32_t> SizesFor(uint32_t world) const;

  std::string source;           // the flag or the file, for messages
  std::string label;            // "auto3d", "dims" or "file_<stem>"
  std::vector<uint32_t> sizes;  // empty if they follow from the world
  int automatic_dimensions = 0;
};

// "auto:1d", "auto:2d", "auto:3d" or "dims:4x4x8".
absl::StatusOr<LogicalTopology> ParseTopoFlag(std::string_view text);

// {"logical-dims": ["4", "4", "8"]}
absl::StatusOr<LogicalTopology> ParseLogicalTopologyFile(std::string_view file, std::string_view text);
std::string WriteLogicalTopologyFile(std::span<const uint32_t> sizes);

}  // namespace orrery::cluster
