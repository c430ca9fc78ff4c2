#include "engine/gnn/io/parquet_writer.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "engine/gnn/io/duck_db.h"

namespace orrery::gnn {
namespace {

// DuckDB writes a row group's column as one page, which a reader must hold whole.
constexpr Bytes kRowGroupBytes = 3 * kMiB;
constexpr Bytes kWriterMemory = 256 * kMiB;

// A table function that gives DuckDB the rows.
class RowSource {
 public:
  explicit RowSource(const ParquetRows& rows)
      : rows_(rows), row_bytes_(rows.width > 0 ? rows.width * sizeof(float) : sizeof(int64_t)) {}

  size_t group_rows() const { return std::clamp<size_t>(kRowGroupBytes / row_bytes_, 1, 1 << 17); }
  const absl::Status& status() const { return status_; }

  static void Bind(duckdb_bind_info info) {
    const ParquetRows& rows = static_cast<RowSource*>(duckdb_bind_get_extra_info(info))->rows_;
    const auto type = [](duckdb_type id) { return DuckType(duckdb_create_logical_type(id)); };
    const duckdb_type number = rows.id_type == IdType::kSigned ? DUCKDB_TYPE_BIGINT : DUCKDB_TYPE_UBIGINT;
    duckdb_bind_add_result_column(info, "id", type(rows.id_type == IdType::kText ? DUCKDB_TYPE_VARCHAR : number).get());
    if (rows.width == 0) {
      duckdb_bind_add_result_column(info, "class", type(DUCKDB_TYPE_BIGINT).get());
    } else {
      const DuckType list(duckdb_create_list_type(type(DUCKDB_TYPE_FLOAT).get()));
      duckdb_bind_add_result_column(info, "embedding", list.get());
    }
  }

  static void Produce(duckdb_function_info info, duckdb_data_chunk chunk) {
    RowSource& source = *static_cast<RowSource*>(duckdb_function_get_extra_info(info));
    source.status_ = source.Fill(chunk);
    if (!source.status_.ok()) duckdb_function_set_error(info, "stopped");
  }

 private:
  absl::Status Fill(duckdb_data_chunk chunk) {
    if (held_.empty()) {
      ASSIGN_OR_RETURN(held_, rows_.next());
    }
    const size_t count = std::min({held_.size() / row_bytes_, size_t{duckdb_vector_size()}, group_rows()});
    duckdb_vector ids = duckdb_data_chunk_get_vector(chunk, 0);
    for (size_t row = 0; row < count; ++row, ++next_row_) {
      if (rows_.id_type == IdType::kText) {
        const std::string_view id = rows_.text_id(next_row_);
        duckdb_vector_assign_string_element_len(ids, row, id.data(), id.size());
      } else {
        DataOf<int64_t>(ids)[row] = rows_.number_id(next_row_);
      }
    }
    duckdb_vector values = duckdb_data_chunk_get_vector(chunk, 1);
    if (const size_t width = rows_.width; width > 0) {
      for (size_t row = 0; row < count; ++row) DataOf<duckdb_list_entry>(values)[row] = {row * width, width};
      duckdb_list_vector_reserve(values, count * width);
      duckdb_list_vector_set_size(values, count * width);
      values = duckdb_list_vector_get_child(values);
    }
    std::ranges::copy(held_.substr(0, count * row_bytes_), DataOf<char>(values));
    held_.remove_prefix(count * row_bytes_);
    duckdb_data_chunk_set_size(chunk, count);
    return absl::OkStatus();
  }

  const ParquetRows& rows_;
  const size_t row_bytes_;
  std::string_view held_;
  int64_t next_row_ = 0;
  absl::Status status_;
};

}  // namespace

absl::Status WriteParquet(const ParquetRows& rows, const UniqueFd& file) {
  RowSource source(rows);
  ASSIGN_OR_RETURN(const DuckDb db, DuckDb::Open(kWriterMemory));
  const DuckHandle<duckdb_table_function, duckdb_destroy_table_function> function(duckdb_create_table_function());
  duckdb_table_function_set_name(function.get(), "embeddings");
  duckdb_table_function_set_extra_info(function.get(), &source, nullptr);
  duckdb_table_function_set_bind(function.get(), RowSource::Bind);
  duckdb_table_function_set_init(function.get(), [](duckdb_init_info) {});
  duckdb_table_function_set_function(function.get(), RowSource::Produce);
  duckdb_register_table_function(db.connection(), function.get());
  const absl::Status written =
      db.Query(absl::StrCat("COPY (FROM embeddings()) TO ", SqlPathOf(file),
                            " (FORMAT parquet, USE_TMP_FILE false, ROW_GROUP_SIZE ", source.group_rows(), ")"))
          .status();
  RETURN_IF_ERROR(source.status());
  if (written.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("cannot write Parquet in the data directory: ", written.message()));
}

}  // namespace orrery::gnn
