#include "base/command_line/values.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"

namespace orrery {

absl::StatusOr<uint32_t> ParseIndex(std::string_view text) {
  uint32_t value = 0;
  if (!absl::SimpleAtoi(text, &value)) return BadInput(Quoted(text), " is not a whole number from 0 to ", UINT32_MAX);
  return value;
}

absl::StatusOr<uint32_t> ParseCount(std::string_view text) {
  const uint32_t value = ParseIndex(text).value_or(0);
  if (value == 0) return BadInput(Quoted(text), " is not a whole number from 1 to ", UINT32_MAX);
  return value;
}

absl::StatusOr<uint64_t> ParseLargeCount(std::string_view text) {
  const double value = ParsePositive(text).value_or(0);
  if (value < 1 || value > 1e18 || value != std::floor(value)) {
    return BadInput(Quoted(text), " is not a whole number from 1 to 1e18");
  }
  return static_cast<uint64_t>(value);
}

absl::StatusOr<double> ParseNonNegative(std::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !std::isfinite(value) || value < 0) {
    return BadInput(Quoted(text), " is not a number of 0 or more");
  }
  return value;
}

absl::StatusOr<double> ParsePositive(std::string_view text) {
  const double value = ParseNonNegative(text).value_or(0);
  if (value == 0) return BadInput(Quoted(text), " is not a number above 0");
  return value;
}

absl::StatusOr<std::chrono::seconds> ParseAge(std::string_view text) {
  ASSIGN_OR_RETURN(const double nanos, ParseNanos(text));
  return std::chrono::seconds(static_cast<int64_t>(std::min<double>(std::ceil(nanos / 1e9), UINT32_MAX)));
}

absl::StatusOr<bool> ParseOnOff(std::string_view text) {
  const std::string word = absl::AsciiStrToLower(text);
  bool value = word == "on";
  if (word == "on" || word == "off" || absl::SimpleAtob(word, &value)) return value;
  return BadInput(Quoted(text), " is neither 1 nor 0");
}

absl::StatusOr<std::vector<std::string_view>> SplitNumbers(std::string_view text) {
  std::vector<std::string_view> items = absl::StrSplit(text, ',');
  const auto is_padded = [](std::string_view item) {
    return item.size() >= 3 && item[0] == '0' && absl::ascii_isdigit(item[1]) && absl::ascii_isdigit(item[2]);
  };
  if (!is_padded(items[0]) && std::ranges::any_of(items, is_padded)) {
    return BadInput(Quoted(text), " seems to have a thousands mark, but commas separate the numbers");
  }
  return items;
}

absl::StatusOr<std::vector<uint32_t>> ParseIndexList(std::string_view text) {
  constexpr uint64_t kLongestList = 1 << 20;
  std::vector<uint32_t> list;
  ASSIGN_OR_RETURN(const std::vector<std::string_view> items, SplitNumbers(text));
  for (const std::string_view item : items) {
    const size_t dash = item.find('-');
    const absl::StatusOr<uint32_t> first = ParseIndex(item.substr(0, dash));
    const absl::StatusOr<uint32_t> last = dash == std::string_view::npos ? first : ParseIndex(item.substr(dash + 1));
    if (!first.ok() || !last.ok() || *last < *first) {
      return BadInput(Quoted(item), " is neither a number nor a rising range such as 0-7");
    }
    if (list.size() + (*last - *first) >= kLongestList) {
      return OverLimit("a list may hold at most ", kLongestList, " numbers");
    }
    for (uint64_t index = *first; index <= *last; ++index) list.push_back(index);
  }
  return list;
}

absl::StatusOr<std::string> ParseText(std::string_view text) {
  if (text.empty()) return BadInput("the value is empty");
  return ToValidUtf8(text);
}

absl::StatusOr<std::vector<std::string>> SplitWords(std::string_view text) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (const char c : text) {
    if (quote != 0 ? c == quote : c == '"' || c == '\'') {
      quote = quote != 0 ? '\0' : c;
    } else if (quote == 0 && absl::ascii_isspace(c)) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) return BadInput("a quote is never closed");
  std::erase(words, "");
  return words;
}

}  // namespace orrery
