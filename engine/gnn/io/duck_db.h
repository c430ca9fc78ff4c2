// A DuckDB database in memory, through which Parquet is read and written. It uses only the caller's thread, never
// spills to disk, and loads no extensions.
#pragma once

#include <duckdb.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "base/units.h"

namespace orrery::gnn {

// Owns one of DuckDB's handles.
template <typename Handle, void (*Destroy)(Handle*)>
struct DuckDeleter {
  void operator()(Handle handle) const { Destroy(&handle); }
};
template <typename Handle, void (*Destroy)(Handle*)>
using DuckHandle = std::unique_ptr<std::remove_pointer_t<Handle>, DuckDeleter<Handle, Destroy>>;

using DuckChunk = DuckHandle<duckdb_data_chunk, duckdb_destroy_data_chunk>;
using DuckType = DuckHandle<duckdb_logical_type, duckdb_destroy_logical_type>;

// The rows of a query, as they are computed. It ends when its database starts another.
class DuckRows {
 public:
  DuckRows() = default;
  DuckRows(const DuckRows&) = delete;
  DuckRows& operator=(const DuckRows&) = delete;
  ~DuckRows() { duckdb_destroy_result(&result_); }

  // DuckDB computes up to this many rows ahead, and does not count them against its limit.
  static constexpr int64_t kRowsAhead = 102'400;

  // Null at the end.
  absl::StatusOr<DuckChunk> Next();

 private:
  friend class DuckDb;
  duckdb_result result_ = {};
};

// Errors have DuckDB's text. A lack of memory is kResourceExhausted, and any other is kInvalidArgument.
class DuckDb {
 public:
  static absl::StatusOr<DuckDb> Open(Bytes memory);

  absl::StatusOr<std::unique_ptr<DuckRows>> Query(const std::string& sql) const;

  duckdb_connection connection() const { return connection_.get(); }

 private:
  DuckHandle<duckdb_database, duckdb_close> database_;
  DuckHandle<duckdb_connection, duckdb_disconnect> connection_;
};

// The SQL literal that names an open file, so that no user's text is ever part of a query.
std::string SqlPathOf(const UniqueFd& file);

template <typename T>
T* DataOf(duckdb_vector vector) {
  return static_cast<T*>(duckdb_vector_get_data(vector));
}

inline bool IsNull(duckdb_vector vector, idx_t row) {
  return !duckdb_validity_row_is_valid(duckdb_vector_get_validity(vector), row);
}

// From a FLOAT vector, to every `stride`th of `out`; NaN for NULL.
void CopyFloats(duckdb_vector vector, idx_t first, idx_t count, float* out, idx_t stride = 1);

// Of a VARCHAR vector; empty for NULL.
std::string_view TextAt(duckdb_vector vector, idx_t row);

}  // namespace orrery::gnn
