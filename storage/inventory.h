// Which files a store's records name, and whether they are there.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "storage/database.h"

namespace orrery::storage {

// The files that the records of `database` name, as paths that start from `root`. One that is missing or has another
// size than its record says is kDataLoss.
absl::StatusOr<std::vector<Path>> TakeInventory(const Database& database, const Path& root);

}  // namespace orrery::storage
