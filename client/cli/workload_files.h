// Finds the Chakra files that a path stands for.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace orrery::cli {

struct WorkloadFiles {
  std::vector<Path> ranks;  // In rank order.
  std::string tag;          // The one asked for, or the one in the files' names; may be empty.
};

// `path` is a prefix of `<prefix>.<rank>.et[.gz]`, a folder of such files, or one file. In a folder, `tag` picks the
// prefix `et.<tag>` or `<tag>`; it may be empty if there is only one. A gap in the ranks is an error.
absl::StatusOr<WorkloadFiles> FindWorkload(const Path& path, const std::string& tag);

// The files of one prefix, in rank order; none if there are none.
absl::StatusOr<std::vector<Path>> FilesWithPrefix(const Path& prefix);

// `written` are the files that a job has just put into `folder`. If they are the ranks of a workload, this removes what
// an earlier one left under the same tag and would be read with them: higher ranks, and its communicator groups.
absl::Status RemoveStaleRanks(const Path& folder, const std::vector<std::string>& written);

}  // namespace orrery::cli
