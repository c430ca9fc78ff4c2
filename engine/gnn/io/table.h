// A user's table of numbers and ids, read once from top to bottom in bounded memory. It is one of:
//
// - Parquet. A list counts as one column for each of its elements, which all have its name.
// - A .npy array of one or two dimensions, of any integer, float, bool or string type, in either order of bytes and
//   axes, alone or in a .npz archive.
// - Text, gzipped or not, in UTF-8 or marked UTF-16, whose cells are set apart by commas, semicolons, bars, tabs or
//   spaces. It may have titles, a header, quotes, decimal commas, blank lines, and "#" or "%" comments.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/gnn/io/workspace.h"

namespace orrery::gnn {

// What a file's use tells its reader.
struct TableHints {
  // The names that the wanted array may have in an archive of several.
  std::vector<std::string> arrays;

  // Whether a line of text that starts with no number is a row all the same, as one with text ids is.
  // `below_header`: the line before has the same shape, and was taken as the header.
  std::function<bool(std::span<const std::string_view> cells, bool below_header)> is_row;

  // A line of text with words in it is one cell, whatever spaces it has.
  bool one_column = false;

  // A line of text with such a word is the header, even if other lines come between it and the rows.
  std::function<bool(std::string_view word)> is_heading;
};

class Table {
 public:
  // Where Read() puts each row. The columns must be the same in every call.
  struct Targets {
    std::span<const int> id_columns;
    int64_t* ids = nullptr;              // Exactly. An unsigned id keeps its bits.
    std::string* text_ids = nullptr;     // In place of `ids`. A number that is stored as one is given in decimal.
    std::span<const int> value_columns;  // None means all, unless `values` is null.
    float* values = nullptr;             // A missing value is NaN.
  };

  // Tells the forms apart by content, and refuses others by name. Errors, here and below, name the file and the place.
  static absl::StatusOr<std::unique_ptr<Table>> Open(Workspace& workspace, const Input& input,
                                                     const TableHints& hints = {});
  virtual ~Table() = default;

  // Returns how many rows it read: `most`, or fewer at the end.
  absl::StatusOr<int64_t> Read(int64_t most, Targets targets);

  // Such as "edges.csv:12" or "x.npy: row 11", for a row of the last Read().
  virtual std::string Place(int64_t row) const = 0;

  // Makes the rows of an array of shape [`count`, n] its columns. Leaves any other table alone.
  virtual void TransposeIfRows(int64_t /*count*/) {}

  // Whether the file itself says that a column holds text, even where that looks like a number.
  virtual bool IsTypedAsText(int /*column*/) const { return false; }

  virtual bool IsTypedAsFloat16() const { return false; }

  const std::string& name() const { return name_; }
  int64_t columns() const { return columns_; }  // 0 for text without rows.
  std::optional<int64_t> rows() const { return rows_; }
  bool empty() const { return columns_ == 0 || rows_ == 0; }

  // As written. Empty, or a name for each column.
  const std::vector<std::string>& header() const { return header_; }

  // The place of a first row "0,1,2", which is read as data but could be what pandas heads unnamed columns with.
  const std::string& numbered_row() const { return numbered_row_; }

  // What the reader had to guess, for the user to check; usually empty.
  const std::string& doubt() const { return doubt_; }

  // Whether a number read as an id so far was 2^63 or more.
  bool has_unsigned_ids() const { return unsigned_ids_; }

 protected:
  virtual absl::StatusOr<int64_t> ReadRows(int64_t most, const Targets& targets) = 0;

  // NOLINTBEGIN(readability-identifier-naming)
  std::string name_;
  int64_t columns_ = 0;
  std::optional<int64_t> rows_;
  std::vector<std::string> header_;
  std::string numbered_row_;
  std::string doubt_;
  bool unsigned_ids_ = false;
  // NOLINTEND(readability-identifier-naming)

 private:
  std::vector<int> all_columns_;
};

// A number as text files write it: with a decimal point or comma, or as true or false.
std::optional<double> ParseValue(std::string_view cell);

// An integer of at most 64 bits, which may be written as 1.2e+01. Sets `is_unsigned` if it is 2^63 or more.
std::optional<int64_t> ParseId(std::string_view cell, bool& is_unsigned);

// An id as its user wrote it.
std::string FormatId(int64_t id, bool is_unsigned);

// The whole number that `value` stands for, unless rounding may have changed it. `digits` is its type's precision.
std::optional<int64_t> ExactId(double value, int digits);

}  // namespace orrery::gnn
