// Finds the profiler traces that paths stand for.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/inputs/user_files.h"

namespace orrery::v1 {
class KinetoTraces;
}

namespace orrery::server {

// Each path is a file or a folder. Of several tags, `tag` picks one; of several epochs, the latest complete one is
// taken. If that leaves anything out, a note says what was used.
absl::StatusOr<v1::KinetoTraces> FindTraces(UserFiles& user, const std::vector<std::string>& paths,
                                            const std::string& tag, std::vector<std::string>& notes);

// Whether a folder has a file device_<rank>_<tag>.json.
absl::StatusOr<bool> HasTracesTagged(UserFiles& user, const Path& folder, const std::string& tag);

// Whether a file, or some file in a folder, seems to be a profiler trace.
absl::StatusOr<bool> LooksLikeTraces(UserFiles& user, const Path& path);

}  // namespace orrery::server
