// Rows of bytes under 32-bit numbers, in a RocksDB database of their own that is written once, as one SST file.
// Loading a sorted file skips the log and every compaction, and deleting the folder gives all its space back at once.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace rocksdb {
class DB;
class Env;
class SstFileWriter;
}  // namespace rocksdb

namespace orrery::storage {

// Makes the bytes of the SST file. It needs no database, so another process can do it. Not thread-safe.
class RowTableWriter {
 public:
  // Takes the file from start to end. RocksDB's own files would hold up every row while the disk works.
  using Sink = std::function<absl::Status(std::string_view bytes)>;

  // A look-up reads a whole block.
  static absl::StatusOr<std::unique_ptr<RowTableWriter>> Create(Sink sink, size_t block_bytes);
  ~RowTableWriter();

  // Numbers must ascend.
  absl::Status Add(uint32_t number, std::string_view row);

  // Gives the sink the rest of the file, which needs at least one row.
  absl::Status Finish();

 private:
  RowTableWriter();

  // The sink's own error says more than the one that RocksDB passes on.
  absl::Status OrSinkError(const absl::Status& status) const { return sink_status_.ok() ? status : sink_status_; }

  absl::Status sink_status_;
  std::unique_ptr<rocksdb::Env> environment_;
  std::unique_ptr<rocksdb::SstFileWriter> writer_;
};

// Thread-safe. Its folder may be deleted while it is open.
class RowTable {
 public:
  // Moves a finished file into a new database in `folder`.
  static absl::Status Ingest(const Path& sst, const Path& folder);

  static absl::StatusOr<std::unique_ptr<RowTable>> Open(const Path& folder);
  ~RowTable();

  // Hands over the rows in the order of `numbers`. One that is absent is kDataLoss.
  absl::Status Get(std::span<const uint32_t> numbers, absl::FunctionRef<absl::Status(std::string_view row)> use) const;

  // Hands over all rows, by number.
  absl::Status Scan(absl::FunctionRef<absl::Status(uint32_t number, std::string_view row)> use) const;

 private:
  RowTable();

  std::unique_ptr<rocksdb::DB> db_;
};

}  // namespace orrery::storage
