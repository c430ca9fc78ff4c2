#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/duck_db.h"
#include "engine/gnn/io/table_forms.h"

namespace orrery::gnn {
namespace {

constexpr Bytes kLeastParquetMemory = 16 * kMiB;
// Writers usually end a page, and a dictionary, at 1 MiB. A page is held both packed and unpacked, and each buffer
// is rounded up to a power of two.
constexpr Bytes kBytesPerOpenField = 8 * kMiB;
// A chunk of rows is held as it was decoded, perhaps as doubles, and as it was converted.
constexpr Bytes kBytesPerValueInChunk = 16;
constexpr size_t kStagedValues = 256 * 1024;
constexpr int64_t kLongestList = 1 << 20;
constexpr std::string_view kStagedName = "the scratch file of a Parquet table";

// A column as Parquet counts them.
struct ParquetField {
  bool is_text() const { return type == "VARCHAR" || type == "UUID" || type == "BLOB"; }
  bool is_float() const { return type == "FLOAT" || type == "DOUBLE"; }
  bool is_integer() const { return type.ends_with("INT") || type.ends_with("INTEGER") || type == "BOOLEAN"; }
  bool is_number() const { return is_float() || is_integer() || type.starts_with("DECIMAL"); }

  std::string name;
  std::string type;  // DuckDB's, of an element if it is a list.
  bool is_list = false;
  int width = 1;
};

// Adjacent elements of one field.
struct FieldSlice {
  int field = 0;
  int first = 0;
  int count = 1;
};

// Values that are read together.
struct ValuePass {
  Bytes row_bytes() const { return width * Bytes{sizeof(float)}; }

  std::span<const FieldSlice> slices;
  int first_value = 0;
  int width = 0;
};

// A narrow table streams from one query. A wide one would not fit that way, so its values first go to a scratch file,
// some fields at a time, and are merged with the ids from there.
class ParquetTable final : public Table {
 public:
  ParquetTable(Workspace& workspace, const std::string& name, UniqueFd file, DuckDb db, Bytes memory)
      : workspace_(workspace), file_(std::move(file)), db_(std::move(db)), memory_(memory) {
    name_ = name;
  }

  absl::Status ReadSchema() {
    RETURN_IF_ERROR(Select("count(*)"));
    RETURN_IF_ERROR(NextChunk());
    rows_ = *DataOf<int64_t>(Vector(0));
    RETURN_IF_ERROR(ListFields());
    for (int index = 0; index < std::ssize(fields_); ++index) {
      ParquetField& field = fields_[index];
      if (field.is_list && *rows_ > 0) RETURN_IF_ERROR(MeasureList(index));
      if (std::ssize(cells_) + field.width > kLongestList) return OverLimit(name_, " has over a million values a row");
      for (int element = 0; element < field.width; ++element) cells_.push_back({index, element});
      header_.insert(header_.end(), field.width, field.name);
    }
    columns_ = std::ssize(cells_);
    query_.reset();
    return absl::OkStatus();
  }

  bool IsTypedAsText(int column) const override { return FieldOf(column).is_text(); }

  std::string Place(int64_t row) const override { return absl::StrCat(name_, ": row ", first_ + row); }

 private:
  absl::StatusOr<int64_t> ReadRows(int64_t most, const Targets& targets) override {
    if (!std::exchange(planned_, true)) RETURN_IF_ERROR(Plan(targets));
    first_ = next_;
    const int64_t count = std::min(most, *rows_ - first_);
    next_ += count;
    const int64_t width = std::ssize(targets.value_columns);
    for (int64_t row = 0; query_ && row < count;) {
      if (chunk_row_ == chunk_rows_) RETURN_IF_ERROR(NextChunk());
      const Run run = {chunk_.get(), chunk_row_, row, std::min(count - row, chunk_rows_ - chunk_row_)};
      for (size_t id = 0; id < targets.id_columns.size(); ++id) RETURN_IF_ERROR(CopyIds(run, id, targets));
      RETURN_IF_ERROR(CopyPass(run, streamed_, targets.id_columns.size(), targets.values));
      row += run.count;
      chunk_row_ += run.count;
    }
    for (const ValuePass& pass : staged_passes_) {
      buffer_.resize(count * pass.width);
      RETURN_IF_ERROR(ReadExactly(staged_.get(), StagedAt(pass) + first_ * pass.row_bytes(), buffer_.data(),
                                  count * pass.row_bytes(), name_));
      workspace_.read_bytes += count * pass.row_bytes();
      for (int64_t row = 0; row < count; ++row) {
        std::copy_n(&buffer_[row * pass.width], pass.width, targets.values + row * width + pass.first_value);
      }
    }
    return count;
  }

  // Rows of a chunk, and where they go in the batch.
  struct Run {
    duckdb_data_chunk chunk = nullptr;
    int64_t from = 0;
    int64_t to = 0;
    int64_t count = 0;
  };

  Bytes StagedAt(const ValuePass& pass) const { return *rows_ * pass.first_value * Bytes{sizeof(float)}; }
  const ParquetField& FieldOf(int column) const { return fields_[cells_[column].field]; }
  duckdb_vector Vector(size_t index) const { return duckdb_data_chunk_get_vector(chunk_.get(), index); }
  std::string From() const { return absl::StrCat("FROM read_parquet(", SqlPathOf(file_), ", hive_partitioning = 0)"); }

  absl::Status Explained(const absl::Status& error) {
    out_of_memory_ = absl::IsResourceExhausted(error);
    if (out_of_memory_) {
      return BadInput(name_, " has pages or lists too large for a memory budget of ", FormatBytes(workspace_.memory),
                      "; raise `memory_bytes`, or write it with smaller row groups");
    }
    return BadInput(name_, " cannot be read as Parquet: ",
                    absl::StrReplaceAll(error.message(), {{SqlPathOf(file_), Quoted(name_)}}));
  }

  absl::Status Start(const std::string& sql) {
    chunk_.reset();
    query_.reset();
    chunk_row_ = chunk_rows_ = 0;
    absl::StatusOr<std::unique_ptr<DuckRows>> query = db_.Query(sql);
    if (!query.ok()) return Explained(query.status());
    query_ = *std::move(query);
    return absl::OkStatus();
  }

  absl::Status Select(std::string_view list) { return Start(absl::StrCat("SELECT ", list, " ", From())); }

  // False at the end.
  absl::StatusOr<bool> TryNextChunk() {
    absl::StatusOr<DuckChunk> chunk = query_->Next();
    if (!chunk.ok()) return Explained(chunk.status());
    chunk_ = *std::move(chunk);
    chunk_row_ = 0;
    chunk_rows_ = chunk_ ? static_cast<int64_t>(duckdb_data_chunk_get_size(chunk_.get())) : 0;
    return chunk_ != nullptr;
  }

  absl::Status NextChunk() {
    ASSIGN_OR_RETURN(const bool more, TryNextChunk());
    return more ? absl::OkStatus() : BadInput(name_, " is damaged: it has fewer rows than it says");
  }

  absl::Status ListFields() {
    RETURN_IF_ERROR(Start(absl::StrCat("DESCRIBE SELECT * ", From())));
    while (true) {
      ASSIGN_OR_RETURN(const bool more, TryNextChunk());
      if (!more) return absl::OkStatus();
      for (int64_t row = 0; row < chunk_rows_; ++row) {
        std::string_view type = TextAt(Vector(1), row);
        const bool is_list = absl::ConsumeSuffix(&type, "[]");
        fields_.push_back({std::string(TextAt(Vector(0), row)), std::string(type), is_list});
      }
    }
  }

  // Its first row sets a list's length.
  absl::Status MeasureList(int index) {
    RETURN_IF_ERROR(Start(absl::StrCat("SELECT coalesce(len(#", index + 1, "), 0) ", From(), " LIMIT 1")));
    RETURN_IF_ERROR(NextChunk());
    fields_[index].width = static_cast<int>(std::clamp<int64_t>(*DataOf<int64_t>(Vector(0)), 1, kLongestList + 1));
    return absl::OkStatus();
  }

  absl::Status WrongType(int column, std::string_view wanted) const {
    return BadInput(name_, ": the column ", Quoted(FieldOf(column).name), " has the type ",
                    Quoted(FieldOf(column).type), ", which holds no ", wanted);
  }

  absl::Status Plan(const Targets& targets) {
    std::vector<std::string> ids;
    for (const int column : targets.id_columns) {
      const ParquetField& field = FieldOf(column);
      if (!field.is_number() && !field.is_text()) return WrongType(column, "ids");
      const std::string element = field.is_list ? absl::StrCat("[", cells_[column].first + 1, "]") : "";
      const char* const type = field.is_float() ? "DOUBLE" : !field.is_integer() ? "VARCHAR" : "BIGINT";
      ids.push_back(
          absl::StrCat("(#", cells_[column].field + 1, ")", element, "::", field.type == "UBIGINT" ? "UBIGINT" : type));
    }
    for (const int column : targets.value_columns) {
      if (!FieldOf(column).is_number()) return WrongType(column, "numbers");
      const FieldSlice& cell = cells_[column];
      if (!slices_.empty() && slices_.back().field == cell.field &&
          slices_.back().first + slices_.back().count == cell.first) {
        ++slices_.back().count;
      } else {
        slices_.push_back(cell);
      }
    }
    const ValuePass all = {slices_, 0, static_cast<int>(targets.value_columns.size())};
    if (all.width <= MostAhead() && std::ssize(slices_) <= memory_ / kBytesPerOpenField / 2) {
      streamed_ = all;
      if (all.width > 0) ids.push_back(ListOf(all));
    } else {
      RETURN_IF_ERROR(StageAll(all));
    }
    query_.reset();
    return ids.empty() ? absl::OkStatus() : Select(absl::StrJoin(ids, ", "));
  }

  // The widest rows that DuckDB can hold ahead. A vector that grows may take twice its size.
  int64_t MostAhead() const { return memory_ / (2 * std::min(*rows_, DuckRows::kRowsAhead) * Bytes{sizeof(float)}); }

  std::string ListOf(const ValuePass& pass) const {
    return absl::StrJoin(pass.slices, ", ", [&](std::string* out, const FieldSlice& slice) {
      const ParquetField& field = fields_[slice.field];
      std::string source = absl::StrCat("#", slice.field + 1);
      if (slice.count < field.width) {
        source = absl::StrCat("list_slice(", source, ", ", slice.first + 1, ", ", slice.first + slice.count, ")");
      }
      absl::StrAppend(out, "TRY_CAST(", source, " AS FLOAT", field.is_list ? "[])" : ")");
    });
  }

  // Only reading shows how large the pages are, so a pass that runs out of memory is tried again with half the fields.
  absl::Status StageAll(const ValuePass& all) {
    const Path path = workspace_.folder / "parquet-columns";
    RETURN_IF_ERROR(workspace_.RequireDisk(*rows_ * all.row_bytes(), absl::StrCat("read ", name_)));
    ASSIGN_OR_RETURN(staged_, OpenFile(path, O_RDWR | O_CREAT | O_TRUNC));
    RemoveTree(path);
    std::span<const FieldSlice> left = all.slices;
    int first_value = 0;
    for (size_t most = memory_ / kBytesPerOpenField; !left.empty();) {
      ValuePass pass = {left.first(1), first_value, left[0].count};
      for (const FieldSlice& slice : left.first(std::min(most, left.size())).subspan(1)) {
        if (pass.width + slice.count > MostAhead()) break;
        pass = {left.first(pass.slices.size() + 1), first_value, pass.width + slice.count};
      }
      const absl::Status status = Stage(pass, all.width);
      if (out_of_memory_ && pass.slices.size() > 1) {
        out_of_memory_ = false;
        most = pass.slices.size() / 2;
        continue;
      }
      RETURN_IF_ERROR(status);
      staged_passes_.push_back(pass);
      left = left.subspan(pass.slices.size());
      first_value += pass.width;
    }
    return absl::OkStatus();
  }

  absl::Status Stage(const ValuePass& pass, int of_width) {
    if (std::min<int64_t>(*rows_, duckdb_vector_size()) * pass.width * kBytesPerValueInChunk > 2 * memory_) {
      return Explained(OverLimit());
    }
    if (lseek(staged_.get(), StagedAt(pass), SEEK_SET) < 0) return SystemError("write", kStagedName);
    // DuckDB limits the rows that it holds ahead, not their bytes, so a long list comes as a row for each element.
    const bool by_element = pass.width > MostAhead();
    RETURN_IF_ERROR(by_element
                        ? Start(absl::StrCat("SELECT unnest(list), unnest([coalesce(len(list), 0)]) FROM (SELECT ",
                                             ListOf(pass), " AS list ", From(), ")"))
                        : Select(ListOf(pass)));
    const int64_t total = *rows_ * pass.width;
    buffer_.clear();
    for (int64_t done = 0; done < total;) {
      RETURN_IF_ERROR(NextChunk());
      const size_t held = buffer_.size();
      buffer_.resize(held + chunk_rows_ * (by_element ? 1 : pass.width));
      first_ = by_element ? 0 : done / pass.width;
      RETURN_IF_ERROR(by_element ? CopyElements(pass.slices[0], done, &buffer_[held])
                                 : CopyPass({chunk_.get(), 0, 0, chunk_rows_}, pass, 0, &buffer_[held]));
      done += static_cast<int64_t>(buffer_.size() - held);
      if (buffer_.size() < kStagedValues && done < total) continue;
      const std::string_view bytes(reinterpret_cast<const char*>(buffer_.data()), buffer_.size() * sizeof(float));
      RETURN_IF_ERROR(WriteAll(staged_.get(), bytes, kStagedName));
      workspace_.written_bytes += std::ssize(bytes);
      workspace_.progress("reading Parquet", (pass.first_value + static_cast<double>(done) / *rows_) / of_width);
      buffer_.clear();
    }
    return absl::OkStatus();
  }

  // `done` elements came before this chunk. A list's length stands beside its first.
  absl::Status CopyElements(const FieldSlice& slice, int64_t done, float* out) const {
    for (int64_t at = RoundUp(done, slice.count) - done; at < chunk_rows_; at += slice.count) {
      const int64_t length = DataOf<int64_t>(Vector(1))[at];
      if (length != slice.count) return WrongLength((done + at) / slice.count, slice, length);
    }
    CopyFloats(Vector(0), 0, chunk_rows_, out);
    return absl::OkStatus();
  }

  absl::Status WrongLength(int64_t row, const FieldSlice& slice, uint64_t length) const {
    const ParquetField& field = fields_[slice.field];
    return BadInput(Place(row), ": the list ", Quoted(field.name), " has ", Counted(slice.first + length, "value"),
                    ", but must have ", field.width, " in every row");
  }

  absl::Status CopyPass(const Run& run, const ValuePass& pass, size_t first_vector, float* rows) const {
    int64_t offset = run.to * pass.width;
    for (const FieldSlice& slice : pass.slices) {
      duckdb_vector vector = duckdb_data_chunk_get_vector(run.chunk, first_vector++);
      RETURN_IF_ERROR(CopyValues(run, vector, slice, rows + offset, pass.width));
      offset += slice.count;
    }
    return absl::OkStatus();
  }

  absl::Status CopyIds(const Run& run, size_t index, const Targets& targets) {
    const ParquetField& field = FieldOf(targets.id_columns[index]);
    const bool is_integer = field.is_integer();
    const bool is_float = field.is_float();
    const bool is_unsigned = field.type == "UBIGINT";
    const int digits = field.type == "FLOAT" ? std::numeric_limits<float>::digits : std::numeric_limits<double>::digits;
    duckdb_vector vector = Vector(index);
    const bool has_nulls = duckdb_vector_get_validity(vector) != nullptr;
    const int64_t* integers = DataOf<int64_t>(vector);
    for (int64_t row = run.to, at = run.from; row < run.to + run.count; ++row, ++at) {
      const size_t out = row * targets.id_columns.size() + index;
      if (has_nulls && IsNull(vector, at)) return BadInput(Place(row), ": ", Quoted(field.name), " is null, not an id");
      std::optional<int64_t> id;
      if (is_integer) {
        id = integers[at];
        unsigned_ids_ |= is_unsigned && *id < 0;
      } else if (is_float) {
        const double number = DataOf<double>(vector)[at];
        id = ExactId(number, digits);
        if (!id) return BadInput(Place(row), ": ", number, " is not an exact node id; save ids as integers");
      } else if (targets.text_ids != nullptr) {
        targets.text_ids[out] = TextAt(vector, at);
        continue;
      } else {
        id = ParseId(TextAt(vector, at), unsigned_ids_);
        if (!id) return NotAnIntegerId(Place(row), TextAt(vector, at));
      }
      if (targets.text_ids != nullptr) {
        targets.text_ids[out] = FormatId(*id, is_unsigned);
      } else {
        targets.ids[out] = *id;
      }
    }
    return absl::OkStatus();
  }

  absl::Status CopyValues(const Run& run, duckdb_vector vector, const FieldSlice& slice, float* out,
                          int64_t stride) const {
    if (!fields_[slice.field].is_list) {
      CopyFloats(vector, run.from, run.count, out, stride);
      return absl::OkStatus();
    }
    for (int64_t row = 0, at = run.from; row < run.count; ++row, ++at) {
      const duckdb_list_entry list = IsNull(vector, at) ? duckdb_list_entry{} : DataOf<duckdb_list_entry>(vector)[at];
      if (std::cmp_not_equal(list.length, slice.count)) return WrongLength(run.to + row, slice, list.length);
      CopyFloats(duckdb_list_vector_get_child(vector), list.offset, list.length, out + row * stride);
    }
    return absl::OkStatus();
  }

  Workspace& workspace_;
  UniqueFd file_;
  DuckDb db_;
  Bytes memory_;
  std::vector<ParquetField> fields_;
  std::vector<FieldSlice> cells_;  // By column.

  bool planned_ = false;
  bool out_of_memory_ = false;  // That was the last error.
  std::vector<FieldSlice> slices_;
  ValuePass streamed_;
  std::vector<ValuePass> staged_passes_;
  UniqueFd staged_;
  std::vector<float> buffer_;

  std::unique_ptr<DuckRows> query_;
  DuckChunk chunk_;
  int64_t chunk_row_ = 0;
  int64_t chunk_rows_ = 0;
  int64_t first_ = 0;
  int64_t next_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenParquetTable(Workspace& workspace, const std::string& name, UniqueFd file) {
  // Half of the budget is the caller's. Pages take one half of the rest, and the rows read ahead the other.
  const Bytes memory = std::max(kLeastParquetMemory, (workspace.memory - kProcessBytes) / 4);
  ASSIGN_OR_RETURN(DuckDb db, DuckDb::Open(memory));
  auto table = std::make_unique<ParquetTable>(workspace, name, std::move(file), std::move(db), memory);
  RETURN_IF_ERROR(table->ReadSchema());
  return table;
}

}  // namespace orrery::gnn
