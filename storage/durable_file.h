// Files that appear whole or not at all.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "base/os/file.h"

namespace orrery::storage {

absl::Status WriteDurably(const Path& path, std::string_view bytes);

// For a file that never changes. Where the file system has no hard links, it is copied.
absl::Status LinkFile(const Path& from, const Path& to);

// For a file of the store that could not be read: it is lost, unless the cause is a shortage.
absl::Status AsDataLoss(const absl::Status& status);

}  // namespace orrery::storage
