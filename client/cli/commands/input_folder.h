// Folders that the user names.
#pragma once

#include <string>
#include <vector>

#include "base/os/file.h"
#include "base/status.h"

namespace orrery::cli {

// ListFolder(), with its errors blamed on the input. An empty path is the working folder.
inline absl::StatusOr<std::vector<std::string>> ListInputFolder(const Path& folder) {
  absl::StatusOr<std::vector<std::string>> names = ListFolder(folder.empty() ? "." : folder);
  if (!names.ok()) return AsBadInput(names.status());
  return names;
}

}  // namespace orrery::cli
