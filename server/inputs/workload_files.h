// Finds the Chakra files that a path stands for.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/inputs/user_files.h"

namespace orrery::server {

struct WorkloadFiles {
  std::vector<Path> ranks;  // In rank order.
  std::string tag;          // The one asked for, or the one in the files' names; may be empty.
};

// `path` is a prefix of `<prefix>.<rank>.et[.gz]`, a folder of such files, or one file. In a folder, `tag` picks the
// prefix `et.<tag>` or `<tag>`; it may be empty if there is only one. A gap in the ranks is an error.
absl::StatusOr<WorkloadFiles> FindWorkload(UserFiles& user, const Path& path, const std::string& tag);

// The files of one prefix, in rank order; none if there are none.
absl::StatusOr<std::vector<Path>> FilesWithPrefix(UserFiles& user, const Path& prefix);

// For a folder without what was looked for: an error if it holds another tool's profile instead.
absl::Status RefuseOtherProfiles(UserFiles& user, const Path& folder);

}  // namespace orrery::server
