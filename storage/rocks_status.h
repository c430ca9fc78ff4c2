// For the sources of this folder that call RocksDB.
#pragma once

#include <cerrno>
#include <cstring>

#include "base/status.h"
#include "rocksdb/status.h"

namespace orrery::storage {

inline absl::Status ToStatus(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsNoSpace()) return Shortage("the store's disk is full: ", status.ToString());
  // RocksDB gives these causes only as text.
  for (const int error : {EMFILE, ENFILE, ENOMEM, EDQUOT}) {
    if (status.ToString().ends_with(std::strerror(error))) return Shortage("the store failed: ", status.ToString());
  }
  return {status.IsCorruption() ? absl::StatusCode::kDataLoss : absl::StatusCode::kInternal,
          absl::StrCat("the store failed: ", status.ToString())};
}

}  // namespace orrery::storage
