// Benchmark results with named columns: rccl-tests' CSV and JSON, nccl-tests' JSON, and home-made CSV.
#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/benchmark_log.h"
#include "engine/cluster/workload/workload.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"

namespace orrery::calibration {
namespace {

enum Field : uint8_t {
  kSize,
  kTime,
  kAlgorithmRate,
  kBusRate,
  kRanks,
  kGpus,
  kGpusPerRank,
  kHosts,
  kInPlace,
  kTest,
  kFieldCount
};

struct Column {
  size_t index = 0;
  double unit = 1;  // in bytes, microseconds or GB/s
};
using Columns = std::array<std::optional<Column>, kFieldCount>;
using Numbers = std::array<std::optional<double>, kFieldCount>;

std::optional<std::pair<Field, double>> FieldNamed(std::string_view heading) {
  const std::string key = ColumnKey(heading);
  const std::vector<std::string_view> words = absl::StrSplit(key, '_');
  const auto has = [&](std::initializer_list<std::string_view> any) {
    return std::ranges::find_first_of(words, any) != words.end();
  };
  const std::string joined = absl::StrReplaceAll(key, {{"_", ""}});
  const auto is = [&](std::initializer_list<std::string_view> any) { return std::ranges::count(any, joined) > 0; };
  if (is({"ranks", "nranks", "world", "worldsize"})) return {{kRanks, 1}};
  if (is({"gpus", "ngpus", "numgpus"})) return {{kGpus, 1}};
  if (is({"gpusperrank", "gpusperprocess"})) return {{kGpusPerRank, 1}};
  if (is({"nodes", "nnodes", "numnodes", "hosts"})) return {{kHosts, 1}};
  if (is({"inplace"})) return {{kInPlace, 1}};
  if (is({"collective", "name", "test"})) return {{kTest, 1}};
  const double rate_unit = absl::StrContains(heading, "Gb") ? 0.125 : has({"mb"}) ? 0.001 : 1;
  if (absl::StrContains(joined, "algbw")) return {{kAlgorithmRate, rate_unit}};
  if (absl::StrContains(joined, "busbw")) return {{kBusRate, rate_unit}};
  if (has({"start", "end", "stamp", "date", "group", "world", "batch", "elements"})) return std::nullopt;
  if (has({"time", "latency", "duration"})) {
    // No collective is timed in minutes, so a "min" is a minimum.
    const double nanos = TimeUnitOf(heading).value_or(1e3);
    return {{kTime, nanos <= 1e9 ? nanos / 1e3 : 1}};
  }
  if (!has({"size", "bytes"})) return std::nullopt;
  return {{kSize, has({"kb", "kib", "kbytes", "kilobytes"})   ? kKiB
                  : has({"mb", "mib", "mbytes", "megabytes"}) ? kMiB
                  : has({"gb", "gib", "gbytes", "gigabytes"}) ? kGiB
                                                              : 1}};
}

// Whether a heading says no more than that it is the size or the time of the collective.
bool IsPlain(std::string_view heading) {
  constexpr std::string_view kWords[] = {"size",    "bytes",   "b",   "kb",   "kib",     "mb",       "mib", "gb",
                                         "gib",     "message", "msg", "time", "latency", "duration", "avg", "mean",
                                         "average", "out",     "of",  "in",   "place",   "inplace",  "oop"};
  const std::vector<std::string> words = absl::StrSplit(ColumnKey(heading), '_');
  return std::ranges::all_of(words, [&](const std::string& word) {
    return std::ranges::count(kWords, word) > 0 || (word != "min" && TimeUnitOf(word));
  });
}

// The first of each name, since out-of-place comes before in-place, unless its heading says otherwise. Of several sizes
// or times, only a plain one counts.
Columns ColumnsOf(const std::vector<std::string>& headings) {
  Columns columns;
  for (const bool take_in_place : {false, true}) {
    std::array<std::map<std::string, Column>, kFieldCount> others;
    for (size_t i = 0; i < headings.size(); ++i) {
      const bool in_place = absl::StrContains(absl::StrReplaceAll(ColumnKey(headings[i]), {{"_", ""}}), "inplace");
      const auto named = FieldNamed(headings[i]);
      if (!named || columns[named->first] || in_place != take_in_place) continue;
      if (named->first > kTime || IsPlain(headings[i])) columns[named->first] = {i, named->second};
      others[named->first].try_emplace(ColumnKey(headings[i]), i, named->second);
    }
    for (const Field field : {kSize, kTime}) {
      if (!columns[field] && others[field].size() == 1) columns[field] = others[field].begin()->second;
    }
  }
  return columns;
}

// rccl-tests writes a record for each placement, of which the out-of-place ones count if there are any.
class Records {
 public:
  absl::Status Add(int line, std::string_view test, const Numbers& numbers) {
    // The ranks of rccl-tests are processes, and each of their GPUs is a rank of the collective.
    const double ranks =
        std::max(numbers[kRanks].value_or(0) * numbers[kGpusPerRank].value_or(1), numbers[kGpus].value_or(0));
    const double hosts = numbers[kHosts].value_or(0);
    for (const double count : {ranks, hosts}) {
      RETURN_IF_ERROR(At("the ranks or hosts", CheckRange(count, 0, cluster::kLargestWorld).status()));
    }
    const LogTable heading{std::string(test), static_cast<uint32_t>(ranks), static_cast<uint32_t>(hosts)};
    AddRow(heading, {line, std::round(*numbers[kSize]), *numbers[kTime], numbers[kAlgorithmRate], numbers[kBusRate]},
           numbers[kInPlace].value_or(0) != 0 ? in_place_ : out_of_place_);
    return absl::OkStatus();
  }

  // Whether the time is far below what the sweep so far leads to, as it is if it has lost a digit.
  bool IsTooFast(const Numbers& numbers) const {
    const std::vector<LogTable>& tables = numbers[kInPlace].value_or(0) != 0 ? in_place_ : out_of_place_;
    if (tables.empty() || *numbers[kSize] < tables.back().rows.back().bytes) return false;
    const std::vector<BenchmarkRow>& rows = tables.back().rows;
    const BenchmarkRow& last = rows.back();
    const BenchmarkRow& before = rows[rows.size() - std::min<size_t>(2, rows.size())];
    double expected_us = last.time_us;
    // Where latency rules, the slope is only noise.
    if (last.time_us > 1.5 * before.time_us && last.bytes > before.bytes) {
      expected_us += (*numbers[kSize] - last.bytes) * (last.time_us - before.time_us) / (last.bytes - before.bytes);
    }
    return *numbers[kTime] < expected_us / 4;
  }

  std::vector<LogTable> Finish() && { return std::move(out_of_place_.empty() ? in_place_ : out_of_place_); }

 private:
  std::vector<LogTable> out_of_place_;
  std::vector<LogTable> in_place_;
};

absl::StatusOr<Numbers> NumbersOf(const TextTable& table, const TableRow& row, const Columns& columns) {
  Numbers numbers;
  for (int field = 0; field < kTest; ++field) {
    if (!columns[field]) continue;
    const absl::StatusOr<double> number = table.Number(row, columns[field]->index);
    if (number.ok()) {
      numbers[field] = *number * columns[field]->unit;
    } else if (const auto bytes = ParseBytes(row.cell(columns[field]->index)); field == kSize && bytes.ok()) {
      numbers[field] = *bytes;
    } else if (field != kAlgorithmRate && field != kBusRate) {
      return number.status();
    }
  }
  return numbers;
}

// Adds the numbers among an object's members.
absl::Status ReadMembers(std::string_view file, const Value& object, Numbers& numbers) {
  for (const Value& member : object.items) {
    const auto named = FieldNamed(member.key);
    if (!named || named->first == kTest || member.kind != Value::Kind::kScalar) continue;
    const absl::StatusOr<double> number = ParseNumber(member.text, 0, 1e18);
    if (number.ok()) numbers[named->first] = *number * named->second;
    if (!number.ok() && named->first <= kTime) return At(member.Place(file), number.status());
  }
  return absl::OkStatus();
}

// nccl-tests says once what ran where.
std::string ReadSetUp(const Value& run, Numbers& numbers) {
  const Value* config = run.Find("config");
  if (const Value* devices = config != nullptr ? config->Find("devices") : nullptr) {
    std::set<std::string> hosts;
    size_t ranks = 0;
    for (const Value& device : devices->items) {
      if (const Value* group = device.Find("group"); group != nullptr && group->text != "0") continue;
      ++ranks;
      if (const Value* host = device.Find("hostname")) hosts.insert(host->text);
    }
    // Only the first of a process's GPUs is listed.
    for (const std::string_view key : {"ngpus", "nthreads"}) {
      if (const Value* count = config->Find(key)) ranks *= ParseWhole(count->text, 1, 1024).value_or(1);
    }
    numbers[kRanks] = ranks;
    numbers[kHosts] = hosts.size();
  }
  const Value* arguments = run.Find("args");
  if (arguments == nullptr || arguments->items.empty()) return "";
  const std::string program = arguments->items[0].text.substr(arguments->items[0].text.rfind('/') + 1);
  return program.substr(0, program.rfind("_perf"));
}

absl::Status AddObject(std::string_view file, const Value& object, std::string test, Numbers numbers,
                       Records& records) {
  if (const Value* results = object.Find("results"); results != nullptr && results->kind == Value::Kind::kList) {
    test = ReadSetUp(object, numbers);
    for (const Value& result : results->items) RETURN_IF_ERROR(AddObject(file, result, test, numbers, records));
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(ReadMembers(file, object, numbers));
  for (const std::string_view key : {"out_of_place", "in_place"}) {
    const Value* timing = object.Find(key);
    if (timing != nullptr && !numbers[kTime]) RETURN_IF_ERROR(ReadMembers(file, *timing, numbers));
  }
  if (const Value* name = object.Find("name")) test = name->text;
  if (!numbers[kSize] || !numbers[kTime]) return absl::OkStatus();
  return At(absl::StrCat(file, ":", object.line), records.Add(object.line, test, numbers));
}

bool IsHeader(const TableRow& row) {
  // The keys of a printed dictionary head no columns.
  const auto has_key = [](const std::string& cell) {
    return absl::StrContains(cell, '{') || absl::StrContains(cell, "':") || absl::StrContains(cell, "\":") ||
           absl::StrContains(cell, ": ");
  };
  const Columns columns = ColumnsOf(row.cells);
  return columns[kSize] && columns[kTime] && !has_key(row.cells[0]) && !has_key(row.cells[columns[kSize]->index]);
}

// `rows` are the header and at least one more.
std::vector<std::string> HeadingsOf(std::span<const TableRow> rows) {
  std::vector<std::string> headings = rows[0].cells;
  const std::vector<std::string>& below = rows[1].cells;
  // Some versions of rccl-tests leave "nodes" out of their header.
  if (SameName(headings[0], "numCycle") && headings.size() > 2 && below.size() == headings.size() + 1) {
    headings.emplace(headings.begin() + 2, "nodes");
  }
  if (std::ranges::any_of(below, TextTable::IsNumber)) return headings;
  // Units may have a row of their own.
  for (size_t i = 0; i < std::min(headings.size(), below.size()); ++i) {
    const auto plain = FieldNamed(headings[i]);
    if (plain && plain->first <= kBusRate && plain->second == 1) absl::StrAppend(&headings[i], " ", below[i]);
  }
  return headings;
}

// JSON that is cut short, closed again after its last whole record. Empty if it is not cut short, or has none.
std::string WholeRecords(std::string_view json) {
  std::string closers;
  std::string closers_at_end;
  size_t end = 0;
  bool in_string = false;
  for (size_t i = 0; i < json.size() && closers.size() <= kDeepestDocument; ++i) {
    const char c = json[i];
    if (in_string && c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '{' || c == '[') closers.insert(closers.begin(), c == '{' ? '}' : ']');
    if (c != '}' && c != ']') continue;
    if (!closers.starts_with(c)) return "";
    closers.erase(0, 1);
    if (c == ']' || closers.starts_with('}')) continue;
    end = i + 1;
    closers_at_end = closers;
  }
  return closers.empty() || end == 0 ? "" : absl::StrCat(json.substr(0, end), closers_at_end);
}

absl::StatusOr<Value> ParseRecords(std::string_view file, std::string_view text) {
  absl::StatusOr<Value> document = ParseJson(file, text);
  if (document.ok()) return document;
  // Older versions of rccl-tests write one object on each line.
  const std::string joined = absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(text), {{"}\n", "},\n"}});
  absl::StatusOr<Value> lines = ParseJson(file, absl::StrCat("[", joined, "]"));
  return lines.ok() ? std::move(lines) : std::move(document);
}

}  // namespace

absl::StatusOr<std::vector<LogTable>> ReadLogCsv(std::string_view file, std::string_view text, Warnings& warnings) {
  absl::StatusOr<TextTable> table = TextTable::Parse(file, text);
  if (!table.ok()) return std::vector<LogTable>();
  const std::span<const TableRow> from_header(std::ranges::find_if(table->rows(), IsHeader), table->rows().end());
  if (from_header.size() < 2) return std::vector<LogTable>();
  const Columns columns = ColumnsOf(HeadingsOf(from_header));
  if (!columns[kSize] || !columns[kTime]) return std::vector<LogTable>();
  table->SkipRows(table->rows().size() - from_header.size() + 1);
  warnings.AddAll(table->DropTotalsAndCutRow());
  const size_t time_column = columns[kTime]->index;
  Records records;
  size_t usual_cells = 0;
  for (const TableRow& row : table->rows()) {
    // Units and repeated headers have no size.
    const std::string_view size = row.cell(columns[kSize]->index);
    if (!size.empty() && std::ranges::none_of(size, absl::ascii_isdigit)) continue;
    if (row.cells.size() == 1 && !TextTable::IsNumber(row.cells[0])) continue;
    // A killed run leaves a short row, even if another run then adds to the file.
    if (row.written_cells < usual_cells && row.written_cells <= time_column + 1 &&
        (columns[kAlgorithmRate] || columns[kBusRate])) {
      warnings.Add(IncompleteRowNote(file, row.line));
      continue;
    }
    usual_cells = row.written_cells;
    ASSIGN_OR_RETURN(Numbers numbers, NumbersOf(*table, row, columns));
    if (table->LacksLineEnd(row)) {
      const size_t last = row.written_cells - 1;
      if (last == time_column && records.IsTooFast(numbers)) {
        warnings.Add(IncompleteRowNote(file, row.line));
        continue;
      }
      // A rate only checks the time, so one that may have lost digits is better not used.
      for (const Field rate : {kAlgorithmRate, kBusRate}) {
        if (columns[rate] && columns[rate]->index == last) numbers[rate].reset();
      }
    }
    RETURN_IF_ERROR(
        At(table->Place(row), records.Add(row.line, columns[kTest] ? row.cell(columns[kTest]->index) : "", numbers)));
  }
  return std::move(records).Finish();
}

absl::StatusOr<std::vector<LogTable>> ReadLogJson(std::string_view file, std::string_view text, Warnings& warnings) {
  absl::StatusOr<Value> document = ParseRecords(file, text);
  int cut_line = 0;
  if (!document.ok()) {
    absl::StatusOr<Value> whole = ParseRecords(file, WholeRecords(text));
    if (!whole.ok()) return document.status();
    document = std::move(whole);
    cut_line = 1 + static_cast<int>(std::ranges::count(absl::StripTrailingAsciiWhitespace(text), '\n'));
  }
  Records records;
  for (const Value& object : document->AsList()) RETURN_IF_ERROR(AddObject(file, object, "", {}, records));
  std::vector<LogTable> tables = std::move(records).Finish();
  if (cut_line == 0) return tables;
  if (tables.empty()) return BadInput(file, ":", cut_line, ": the JSON is cut short before its first result");
  warnings.Add(file, ":", cut_line, ": the JSON is cut short, and what follows its last whole record is left out");
  return tables;
}

}  // namespace orrery::calibration
