// A backup is the files of a store, as Store::Snapshot() gives them, and a list of their checksums.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace orrery::storage {

struct Checksum {
  std::string sha256;
  std::string name;  // Stays below the backup's folder.
};

// Reads what sha256sum writes. `file` is for messages.
absl::StatusOr<std::vector<Checksum>> ParseChecksums(std::string_view file, std::string_view bytes);

// Makes the store `target`, which must not exist, appear whole or not at all. The backup is only read.
absl::Status Restore(const Path& backup, const Path& target);

}  // namespace orrery::storage
