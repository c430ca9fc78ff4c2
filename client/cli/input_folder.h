// Folders that the user names.
#pragma once

#include <string>
#include <vector>

#include "base/os/file.h"
#include "base/status.h"
#include "base/trace_kinds.h"

namespace orrery::cli {

// ListFolder(), with its errors blamed on the input. An empty path is the working folder.
inline absl::StatusOr<std::vector<std::string>> ListInputFolder(const Path& folder) {
  absl::StatusOr<std::vector<std::string>> names = ListFolder(folder.empty() ? "." : folder);
  if (!names.ok()) return AsBadInput(names.status());
  return names;
}

// For a folder without what was looked for: an error if it holds another tool's profile instead.
inline absl::Status RefuseOtherProfiles(const Path& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListInputFolder(folder));
  for (const std::string& name : names) RETURN_IF_ERROR(RefuseOtherProfile((folder / name).native(), ""));
  return absl::OkStatus();
}

}  // namespace orrery::cli
