#include "client/cli/commands/run_table.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/measurement.pb.h"

namespace orrery::cli {
namespace {

using Cells = std::vector<std::string>;

struct Csv {
  char separator = ',';
  size_t margin = 0;
  Cells header;
  std::vector<Cells> rows;
  std::vector<std::string> notes;  // of the rows that are no runs
};

size_t ColumnOf(const Cells& header, std::string_view name) {
  return std::ranges::find_if(header,
                              [&](const std::string& column) {
                                return absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(column), name);
                              }) -
         header.begin();
}

// Units and notes hold no number. Sums without a label hold nothing else, where every run has a mode.
bool IsRun(const TableRow& row) {
  const auto is_text = [](const std::string& cell) { return !cell.empty() && !TextTable::IsNumber(cell); };
  return std::ranges::any_of(row.cells, TextTable::IsNumber) && std::ranges::any_of(row.cells, is_text);
}

absl::StatusOr<Csv> ParseCsv(std::string_view name, std::string_view bytes) {
  ASSIGN_OR_RETURN(TextTable table, TextTable::Parse(name, bytes));
  const auto header = std::ranges::find_if(table.rows(), [](const TableRow& row) {
    return std::max(ColumnOf(row.cells, "mode"), ColumnOf(row.cells, "alpha_us")) < row.cells.size();
  });
  if (header == table.rows().end() || table.separator() == ' ') {
    return BadInput(name, ": is not a calibration_all.csv: no header has the columns mode and alpha_us");
  }
  Csv csv{table.separator(), table.margin(), header->cells};
  const size_t width = header->written_cells;
  table.SkipRows(header - table.rows().begin() + 1);
  csv.notes = table.DropTotalsAndCutRow();
  for (const TableRow& row : table.rows()) {
    if (row.cells.size() > width) {
      return BadInput(table.Place(row), ": has ", row.cells.size(), " cells, but the header has ", width);
    }
    if (IsRun(row)) {
      csv.rows.push_back(row.cells);
    } else if (row.cells != csv.header) {
      csv.notes.push_back(absl::StrCat(table.Place(row), ": this row is no run, and is left out"));
    }
  }
  for (const Cells& row : csv.rows) csv.header.resize(std::max(csv.header.size(), row.size()));
  for (Cells& row : csv.rows) row.resize(csv.header.size());
  return csv;
}

template <typename Range>
std::string Line(const Range& cells, char separator = ',') {
  return absl::StrJoin(cells, std::string(1, separator), [&](std::string* out, const std::string& cell) {
    const std::string field = CsvField(cell);
    *out += absl::StrContains(field, separator) && !field.starts_with('"') ? absl::StrCat("\"", field, "\"") : field;
  });
}

absl::StatusOr<std::string> TextToAppend(const Path& path, std::string_view present, const v1::RunTable& run) {
  if (absl::StripAsciiWhitespace(present).empty()) return WriteRunTable(run);
  if (present.starts_with("\xff\xfe") || present.starts_with("\xfe\xff"))
    return BadInput(path.native(), ": is UTF-16; save it as UTF-8 to add rows");
  ASSIGN_OR_RETURN(Csv csv, ParseCsv(path.native(), present));
  Cells cells(csv.header.size());
  std::vector<std::string> lacking;
  for (int i = 0; i < run.columns_size(); ++i) {
    const std::string& value = run.rows(0).cells(i);
    if (const size_t column = ColumnOf(csv.header, run.columns(i)); column < cells.size()) {
      cells[column] = value;
    } else if (!value.empty()) {
      lacking.push_back(run.columns(i));
    }
  }
  const std::string line = Line(cells, csv.separator);
  for (Cells& row : csv.rows) {
    if (const size_t folder = ColumnOf(csv.header, "run_dir"); folder < row.size()) row[folder] = cells[folder];
    if (Line(row, csv.separator) == line) return "";
  }
  if (!lacking.empty())
    Say("note",
        absl::StrCat(path.native(), " has no column for ", absl::StrJoin(lacking, ", "), "; metrics.csv has all"));
  const char* const line_end = absl::StrContains(present, "\r\n") ? "\r\n" : "\n";
  return absl::StrCat(present.ends_with('\n') ? "" : line_end, std::string(csv.margin, csv.separator), line, line_end);
}

}  // namespace

absl::StatusOr<v1::RunTable> ParseRunTable(std::string_view name, std::string_view bytes,
                                           std::vector<std::string>& notes) {
  ASSIGN_OR_RETURN(const Csv csv, ParseCsv(name, bytes));
  if (csv.rows.empty() && !csv.notes.empty())
    return BadInput(csv.notes[0], ", and so is every other; a run has a mode");
  notes = csv.notes;
  v1::RunTable table;
  table.mutable_columns()->Assign(csv.header.begin(), csv.header.end());
  for (const Cells& cells : csv.rows) table.add_rows()->mutable_cells()->Assign(cells.begin(), cells.end());
  table.set_original(bytes);
  return table;
}

std::string WriteRunTable(const v1::RunTable& table) {
  if (!table.original().empty()) return table.original();
  std::string text = Line(table.columns()) + "\n";
  for (const v1::RunRow& row : table.rows()) absl::StrAppend(&text, Line(row.cells()), "\n");
  return text;
}

void MergeRunTable(const v1::RunTable& more, v1::RunTable& table) {
  table.set_original(table.columns().empty() ? more.original() : "");
  Cells header(table.columns().begin(), table.columns().end());
  std::vector<int> places;
  for (const std::string& column : more.columns()) {
    size_t place = ColumnOf(header, absl::StripAsciiWhitespace(column));
    if (std::ranges::count(places, place) > 0) place = header.size();
    if (place == header.size()) header.push_back(column);
    places.push_back(static_cast<int>(place));
  }
  table.mutable_columns()->Assign(header.begin(), header.end());
  const int known = table.rows_size();
  for (int i = 0; i < more.rows_size(); ++i) table.add_rows();
  for (v1::RunRow& row : *table.mutable_rows()) {
    while (row.cells_size() < table.columns_size()) row.add_cells();
  }
  for (int i = 0; i < more.rows_size(); ++i) {
    for (int cell = 0; cell < std::min(more.rows(i).cells_size(), more.columns_size()); ++cell) {
      table.mutable_rows(known + i)->set_cells(places[cell], more.rows(i).cells(cell));
    }
  }
}

absl::StatusOr<bool> AppendRun(const Path& path, const v1::RunTable& run) {
  if (path.has_parent_path()) RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDWR | O_CREAT | O_APPEND));
  while (flock(file.get(), LOCK_EX) != 0) {
    if (errno != EINTR) return SystemError("lock", path.native());
  }
  ASSIGN_OR_RETURN(const std::string present, ReadToEnd(file.get(), path.native()));
  ASSIGN_OR_RETURN(const std::string text, TextToAppend(path, present, run));
  RETURN_IF_ERROR(WriteAll(file.get(), text, path.native()));
  return !text.empty();
}

}  // namespace orrery::cli
