#include "base/input/table_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace orrery {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kSampleBytes = 64 * kKiB;
constexpr size_t kLongestRow = 4 * kMiB;

}  // namespace

char DetectSeparator(std::string_view text) {
  // On a tie the comma loses, as it may be a decimal mark.
  constexpr std::string_view kCandidates = "\t;|,";
  std::array<int, kCandidates.size()> lines_split = {};
  int lines_with_spaces_only = 0;
  text = absl::StripLeadingAsciiWhitespace(text);
  for (std::string_view line : absl::StrSplit(text.substr(0, kSampleBytes), '\n', absl::SkipWhitespace())) {
    line = absl::StripAsciiWhitespace(line);
    if (line.starts_with('#')) continue;
    std::string unquoted;
    bool quoted = false;
    for (const char c : line) {
      if (c == '"') quoted = !quoted;
      if (!quoted) unquoted += c;
    }
    for (size_t i = 0; i < kCandidates.size(); ++i) lines_split[i] += unquoted.find(kCandidates[i]) != kNone;
    lines_with_spaces_only += unquoted.find_first_of(kCandidates) == kNone && unquoted.find(' ') != kNone;
  }
  const auto best = std::ranges::max_element(lines_split);
  return *best == 0 || lines_with_spaces_only > 4 * *best ? ' ' : kCandidates[best - lines_split.begin()];
}

TableReader::TableReader(std::string name, ByteSource source, std::string_view comment_marks)
    : name_(std::move(name)), source_(std::move(source)), comment_marks_(comment_marks) {
  while (buffer_.size() < kSampleBytes && Fill()) continue;
  const bool declared = absl::StartsWithIgnoreCase(buffer_, "sep=") && buffer_.find('\n') == 5 && buffer_[4] != '"';
  SetSeparator(declared ? buffer_[4] : DetectSeparator(buffer_));
  if (!declared) return;
  begin_ = 6;
  next_line_ = 2;
}

std::string TableReader::Place() const { return absl::StrCat(name_, ":", line_); }

void TableReader::SetSeparator(char separator) {
  separator_ = separator;
  ends_cell_ = is_padding_ = {};
  ends_cell_['\n'] = ends_cell_[static_cast<uint8_t>(separator)] = true;
  ends_cell_['\t'] = separator == '\t' || separator == ' ';
  is_padding_[' '] = true;
  is_padding_['\t'] = separator != '\t';
  // With its line end, which Split() needs.
  if (!row_.empty() && Split({row_.data(), row_.size() + 1}) == kNone) cells_.assign(1, row_);
}

// Adds to the buffer, after dropping what has been read. False at the end, or after an error.
bool TableReader::Fill() {
  if (ended_ || !status_.ok()) return false;
  buffer_.erase(0, begin_);
  lines_end_ -= std::exchange(begin_, 0);
  if (buffer_.size() > kLongestRow) {
    status_ = OverLimit(name_, ":", next_line_, ": a row may hold at most ", FormatBytes(kLongestRow),
                        lines_end_ > 0 ? "; is a quote never closed?" : "");
    return false;
  }
  const absl::StatusOr<std::string_view> piece = source_();
  ended_ = piece.ok() && piece->empty();
  status_ = piece.ok() ? At(name_, decoder_.Append(*piece, ended_, buffer_)) : piece.status();
  if (!status_.ok()) return false;
  lacks_line_end_ = ended_ && !buffer_.empty() && buffer_.back() != '\n';
  if (lacks_line_end_) buffer_ += '\n';
  lines_end_ = buffer_.rfind('\n') + 1;
  return true;
}

bool TableReader::IsComment(std::string_view text) const {
  while (is_padding_[static_cast<uint8_t>(text[0])] || text[0] == '\t') text.remove_prefix(1);
  if (std::ranges::find(comment_marks_, text[0]) == comment_marks_.end()) return false;
  if (is_row_ && is_row_(text.substr(0, text.find('\n')))) return false;
  constexpr std::array kSpreadsheetErrors = {"#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"};
  return std::ranges::none_of(kSpreadsheetErrors, [&](const char* error) { return text.starts_with(error); });
}

bool TableReader::Next() {
  row_ = {};
  while (status_.ok()) {
    const std::string_view lines(buffer_.data() + begin_, lines_end_ - begin_);
    line_ = next_line_;
    if (!lines.empty() && IsComment(lines)) {
      begin_ += lines.find('\n') + 1;
      ++next_line_;
    } else if (const size_t length = lines.empty() ? kNone : Split(lines); length != kNone) {
      begin_ += length + 1;
      next_line_ += 1 + (has_quotes_ ? std::ranges::count(lines.substr(0, length), '\n') : 0);
      if (cells_.empty()) continue;
      row_ = lines.substr(0, length);
      return true;
    } else if (!ended_) {
      Fill();
    } else if (lines.empty()) {
      break;
    } else {
      begin_ += lines.find('\n') + 1;
      status_ = BadInput(Place(), ": a quote opens here and is never closed");
    }
  }
  return false;
}

// Returns the length of the first row of `lines`, which end in a line end, or kNone if a quote is open at their end.
size_t TableReader::Split(std::string_view lines) {
  cells_.clear();
  if (std::exchange(has_quotes_, false)) unquoted_.clear();
  const char* at = lines.data();
  for (;; ++at) {
    while (is_padding_[static_cast<uint8_t>(*at)]) ++at;
    const char* const start = at;
    while (*at == '"') {
      has_quotes_ = true;
      at = static_cast<const char*>(std::memchr(at + 1, '"', lines.data() + lines.size() - at - 1));
      if (at == nullptr) return kNone;
      ++at;
    }
    while (!ends_cell_[static_cast<uint8_t>(*at)]) ++at;
    const char* end = at;
    while (end > start && is_padding_[static_cast<uint8_t>(end[-1])]) --end;
    if (*start == '"') {
      cells_.push_back(Unquote({start, end}));
    } else if (end > start || separator_ != ' ') {
      cells_.emplace_back(start, end);
    }
    if (*at == '\n') break;
  }
  written_cells_ = cells_.size();
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  return at - lines.data();
}

std::string_view TableReader::Unquote(std::string_view cell) {
  if (cell.find('"', 1) == cell.size() - 1) return absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2));
  std::string& text = unquoted_.emplace_back();
  for (bool first = true; cell.starts_with('"'); first = false) {
    const size_t close = cell.find('"', 1);
    absl::StrAppend(&text, first ? "" : "\"", cell.substr(1, close - 1));
    cell.remove_prefix(close + 1);
  }
  return absl::StripAsciiWhitespace(text += cell);
}

}  // namespace orrery
