// Finds the profiler traces that paths stand for.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace orrery::v1 {
class KinetoTraces;
}

namespace orrery::cli {

// Where ROCm-ASTRAsim's scripts keep them.
inline constexpr const char* kDefaultTraceFolder = "data/chakra/pytorch_traces";

// Each path is a file or a folder. Of several tags, `tag` picks one; of several epochs, the latest complete one is
// taken. If that leaves anything out, a note says what was used.
absl::StatusOr<v1::KinetoTraces> FindTraces(const std::vector<std::string>& paths, const std::string& tag,
                                            std::vector<std::string>& notes);

// Whether a folder has a file device_<rank>_<tag>.json.
absl::StatusOr<bool> HasTracesTagged(const Path& folder, const std::string& tag);

// Whether a file, or some file in a folder, seems to be a profiler trace.
absl::StatusOr<bool> LooksLikeTraces(const Path& path);

}  // namespace orrery::cli
