#include "engine/spot/trace_header.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/input/table_reader.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::spot {
namespace {

// Whether each word of a heading is a unit, or one that people use for a time.
bool HeadsTimes(std::string_view heading) {
  constexpr std::string_view kWords[] = {"t",     "ts",     "time", "times", "timestamp", "stamp", "elapsed",
                                         "delta", "offset", "in",   "since", "from",      "start", "relative",
                                         "rel",   "event",  "unix", "epoch", "wall",      "clock", "at"};
  const std::vector<std::string> words = absl::StrSplit(ColumnKey(heading), '_');
  return std::ranges::all_of(
      words, [&](const std::string& word) { return std::ranges::count(kWords, word) > 0 || TimeUnitOf(word); });
}

bool HeadsEvents(std::string_view heading) {
  constexpr std::string_view kWords[] = {"event", "action", "op",  "operation", "type",
                                         "kind",  "change", "add", "status"};
  const std::vector<std::string> words = absl::StrSplit(ColumnKey(heading), '_');
  return std::ranges::find_first_of(words, kWords) != words.end();
}

// The comments above the first event, such as the header that numpy.savetxt writes, split like the rows.
std::vector<TableRow> CommentRows(const TextTable& table, std::string_view text) {
  std::vector<TableRow> rows;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    if (++number >= table.rows()[0].line) break;
    line = absl::StripLeadingAsciiWhitespace(line);
    if (!absl::ConsumePrefix(&line, "#")) continue;
    TableReader reader("", PiecesOf(line));
    reader.SetSeparator(table.separator());
    if (reader.Next()) rows.push_back({number, {reader.cells().begin(), reader.cells().end()}});
  }
  return rows;
}

// As in "Times are seconds" or "timestamps in ms".
std::optional<double> UnitInProse(const TableRow& row) {
  const std::vector<std::string> words = absl::StrSplit(ColumnKey(absl::StrJoin(row.cells, " ")), '_');
  constexpr std::string_view kSubjects[] = {"time", "times", "timestamp", "timestamps", "unit", "units"};
  constexpr std::string_view kLinks[] = {"is", "are", "in", "given", "counted", "measured"};
  for (auto word = words.begin();
       (word = std::find_first_of(word, words.end(), kSubjects, std::end(kSubjects))) != words.end();) {
    word = std::find_if(word + 1, words.end(),
                        [&](const std::string& next) { return std::ranges::count(kLinks, next) == 0; });
    if (word != words.end() && TimeUnitOf(*word)) return TimeUnitOf(*word);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::optional<double>> UnitOfEventTimes(const TextTable& table, std::span<const TableRow> titles,
                                                       std::string_view text) {
  std::vector<TableRow> rows = CommentRows(table, text);
  rows.insert(rows.end(), titles.begin(), titles.end());
  std::optional<double> unit;
  bool has_header = false;
  for (TableRow& row : rows) {
    // Between spaces, "time (s)" is two cells.
    if (table.separator() == ' ' && row.cell(1).find_first_of("([") == 0) {
      row.cells[0] += row.cells[1];
      row.cells.erase(row.cells.begin() + 1);
    }
    const std::string& heading = row.cells[0];
    const std::optional<double> named = TimeUnitOf(heading);
    const bool is_last_title = !titles.empty() && row.line == titles.back().line;
    const bool as_wide = row.cells.size() == table.rows()[0].cells.size();
    if (HeadsEvents(row.cell(1)) || (HeadsTimes(heading) && (as_wide || is_last_title))) {
      has_header = true;
      if (!named && as_wide && heading.find_first_of("([") != std::string::npos && !HeadsTimes(heading)) {
        return BadInput(table.Place(row), ": ", Quoted(heading), " names no unit of time, such as ms, s, min or h");
      }
      if (named) unit = named;
      const auto is_unit = [](const std::string& cell) { return ColumnKey(cell).ends_with("unit"); };
      if (std::ranges::any_of(row.cells, is_unit))
        return BadInput(table.Place(row),
                        ": a column of units is not read; name the unit above the times, as 'seconds'");
    } else if (const std::optional<double> stated = UnitInProse(row)) {
      unit = stated;
    } else if (named && is_last_title && as_wide) {
      return BadInput(table.Place(row), ": ", Quoted(heading), " could be a title or the unit of the times; start a ",
                      "title with '#', or write a header such as 'seconds,event,instance'");
    }
  }
  // As milliseconds, that would leave the first 11 days empty.
  if (has_header && !unit && table.Number(table.rows()[0], 0).value_or(0) >= 1e9) {
    return BadInput(table.Place(table.rows()[0]), ": the time ", Quoted(table.rows()[0].cell(0)), " looks like a Unix ",
                    "time; count from the start of the trace, and name the unit in the header");
  }
  return unit;
}

}  // namespace orrery::spot
