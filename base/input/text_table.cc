#include "base/input/text_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/input/table_reader.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool IsRuledLine(const std::vector<std::string>& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) { return cell.find_first_not_of("-=:+") == kNowhere; });
}

// Whether `mark` could be separating the thousands of `digits`.
bool IsGrouped(std::string_view digits, char mark) {
  if (digits.starts_with('-') || digits.starts_with('+')) digits.remove_prefix(1);
  const size_t first = digits.find(mark);
  if (first == 0 || first > 3 || digits[0] == '0' || (digits.size() - first) % 4 != 0) return false;
  for (size_t i = 0; i < digits.size(); ++i) {
    const bool at_mark = i >= first && (i - first) % 4 == 0;
    if (at_mark ? digits[i] != mark : !absl::ascii_isdigit(digits[i])) return false;
  }
  return true;
}

std::optional<double> ReadWithMark(std::string_view cell, char decimal_mark) {
  const size_t point = std::min(cell.find(decimal_mark), cell.size());
  std::string plain(cell.substr(0, point));
  for (const char mark : {decimal_mark == '.' ? ',' : '.', ' ', '\'', '_'}) {
    if (plain.find(mark) == kNowhere) continue;
    if (!IsGrouped(plain, mark)) return std::nullopt;
    std::erase(plain, mark);
  }
  if (point < cell.size()) absl::StrAppend(&plain, ".", cell.substr(point + 1));
  double value = 0;
  if (!absl::SimpleAtod(plain, &value) || !std::isfinite(value)) return std::nullopt;
  return value;
}

// The mark of the first number that can be read in one way only.
char DetectDecimalMark(const std::vector<TableRow>& rows) {
  for (const TableRow& row : rows) {
    for (const std::string& cell : row.cells) {
      if (cell.find_first_of(".,") == kNowhere) continue;
      const bool with_point = ReadWithMark(cell, '.').has_value();
      if (with_point != ReadWithMark(cell, ',').has_value()) return with_point ? '.' : ',';
    }
  }
  return 0;
}

bool IsTotalsLabel(std::string_view cell) {
  constexpr std::string_view kLabels[] = {"total",  "totals", "subtotal", "sum",     "mean",    "average", "avg",
                                          "median", "min",    "max",      "minimum", "maximum", "overall", "summary",
                                          "std",    "stdev",  "stddev",   "std_dev", "count",   "variance"};
  const std::string key = ColumnKey(cell);
  return std::ranges::count(kLabels, std::string_view(key).substr(0, key.find("_of_"))) > 0 ||
         key.starts_with("grand_total") || key.starts_with("total_");
}

std::optional<double> TimeUnitNamed(std::string_view word) {
  struct Unit {
    std::string_view names;
    double nanos;
  };
  constexpr Unit kUnits[] = {{"ns nsec nsecs nanos nanosecond nanoseconds", 1},
                             {"us µs μs usec usecs µsec μsec micros microsecond microseconds", 1e3},
                             {"ms msec msecs millis millisec millisecs millisecond milliseconds", 1e6},
                             {"s sec secs second seconds", 1e9},
                             {"m min mins minute minutes", 60e9},
                             {"h hr hrs hour hours", 3600e9},
                             {"d day days", 86400e9},
                             {"week weeks", 7 * 86400e9}};
  for (const Unit& unit : kUnits) {
    for (const std::string_view name : absl::StrSplit(unit.names, ' ')) {
      if (word == name) return unit.nanos;
    }
  }
  return std::nullopt;
}

size_t WholeDigits(std::string_view number) { return std::min(number.find_first_of(".,"), number.size()); }

}  // namespace

std::optional<double> TimeUnitOf(std::string_view heading) {
  std::string spaced;
  for (const char c : heading) {
    if (absl::ascii_isupper(c) && !spaced.empty() && absl::ascii_islower(spaced.back())) spaced += ' ';
    spaced += c;
  }
  // Only "mS" and the like need the heading as it is.
  for (const std::string& key : {ColumnKey(heading), ColumnKey(spaced)}) {
    std::optional<double> found;
    for (std::string_view word : absl::StrSplit(key, '_')) {
      for (const std::string_view prefix : {"timestamp", "time", "elapsed"}) {
        if (word.starts_with(prefix) && word.size() > prefix.size() + 1) word.remove_prefix(prefix.size());
      }
      // Beside another unit, "min" is a minimum.
      const std::optional<double> unit = TimeUnitNamed(word);
      if (unit && (!found || *found == TimeUnitNamed("min"))) found = unit;
    }
    if (found) return found;
  }
  return std::nullopt;
}

bool LooksCutShort(std::string_view number, std::span<const std::string_view> earlier) {
  const auto value_of = [](std::string_view text) {
    return ReadWithMark(text, '.').value_or(ReadWithMark(text, ',').value_or(0));
  };
  const auto has_decimals = [](std::string_view text) { return WholeDigits(text) + 1 < text.size(); };
  if (number.empty() || earlier.empty() || has_decimals(number) || !absl::ascii_isdigit(number[0])) return false;
  // A program that prints decimals prints them in every row.
  if (earlier.size() >= 3 && std::ranges::all_of(earlier, has_decimals)) {
    if (WholeDigits(number) < WholeDigits(earlier.back())) return true;
  }
  // One lost digit leaves a tenth.
  const double value = value_of(number);
  return value < value_of(earlier.back()) / 5 &&
         std::ranges::all_of(earlier, [&](std::string_view text) { return value < value_of(text); });
}

std::string IncompleteRowNote(std::string_view name, int line) {
  return absl::StrCat(name, ":", line, ": this row is incomplete, as if it was cut short, and is left out");
}

std::string ColumnKey(std::string_view heading) {
  std::string key;
  bool gap = false;
  for (const char c : heading) {
    const bool kept = absl::ascii_isalnum(c) || !absl::ascii_isascii(c);
    if (kept && gap && !key.empty()) key += '_';
    if (kept) key += absl::ascii_tolower(c);
    gap = !kept;
  }
  return key;
}

absl::StatusOr<TextTable> TextTable::Parse(std::string_view name, std::string_view bytes) {
  TextTable table;
  table.name_ = name;
  TableReader reader(table.name_, PiecesOf(bytes));
  table.separator_ = reader.separator();
  while (reader.Next()) {
    TableRow row{
        static_cast<int>(reader.line()), {reader.cells().begin(), reader.cells().end()}, reader.written_cells()};
    if (reader.lacks_line_end()) table.unended_line_ = row.line;
    if (!IsRuledLine(row.cells)) table.rows_.push_back(std::move(row));
  }
  if (!reader.status().ok()) {
    if (!reader.lacks_line_end()) return reader.status();
    table.unended_line_ = static_cast<int>(reader.line());
    table.cut_in_quotes_ = true;
  }
  const auto starts_empty = [](const TableRow& row) { return row.cells[0].empty(); };
  while (!table.rows_.empty() && std::ranges::all_of(table.rows_, starts_empty)) {
    for (TableRow& row : table.rows_) {
      row.cells.erase(row.cells.begin());
      --row.written_cells;
    }
    ++table.margin_;
  }
  table.decimal_mark_ = DetectDecimalMark(table.rows_);
  return table;
}

absl::Status TextTable::TakeHeader(std::span<const std::string_view> keys) {
  const auto is_key = [&](const std::string& cell) { return std::ranges::count(keys, ColumnKey(cell)) > 0; };
  const auto found =
      std::ranges::find_if(rows_, [&](const TableRow& row) { return std::ranges::any_of(row.cells, is_key); });
  if (found == rows_.end()) {
    return BadInput(name_, ": no header row names any of the columns ", absl::StrJoin(keys, ", "));
  }
  header_.clear();
  for (const std::string& heading : found->cells) {
    std::string key = ColumnKey(heading);
    if (!key.empty() && Column(key)) return BadInput(Place(*found), ": two columns are named ", Quoted(heading));
    header_.push_back(std::move(key));
  }
  first_row_ = found - rows_.begin() + 1;
  const auto repeats_header = [&](const TableRow& row) { return row.cells == found->cells; };
  rows_.erase(std::remove_if(found + 1, rows_.end(), repeats_header), rows_.end());
  return absl::OkStatus();
}

bool TextTable::EndsCutShort(std::span<const size_t> measured) const {
  if (rows().size() < 2 || !LacksLineEnd(rows().back())) return false;
  const TableRow& last = rows().back();
  const size_t column = last.written_cells - 1;
  // Units and notes have no say.
  const auto has_digit = [](const std::string& cell) { return std::ranges::any_of(cell, absl::ascii_isdigit); };
  std::vector<std::string_view> above;
  bool narrowest = true;
  for (const TableRow& row : rows().first(rows().size() - 1)) {
    if (std::ranges::none_of(row.cells, has_digit)) continue;
    if (!row.cell(column).empty()) above.push_back(row.cell(column));
    narrowest &= last.written_cells < row.written_cells || (last.cell(column).empty() && !row.cell(column).empty());
  }
  return narrowest ||
         (above.size() >= 2 && std::ranges::count(measured, column) > 0 && LooksCutShort(last.cell(column), above));
}

std::vector<std::string> TextTable::DropTotalsAndCutRow(std::span<const size_t> measured) {
  std::vector<std::string> notes;
  if (rows().size() > 1) {
    // A column of reductions holds "sum" and "max" in every row.
    std::map<size_t, bool> holds_only_labels;
    const auto label_of = [](const TableRow& row) -> size_t {
      return std::ranges::find_if_not(row.cells, &std::string::empty) - row.cells.begin();
    };
    for (const TableRow& row : rows()) {
      const size_t label = label_of(row);
      if (!IsTotalsLabel(row.cells[label]) || holds_only_labels.contains(label)) continue;
      holds_only_labels[label] = std::ranges::all_of(rows(), [&](const TableRow& other) {
        return IsTotalsLabel(other.cell(label)) || std::ranges::none_of(other.cells, IsNumber);
      });
    }
    const auto is_total = [&](const TableRow& row) {
      const size_t label = label_of(row);
      if (!IsTotalsLabel(row.cells[label]) || holds_only_labels[label]) return false;
      notes.push_back(
          absl::StrCat(Place(row), ": the row ", Quoted(row.cells[label]), " sums up others, and is left out"));
      return true;
    };
    rows_.erase(std::remove_if(rows_.begin() + static_cast<int64_t>(first_row_), rows_.end(), is_total), rows_.end());
  }
  const bool cut = EndsCutShort(measured);
  if (cut) rows_.pop_back();
  if (std::exchange(cut_in_quotes_, false) || cut) notes.push_back(IncompleteRowNote(name_, unended_line_));
  return notes;
}

std::optional<size_t> TextTable::Column(std::string_view key) const {
  const auto found = std::ranges::find(header_, key);
  if (found == header_.end()) return std::nullopt;
  return found - header_.begin();
}

absl::StatusOr<double> TextTable::Read(const TableRow& row, size_t column, bool whole) const {
  const auto refuse = [&](std::string_view why) {
    const std::string label = column < header_.size() ? header_[column] : absl::StrCat("column ", column + 1);
    if (row.cell(column).empty()) return BadInput(Place(row), ": ", label, " is empty");
    return BadInput(Place(row), ": ", label, " is ", Quoted(row.cell(column)), ", which ", why);
  };
  // A typeset minus, a narrow no-break space and a thin space.
  const std::string cell = absl::StrReplaceAll(row.cell(column), {{"\u2212", "-"}, {"\u202f", " "}, {"\u2009", " "}});
  const std::optional<double> with_point = ReadWithMark(cell, '.');
  const std::optional<double> with_comma = ReadWithMark(cell, ',');
  if (!with_point && !with_comma) return refuse("is not a number");
  double value = with_point ? *with_point : *with_comma;
  if (with_point && with_comma && *with_point != *with_comma) {
    // Only files of the decimal-comma world, which avoids commas between cells, group digits with points.
    const bool plain_point = cell.find('.') != kNowhere && separator_ != ';';
    if (decimal_mark_ == ',') {
      value = *with_comma;
    } else if (decimal_mark_ == 0 && !plain_point && separator_ != ',') {
      return refuse(absl::StrCat("may mean ", *with_point, " or ", *with_comma, "; write it without a thousands mark, ",
                                 "or with other than three decimals"));
    }
  }
  if (whole && (value != std::floor(value) || std::fabs(value) > 0x1p53))
    return refuse("is not a whole number below 2^53");
  return value;
}

absl::StatusOr<double> TextTable::Number(const TableRow& row, size_t column) const { return Read(row, column, false); }

absl::StatusOr<int64_t> TextTable::Integer(const TableRow& row, size_t column) const {
  if (int64_t plain = 0; absl::SimpleAtoi(row.cell(column), &plain)) return plain;
  ASSIGN_OR_RETURN(const double value, Read(row, column, true));
  return static_cast<int64_t>(value);
}

bool TextTable::IsNumber(std::string_view cell) { return ReadWithMark(cell, '.') || ReadWithMark(cell, ','); }

std::string TextTable::Place(const TableRow& row) const { return absl::StrCat(name_, ":", row.line); }

}  // namespace orrery
