#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/os/file.h"

namespace orrery::cli {

// `written` are the files that a job has just put into `folder`. If they are the ranks of a workload, this removes what
// an earlier one left under the same tag and would be read with them: higher ranks, and its communicator groups.
absl::Status RemoveStaleRanks(const Path& folder, const std::vector<std::string>& written);

}  // namespace orrery::cli
