#include "engine/calibration/benchmark_log.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "engine/cluster/workload/graph.h"

namespace orrery::calibration {
namespace {

bool IsJson(std::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (text.starts_with('[')) text = absl::StripLeadingAsciiWhitespace(text.substr(1));
  return text.starts_with('{');
}

// Empties the lines on which a script has printed a Python dictionary.
std::string WithoutDictionaries(std::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n", [](std::string* out, std::string_view line) {
    if (!line.starts_with("{'") || !absl::StripTrailingAsciiWhitespace(line).ends_with('}')) *out += line;
  });
}

// The programs print their header as a comment, with spaces between the columns.
bool HasPrintedHeader(std::string_view text) {
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const size_t column = line.find("busbw");
    if (column == std::string_view::npos || line.find_first_of(",;\t|", line.find('#')) != std::string_view::npos)
      continue;
    if (line.find('#') < line.find("time") && line.find('#') < column) return true;
  }
  return false;
}

// The bandwidth columns show what unit the times really have: the oldest versions print milliseconds.
absl::Status CheckUnits(std::string_view file, LogTable& table, Warnings& warnings) {
  const BenchmarkRow& last = table.rows.back();
  const double printed = last.algorithm_gb_per_s.value_or(last.bus_gb_per_s.value_or(0));
  if (printed < 0.05 || last.time_us <= 0) return absl::OkStatus();
  const double ratio = last.bytes / last.time_us / 1000 / printed;
  const double factor = std::pow(1000, std::round(std::log10(ratio) / 3));
  if (!(std::abs(std::log2(ratio / factor)) <= (last.algorithm_gb_per_s ? 0.3 : 1.3))) {
    return BadInput(file, ":", last.line, ": ", last.bytes, " bytes in ", last.time_us, " us is not the row's ",
                    printed, " GB/s; are the columns in order, and does a heading have Gb for bits or GB for bytes?");
  }
  if (factor == 1) return absl::OkStatus();
  warnings.Add(file, ": the bandwidth column shows that its times count in units of ", FormatNanos(1000 * factor));
  for (BenchmarkRow& row : table.rows) row.time_us *= factor;
  return absl::OkStatus();
}

absl::Status CheckRows(std::string_view file, const LogTable& table) {
  for (const BenchmarkRow& row : table.rows) {
    const bool timed = row.bytes == 0 || (row.time_us >= 0.001 && row.time_us * 1000 <= cluster::kLongestOp);
    if (timed && row.bytes >= 0 && row.bytes <= cluster::kLargestOpBytes) continue;
    return BadInput(file, ":", row.line, ": ", row.bytes, " bytes in ", row.time_us, " us cannot have been measured");
  }
  return absl::OkStatus();
}

}  // namespace

void AddRow(const LogTable& heading, const BenchmarkRow& row, std::vector<LogTable>& tables) {
  const bool goes_on = !tables.empty() && tables.back().test == heading.test && tables.back().ranks == heading.ranks &&
                       tables.back().hosts == heading.hosts && tables.back().rows.back().bytes <= row.bytes;
  if (!goes_on) tables.push_back(heading);
  tables.back().rows.push_back(row);
}

absl::StatusOr<std::vector<LogTable>> ReadBenchmarkLog(std::string_view file, std::string_view text,
                                                       Warnings& warnings) {
  const std::string log = WithoutDictionaries(text);
  // A launcher may print JSON above any log, so a fault in it counts only if the file holds nothing else.
  absl::StatusOr<std::vector<LogTable>> from_json = std::vector<LogTable>();
  if (IsJson(log)) from_json = ReadLogJson(file, log, warnings);
  std::vector<LogTable> tables = from_json.value_or(std::vector<LogTable>());
  if (tables.empty() && !HasPrintedHeader(absl::AsciiStrToLower(log))) {
    ASSIGN_OR_RETURN(tables, ReadLogCsv(file, log, warnings));
  }
  if (tables.empty()) tables = ReadLogText(file, log, warnings);
  if (tables.empty()) RETURN_IF_ERROR(from_json.status());
  if (tables.empty()) {
    return BadInput(
        file, ": holds no results of nccl-tests or rccl-tests; pass the output of a program such as ",
        "all_reduce_perf -b 8 -e 1G -f 2, or a CSV file with one column size, in bytes, and one column time");
  }
  for (LogTable& table : tables) {
    RETURN_IF_ERROR(CheckRows(file, table));
    RETURN_IF_ERROR(CheckUnits(file, table, warnings));
  }
  return tables;
}

}  // namespace orrery::calibration
