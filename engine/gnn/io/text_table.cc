#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/io/array.h"
#include "engine/gnn/io/table.h"

namespace orrery::gnn {
namespace {

constexpr Bytes kLongestLine = 4 * kMiB;
constexpr Bytes kReadSize = 256 * kKiB;
constexpr Bytes kAlwaysUnpacked = 256 * kMiB;
constexpr Bytes kHighestRatio = 200;
constexpr int kMostTitleLines = 20;

// The lines of a file that may be gzipped, with any line ends.
class Lines {
 public:
  Lines(Workspace& workspace, std::string name, const UniqueFd& file)
      : workspace_(workspace), name_(std::move(name)), file_(gzdopen(dup(file.get()), "rb"), gzclose) {
    if (!file_) throw std::bad_alloc();
    gzbuffer(file_.get(), kReadSize / 2);
  }

  // False at the end, or after an error. The line is valid until the next call.
  bool Next(std::string_view& line) {
    while (true) {
      const char* end = static_cast<const char*>(std::memchr(&buffer_[begin_], '\n', end_ - begin_));
      if (end != nullptr) {
        line = std::string_view(&buffer_[begin_], end);
        begin_ += std::ssize(line) + 1;
        ++number_;
        return true;
      }
      if (ended_) return false;
      status_ = Fill();
      if (!status_.ok()) return false;
    }
  }

  int64_t number() const { return number_; }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status Fill() {
    std::memmove(buffer_.data(), &buffer_[begin_], end_ - begin_);
    end_ -= std::exchange(begin_, 0);
    if (end_ > kLongestLine) return OverLimit(name_, ":", number_ + 1, ": a line may hold ", FormatBytes(kLongestLine));
    buffer_.resize(std::max(std::ssize(buffer_), end_ + kReadSize + 1));
    char* fresh = &buffer_[end_];
    int count = gzread(file_.get(), fresh, kReadSize);
    int error = Z_OK;
    gzerror(file_.get(), &error);
    if (error == Z_ERRNO) return SystemError("read", name_);
    if (error != Z_OK) return BadInput(name_, " is truncated or damaged: its gzip data fails after line ", number_);
    workspace_.read_bytes += gzoffset(file_.get()) - consumed_;
    consumed_ = gzoffset(file_.get());
    produced_ += count;
    if (produced_ > std::max(kAlwaysUnpacked, kHighestRatio * consumed_)) {
      return OverLimit(name_, " unpacks to more than ", kHighestRatio, " times its size; unpack it first");
    }
    if (count == 0) {
      ended_ = true;
      buffer_[end_++] = '\n';
      return absl::OkStatus();
    }
    if (!std::exchange(started_, true)) TakeMark(std::string_view(fresh, count));
    if (utf16_low_byte_ >= 0) count = Narrow(fresh, count);
    if (std::memchr(fresh, '\0', count) != nullptr) return BadInput(name_, " is neither a .npy array nor text");
    end_ += UnifyLineEnds(fresh, count);
    return absl::OkStatus();
  }

  void TakeMark(std::string_view start) {
    if (start.starts_with("\xEF\xBB\xBF")) begin_ = 3;
    if (start.starts_with("\xFF\xFE")) utf16_low_byte_ = 0;
    if (start.starts_with("\xFE\xFF")) utf16_low_byte_ = 1;
  }

  // Only ASCII can be part of a number.
  int Narrow(char* text, int count) const {
    for (int i = 0; i < count / 2; ++i) {
      const int unit = static_cast<uint8_t>(text[2 * i + utf16_low_byte_]) +
                       256 * static_cast<uint8_t>(text[2 * i + 1 - utf16_low_byte_]);
      text[i] = static_cast<char>(unit < 128 ? unit : unit == 0xFEFF || unit == 0xA0 ? ' ' : '?');
    }
    return count / 2;
  }

  int UnifyLineEnds(char* text, int count) {
    if (!after_return_ && std::memchr(text, '\r', count) == nullptr) return count;
    int kept = 0;
    for (int i = 0; i < count; ++i) {
      const char c = text[i];
      if (c != '\n' || !after_return_) text[kept++] = c == '\r' ? '\n' : c;
      after_return_ = c == '\r';
    }
    return kept;
  }

  Workspace& workspace_;
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<char> buffer_ = std::vector<char>(1);  // Grows with the longest line.
  Bytes begin_ = 0;
  Bytes end_ = 0;
  Bytes consumed_ = 0;
  Bytes produced_ = 0;
  int64_t number_ = 0;
  int utf16_low_byte_ = -1;
  bool started_ = false;
  bool ended_ = false;
  bool after_return_ = false;
  absl::Status status_;
};

bool IsBlank(char c) { return c == ' ' || c == '\t'; }

std::string_view Trimmed(std::string_view cell) {
  const auto padding = [](char c) { return IsBlank(c) || c == '"' || c == '\xC2' || c == '\xA0'; };
  while (!cell.empty() && padding(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && padding(cell.back())) cell.remove_suffix(1);
  return cell;
}

// A space stands for any run of spaces and tabs.
char SeparatorOf(std::string_view line) {
  for (const char separator : {';', '|', '\t', ','}) {
    if (Trimmed(line).find(separator) != std::string_view::npos) return separator;
  }
  return ' ';
}

void Split(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  bool quoted = false;
  size_t start = 0;
  for (size_t at = 0; at <= line.size(); ++at) {
    if (at < line.size()) {
      quoted ^= line[at] == '"';
      if (quoted || !(separator == ' ' ? IsBlank(line[at]) : line[at] == separator)) continue;
    }
    if (separator != ' ' || at > start) cells.push_back(Trimmed(line.substr(start, at - start)));
    start = at + 1;
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

template <typename T>
bool ParseWhole(std::string_view cell, T& value) {
  if (cell.starts_with('+')) cell.remove_prefix(1);
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  return error == std::errc() && end == cell.end();
}

std::optional<double> ParseValue(std::string_view cell) {
  double value = 0;
  if (ParseWhole(cell, value) || ParseWhole(absl::StrReplaceAll(cell, {{",", "."}}), value)) return value;
  if (absl::EqualsIgnoreCase(cell, "true")) return 1;
  if (absl::EqualsIgnoreCase(cell, "false")) return 0;
  return std::nullopt;
}

class TextTable final : public Table {
 public:
  TextTable(Workspace& workspace, const std::string& name, const UniqueFd& file) : lines_(workspace, name, file) {
    name_ = name;
  }

  // Stops on the first line that starts with a number, or that ends with one below a header of its own width.
  absl::Status ReadHeader() {
    int titles = 0;
    std::string numbered_title;  // Its place.
    for (std::string_view line; lines_.Next(line);) {
      if (absl::StartsWithIgnoreCase(line, "%%MatrixMarket")) {
        return BadInput(name_, " is a Matrix Market file, which is not supported; list one edge a line");
      }
      if (IsComment(line)) continue;
      if (header_.empty() && numbered_title.empty() && IsNumberedTitle(line)) {
        numbered_title = Here();
        continue;
      }
      separator_ = SeparatorOf(line);
      Split(line, separator_, cells_);
      if (cells_.empty()) continue;
      if (separator_ == '\t' && line.starts_with('\t') && !header_.empty()) Split(line, ' ', cells_);
      if (!numbered_title.empty() && header_.empty() && ParseValue(cells_[0]) && cells_.size() > 1 &&
          !ParseValue(cells_[1])) {
        return BadInput(numbered_title,
                        ": this line could be a title or a row; start a title with '#', or add a header");
      }
      if (ParseValue(cells_[0]) && !(header_.empty() && IsColumnNumbers())) return StartData(line);
      if (header_.size() == cells_.size() && cells_.size() > 1 && ParseValue(cells_.back())) return StartData(line);
      if (++titles > kMostTitleLines) break;
      TakeHeader(line);
    }
    RETURN_IF_ERROR(lines_.status());
    if (titles > 2) return BadInput(name_, ": no line near its start begins with a number; ids must be integers");
    header_.clear();
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Read(int64_t most, const Targets& targets) override {
    line_numbers_.clear();
    int64_t* id = targets.ids;
    float* value = targets.values;
    while (std::ssize(line_numbers_) < most && (std::exchange(row_waiting_, false) || NextRow())) {
      line_numbers_.push_back(lines_.number());
      if (std::ssize(cells_) != columns_) {
        return BadInput(Here(), ": this row has ", cells_.size(), " values, but the first has ", columns_);
      }
      for (const int column : targets.id_columns) {
        if (!ParseId(cells_[column], *id++)) {
          return BadInput(Here(), ": ", Quoted(cells_[column]), " is not a whole number of at most 64 bits");
        }
      }
      for (int64_t column = targets.first_value_column; value != nullptr && column < columns_; ++column) {
        const std::optional<double> number = ParseValue(cells_[column]);
        if (!number)
          return BadInput(Here(), ": ", Quoted(cells_[column]), " in column ", column + 1, " is not a number");
        *value++ = static_cast<float>(*number);
      }
    }
    RETURN_IF_ERROR(lines_.status());
    return std::ssize(line_numbers_);
  }

  std::string Place(int64_t row) const override { return absl::StrCat(name_, ":", line_numbers_[row]); }

 private:
  static bool IsComment(std::string_view line) {
    line = Trimmed(line);
    if (!line.starts_with('#')) return line.starts_with('%');
    constexpr std::array kSpreadsheetErrors = {"#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"};
    return std::ranges::none_of(kSpreadsheetErrors, [&](const char* error) { return line.starts_with(error); });
  }

  std::string Here() const { return absl::StrCat(name_, ":", lines_.number()); }

  bool NextRow() {
    for (std::string_view line; lines_.Next(line);) {
      Split(line, separator_, cells_);
      if (!cells_.empty() && !IsComment(cells_[0])) return true;
    }
    return false;
  }

  // pandas heads unnamed columns 0, 1, 2 and so on. A shorter run could well be an edge and its weight.
  bool IsColumnNumbers() const {
    for (size_t column = 0; column < cells_.size(); ++column) {
      if (cells_[column] != absl::StrCat(column)) return false;
    }
    return cells_.size() > 3;
  }

  void TakeHeader(std::string_view line) {
    header_.clear();
    for (const std::string_view cell : cells_) {
      std::string& key = header_.emplace_back(absl::AsciiStrToLower(cell));
      std::erase_if(key, [](char c) { return !absl::ascii_isalnum(c); });
    }
    // A damaged first row must not vanish in silence.
    const auto is_number = [](std::string_view cell) { return ParseValue(cell).has_value(); };
    const bool from_pandas = cells_.size() > 1 && cells_[0].empty() && cells_[1] == "0";
    if (!from_pandas && std::ranges::any_of(cells_, is_number)) {
      doubt_ = absl::StrCat(Here(), ": ", Quoted(line), " was taken as a heading, not as data");
    }
  }

  absl::Status StartData(std::string_view line) {
    if (separator_ == '\t') separator_ = ' ';
    Split(line, separator_, cells_);
    columns_ = std::ssize(cells_);
    if (header_.size() != cells_.size()) header_.clear();
    row_waiting_ = true;
    return absl::OkStatus();
  }

  bool ParseId(std::string_view cell, int64_t& id) {
    if (uint64_t bits = 0; ParseWhole(cell, bits)) {
      id = static_cast<int64_t>(bits);
      unsigned_ids_ |= id < 0;
      return true;
    }
    if (!ParseWhole(cell, id)) {
      // numpy.savetxt writes 12 as 1.2e+01.
      const std::optional<double> value = absl::StrContains(cell, ',') ? std::nullopt : ParseValue(cell);
      const std::optional<int64_t> exact = value ? ExactId(*value, std::numeric_limits<double>::digits) : std::nullopt;
      if (!exact) return false;
      id = *exact;
    }
    negative_ids_ |= id < 0;
    return true;
  }

  Lines lines_;
  char separator_ = ' ';
  std::vector<std::string_view> cells_;
  bool row_waiting_ = false;
  std::vector<int64_t> line_numbers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(Workspace& workspace, const std::string& name,
                                                     const UniqueFd& file) {
  auto table = std::make_unique<TextTable>(workspace, name, file);
  RETURN_IF_ERROR(table->ReadHeader());
  return table;
}

}  // namespace orrery::gnn
