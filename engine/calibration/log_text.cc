// The text that nccl-tests prints. Versions differ in the columns before the time and after the bandwidths, launchers
// put a prefix on each line, and the library's own messages fall anywhere, even in the middle of a row.
#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/input/text_table.h"
#include "engine/calibration/benchmark_log.h"

namespace orrery::calibration {
namespace {

using Words = std::span<const std::string_view>;

bool IsDigits(std::string_view word) { return !word.empty() && std::ranges::all_of(word, absl::ascii_isdigit); }

std::optional<double> NumberIn(std::string_view word) {
  double value = 0;
  return absl::SimpleAtod(word, &value) && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

// Bandwidths are the only columns that always have a decimal point and no exponent.
bool IsBandwidth(std::string_view word) {
  return absl::StrContains(word, '.') && !absl::StrContains(word, 'e') && NumberIn(word);
}

bool StartsResults(Words words) {
  return words.size() >= 3 && NumberIn(words[0]) && IsBandwidth(words[1]) && IsBandwidth(words[2]);
}

// "size count type", after any prefix such as "0:" or a time stamp; empty if the line has none.
Words FromSize(Words words) {
  constexpr size_t kLongestPrefix = 4;
  for (size_t i = 0; i <= kLongestPrefix && i + 3 <= words.size(); ++i) {
    const auto is_type = [&](std::string_view type) { return words[i + 2].starts_with(type); };
    constexpr std::string_view kTypes[] = {"float", "double", "half", "int", "uint", "bf", "fp", "f8", "char"};
    if (IsDigits(words[i]) && IsDigits(words[i + 1]) && std::ranges::any_of(kTypes, is_type)) return words.subspan(i);
  }
  return {};
}

class TextReader {
 public:
  TextReader(std::string_view file, Warnings& warnings) : file_(file), warnings_(warnings) {}

  std::vector<LogTable> Read(std::string_view text, std::string_view gaps) && {
    for (std::string_view line : absl::StrSplit(text, '\n')) {
      ++line_;
      if (const size_t tag = line.find("<stdout>:"); tag != std::string_view::npos) line.remove_prefix(tag + 9);
      const std::vector<std::string_view> words = absl::StrSplit(line, absl::ByAnyChar(gaps), absl::SkipEmpty());
      if (const Words row = FromSize(words); !row.empty()) {
        StartRow(row);
      } else if (!open_ || words.empty() || !(FinishRow(words) || FinishRow(Words(words).subspan(1)))) {
        ReadHeading(words);
      }
    }
    DropOpenRow();
    return std::move(tables_);
  }

 private:
  void StartRow(Words words) {
    DropOpenRow();
    open_ = {.line = line_, .bytes = NumberIn(words[0]).value_or(-1)};
    Words rest = words.subspan(3);
    if (!rest.empty() && !NumberIn(rest[0])) rest = rest.subspan(1);  // the reduction
    const bool has_root = !rest.empty() && (rest[0] == "-1" || IsDigits(rest[0])) && StartsResults(rest.subspan(1));
    FinishRow(rest.subspan(has_root ? 1 : 0));
  }

  bool FinishRow(Words words) {
    // A row that ends at its bandwidth was cut off there, perhaps within a number.
    if (!StartsResults(words) || words.size() < 4 || words[0] == "-1") return false;
    open_->time_us = *NumberIn(words[0]);
    open_->algorithm_gb_per_s = NumberIn(words[1]);
    open_->bus_gb_per_s = NumberIn(words[2]);
    if (IsDigits(words[3]) && words[3] != "0") warnings_.Add(file_, ": the benchmark reports wrong results");
    if (std::exchange(after_header_, false)) {
      tables_.push_back(Heading());
      tables_.back().rows.push_back(*open_);
    } else {
      AddRow(Heading(), *open_, tables_);
    }
    open_.reset();
    ranks_used_ = test_used_ = true;
    return true;
  }

  void DropOpenRow() {
    if (open_) warnings_.Add(IncompleteRowNote(file_, open_->line));
    open_.reset();
  }

  LogTable Heading() const {
    // Where the ranks are split into groups, the table is the first group's.
    const size_t ranks = split_ ? listed_ : highest_rank_ ? *highest_rank_ + size_t{1} : 0;
    return {test_, static_cast<uint32_t>(ranks), static_cast<uint32_t>(listed_ == ranks ? hosts_.size() : 0)};
  }

  void ReadHeading(Words words) {
    const auto after = [&](std::string_view key) {
      const auto found = std::ranges::find(words, key);
      return words.end() - found > 1 ? found[1] : std::string_view();
    };
    if (!after("nthread").empty()) {
      if (test_used_) test_.clear();
      ForgetRanks();
    }
    if (!after("algbw").empty()) after_header_ = true;
    if (after("cputime") == "algbw")
      warnings_.Add(file_, ": its times are those of the CPU (-C 1), not the transfer's");
    if (uint32_t rank = 0; absl::SimpleAtoi(after("rank"), &rank) && !after("pid").empty() && !after("on").empty()) {
      if (ranks_used_) ForgetRanks();
      if (const std::string_view group = after("group"); !group.empty() && group != "0") {
        split_ = true;
        return;
      }
      ++listed_;
      highest_rank_ = std::max(highest_rank_.value_or(0), rank);
      hosts_.emplace(after("on"));
    }
    // Newer versions name the test, and scripts echo its command.
    for (std::string_view word : words) {
      word.remove_prefix(word.rfind('/') + 1);
      if (!word.ends_with("_perf") && !word.ends_with("_perf_mpi")) continue;
      test_ = word.substr(0, word.rfind("_perf"));
      test_used_ = !after("concluded:").empty();
    }
  }

  void ForgetRanks() {
    listed_ = 0;
    highest_rank_.reset();
    hosts_.clear();
    split_ = ranks_used_ = false;
  }

  std::string_view file_;
  Warnings& warnings_;
  std::vector<LogTable> tables_;
  int line_ = 0;
  std::optional<BenchmarkRow> open_;  // has its size, but no time yet
  bool after_header_ = false;

  std::string test_;
  bool test_used_ = false;
  size_t listed_ = 0;
  std::optional<uint32_t> highest_rank_;
  std::set<std::string> hosts_;
  bool split_ = false;
  bool ranks_used_ = false;
};

}  // namespace

std::vector<LogTable> ReadLogText(std::string_view file, std::string_view text, Warnings& warnings) {
  const std::string lower = absl::AsciiStrToLower(text);
  std::vector<LogTable> tables = TextReader(file, warnings).Read(lower, " \t");
  // A spreadsheet puts these between the columns, but a launcher's prefix may hold them too.
  return tables.empty() ? TextReader(file, warnings).Read(lower, " \t,;|") : tables;
}

}  // namespace orrery::calibration
