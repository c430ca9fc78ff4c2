// A whole table in memory, with its header and its numbers. The rows are TableReader's, without ruled lines and without
// the empty columns of a margin.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace orrery {

struct TableRow {
  int line = 0;  // from 1
  std::vector<std::string> cells;
  size_t written_cells = 0;  // with the empty ones at the end

  // Empty beyond the end of the row.
  std::string_view cell(size_t column) const { return column < cells.size() ? cells[column] : std::string_view(); }
};

// Lower case, with one underscore for each run of other characters: "Step (ms)" gives "step_ms".
std::string ColumnKey(std::string_view heading);

// The nanoseconds in the unit that a heading names, as in "seconds", "Time (ms)" or "timeSec".
std::optional<double> TimeUnitOf(std::string_view heading);

// Whether the last number of a file may have lost its last digits, to judge by the `earlier` ones of its kind.
bool LooksCutShort(std::string_view number, std::span<const std::string_view> earlier);

class TextTable {
 public:
  // Errors and notes, here and below, start with `name` and the line.
  static absl::StatusOr<TextTable> Parse(std::string_view name, std::string_view bytes);

  // The rows after the header, or all of them if none was taken.
  std::span<const TableRow> rows() const { return std::span(rows_).subspan(first_row_); }

  // Makes the first row that has one of `keys` the header, dropping the titles above it and its repeats below.
  // Fails if there is none, or if it names a column twice.
  absl::Status TakeHeader(std::span<const std::string_view> keys);
  // Drops the first `count` of rows(), for a caller that finds the header by itself.
  void SkipRows(size_t count) { first_row_ += count; }

  // Drops rows of totals, and a last row that is cut short, and returns a note for each. A row is cut if no line end
  // follows it and it has fewer cells than all others, or ends in one of the `measured` columns and LooksCutShort().
  std::vector<std::string> DropTotalsAndCutRow(std::span<const size_t> measured = {});

  // True for a last row that no line end follows.
  bool LacksLineEnd(const TableRow& row) const { return row.line == unended_line_; }

  char separator() const { return separator_; }
  size_t margin() const { return margin_; }  // the empty columns before the first

  // The ColumnKey() of each heading.
  const std::vector<std::string>& header() const { return header_; }
  std::optional<size_t> Column(std::string_view key) const;

  // Both read "1234.5", "1,234.5", "1.234,5", "1 234" and "1e3". The table's other cells decide what "1,234" means;
  // where they do not, that is an error.
  absl::StatusOr<double> Number(const TableRow& row, size_t column) const;
  absl::StatusOr<int64_t> Integer(const TableRow& row, size_t column) const;
  // Whether the cell is a number in any reading.
  static bool IsNumber(std::string_view cell);

  // Such as "runs.csv:12".
  std::string Place(const TableRow& row) const;

 private:
  absl::StatusOr<double> Read(const TableRow& row, size_t column, bool whole) const;
  bool EndsCutShort(std::span<const size_t> measured) const;

  std::string name_;
  std::vector<TableRow> rows_;
  size_t first_row_ = 0;
  std::vector<std::string> header_;
  size_t margin_ = 0;
  int unended_line_ = 0;
  bool cut_in_quotes_ = false;  // then that row is not among rows_
  char separator_ = ',';
  char decimal_mark_ = 0;  // 0 if no cell shows it
};

// What every reader says of a row that it leaves out because it is cut short.
std::string IncompleteRowNote(std::string_view name, int line);

}  // namespace orrery
