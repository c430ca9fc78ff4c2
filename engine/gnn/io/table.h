// A user's table of numbers, read once from top to bottom in bounded memory.
//
// It is a .npy array of one or two dimensions, of any integer, float or bool type, in either order of bytes and axes.
// Or it is text, gzipped or not, in UTF-8 or marked UTF-16, whose cells are set apart by commas, semicolons, bars,
// tabs or spaces. Text may have titles, a header, quotes, decimal commas, blank lines, and "#" or "%" comments.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/gnn/io/workspace.h"

namespace orrery::gnn {

class Table {
 public:
  // Where Read() puts each row.
  struct Targets {
    std::span<const int> id_columns;  // These go to `ids`, exactly. An unsigned id keeps its bits.
    int64_t* ids = nullptr;
    int first_value_column = 0;  // This one and those after it go to `values`, unless that is null.
    float* values = nullptr;
  };

  // Tells the two forms apart by content. Errors, here and below, name the file and the place.
  static absl::StatusOr<std::unique_ptr<Table>> Open(Workspace& workspace, const Input& input);
  virtual ~Table() = default;

  // Returns how many rows it read: `most`, or fewer at the end.
  virtual absl::StatusOr<int64_t> Read(int64_t most, const Targets& targets) = 0;

  // Such as "edges.csv:12" or "x.npy: row 11", for a row of the last Read().
  virtual std::string Place(int64_t row) const = 0;

  // Makes the rows of an array of shape [`count`, n] its columns. Leaves any other table alone.
  virtual void TransposeIfRows(int64_t /*count*/) {}

  const std::string& name() const { return name_; }
  int64_t columns() const { return columns_; }  // 0 for text without rows.
  std::optional<int64_t> rows() const { return rows_; }

  // In lower case, and letters and digits only. Empty, or one for each column.
  const std::vector<std::string>& header() const { return header_; }

  // What the reader had to guess, for the user to check; usually empty.
  const std::string& doubt() const { return doubt_; }

  // Whether an id so far was written as a negative number, or as one of 2^63 or more.
  bool has_negative_ids() const { return negative_ids_; }
  bool has_unsigned_ids() const { return unsigned_ids_; }

 protected:
  // NOLINTBEGIN(readability-identifier-naming)
  std::string name_;
  int64_t columns_ = 0;
  std::optional<int64_t> rows_;
  std::vector<std::string> header_;
  std::string doubt_;
  bool negative_ids_ = false;
  bool unsigned_ids_ = false;
  // NOLINTEND(readability-identifier-naming)
};

// The two forms. `file` is open on the input.
absl::StatusOr<std::unique_ptr<Table>> OpenNpyTable(Workspace& workspace, const std::string& name, UniqueFd file);
absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(Workspace& workspace, const std::string& name, UniqueFd file,
                                                     bool gzipped);

// The whole number that `value` stands for, unless rounding may have changed it. `digits` is its type's precision.
std::optional<int64_t> ExactId(double value, int digits);

}  // namespace orrery::gnn
