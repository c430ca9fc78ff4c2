#include "engine/gnn/io/duck_db.h"

#include <limits>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::gnn {
namespace {

absl::Status DuckError(const char* message) {
  const std::string_view text = absl::NullSafeStringView(message);
  const std::string line = ToValidUtf8(text.substr(0, text.find('\n')));
  return absl::StrContains(line, "Out of Memory") ? OverLimit(line) : BadInput(line);
}

}  // namespace

absl::StatusOr<DuckChunk> DuckRows::Next() {
  DuckChunk chunk(duckdb_stream_fetch_chunk(result_));
  if (const char* error = duckdb_result_error(&result_); error != nullptr) return DuckError(error);
  if (chunk && duckdb_data_chunk_get_size(chunk.get()) == 0) chunk.reset();
  return chunk;
}

absl::StatusOr<DuckDb> DuckDb::Open(Bytes memory) {
  duckdb_config config = nullptr;
  if (duckdb_create_config(&config) != DuckDBSuccess) return Shortage("cannot start DuckDB");
  const DuckHandle<duckdb_config, duckdb_destroy_config> owner(config);
  const std::string limit = absl::StrCat(memory, "B");
  for (const auto& [option, value] : {std::pair{"threads", "1"},
                                      {"max_memory", limit.c_str()},
                                      {"temp_directory", ""},
                                      {"autoload_known_extensions", "false"},
                                      {"autoinstall_known_extensions", "false"}}) {
    if (duckdb_set_config(config, option, value) != DuckDBSuccess) {
      return absl::InternalError(absl::StrCat("DuckDB refuses its option ", option));
    }
  }
  DuckDb db;
  duckdb_database database = nullptr;
  if (duckdb_open_ext(nullptr, &database, config, nullptr) != DuckDBSuccess) return Shortage("cannot start DuckDB");
  db.database_.reset(database);
  duckdb_connection connection = nullptr;
  if (duckdb_connect(database, &connection) != DuckDBSuccess) return Shortage("cannot start DuckDB");
  db.connection_.reset(connection);
  return db;
}

absl::StatusOr<std::unique_ptr<DuckRows>> DuckDb::Query(const std::string& sql) const {
  duckdb_prepared_statement statement = nullptr;
  const duckdb_state prepared = duckdb_prepare(connection(), sql.c_str(), &statement);
  const DuckHandle<duckdb_prepared_statement, duckdb_destroy_prepare> owner(statement);
  if (prepared != DuckDBSuccess) return DuckError(duckdb_prepare_error(statement));
  auto rows = std::make_unique<DuckRows>();
  if (duckdb_execute_prepared_streaming(statement, &rows->result_) != DuckDBSuccess) {
    return DuckError(duckdb_result_error(&rows->result_));
  }
  return rows;
}

std::string SqlPathOf(const UniqueFd& file) { return absl::StrCat("'/proc/self/fd/", file.get(), "'"); }

void CopyFloats(duckdb_vector vector, idx_t first, idx_t count, float* out, idx_t stride) {
  const float* const values = DataOf<float>(vector);
  const uint64_t* const valid = duckdb_vector_get_validity(vector);
  for (idx_t at = first; at < first + count; ++at, out += stride) {
    *out =
        valid == nullptr || (valid[at / 64] >> at % 64 & 1) != 0 ? values[at] : std::numeric_limits<float>::quiet_NaN();
  }
}

std::string_view TextAt(duckdb_vector vector, idx_t row) {
  if (IsNull(vector, row)) return {};
  const duckdb_string_t& text = DataOf<duckdb_string_t>(vector)[row];
  return {duckdb_string_is_inlined(text) ? text.value.inlined.inlined : text.value.pointer.ptr,
          text.value.inlined.length};
}

}  // namespace orrery::gnn
