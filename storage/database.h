// An ordered map on disk, in RocksDB.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/os/file.h"

namespace rocksdb {
class DB;
}

namespace orrery::storage {

// Thread-safe.
class Database {
 public:
  struct Change {
    std::string key;
    std::optional<std::string> value;  // Nothing deletes the key.
  };

  // Returns whether the scan goes on.
  using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

  enum class Mode { kCreateIfMissing, kExisting, kReadOnly };

  static absl::StatusOr<std::unique_ptr<Database>> Open(const Path& folder, Mode mode);
  ~Database();

  absl::StatusOr<std::optional<std::string>> Get(std::string_view key) const;

  // Applies all changes or none. They outlive the process at once, and a power cut after Sync().
  // Once the disk has been full, writes fail until a few seconds after it has room again.
  absl::Status Write(const std::vector<Change>& changes);
  absl::Status Sync();

  // Gives back the space of deleted keys now, which would otherwise wait for more writes.
  absl::Status Compact();

  // Makes `folder` a database with all that was written so far. The two share the files that never change.
  absl::Status Checkpoint(const Path& folder);

  // Visits the keys that start with `prefix`: ascending, or descending from `last`.
  absl::Status Scan(std::string_view prefix, const Visitor& visit) const;
  absl::Status ScanBackwards(std::string_view prefix, std::string_view last, const Visitor& visit) const;

  // Parses each value under `prefix` as a Record. Stops at the first error, whether its own or `visit`'s.
  template <typename Record>
  absl::Status ForEach(std::string_view prefix,
                       const std::function<absl::Status(std::string_view key, Record& record)>& visit) const;

 private:
  explicit Database(std::unique_ptr<rocksdb::DB> db);

  std::unique_ptr<rocksdb::DB> db_;
};

template <typename Record>
absl::StatusOr<Record> ParseRecord(std::string_view key, std::string_view value) {
  Record record;
  if (!record.ParseFromString(value)) return absl::DataLossError(absl::StrCat("the record ", key, " is damaged"));
  return record;
}

template <typename Record>
absl::Status Database::ForEach(std::string_view prefix,
                               const std::function<absl::Status(std::string_view, Record&)>& visit) const {
  absl::Status visited;
  absl::Status scanned = Scan(prefix, [&](std::string_view key, std::string_view value) {
    absl::StatusOr<Record> record = ParseRecord<Record>(key, value);
    visited = record.ok() ? visit(key, *record) : record.status();
    return visited.ok();
  });
  scanned.Update(visited);
  return scanned;
}

}  // namespace orrery::storage
