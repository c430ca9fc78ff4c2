#include "engine/document/scalars.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery {

absl::StatusOr<double> CheckRange(double value, double low, double high) {
  if (value >= low && value <= high) return value;
  return BadInput(value, " is not a number from ", ExactText(low), " to ", ExactText(high));
}

absl::StatusOr<double> ParseNumber(std::string_view text, double low, double high) {
  double value = 0;
  if (absl::SimpleAtod(text, &value) && value >= low && value <= high) return value;
  return BadInput(Quoted(text), " is not a number from ", ExactText(low), " to ", ExactText(high));
}

absl::StatusOr<int64_t> ParseWhole(std::string_view text, int64_t low, int64_t high) {
  double value = 0;
  if (absl::SimpleAtod(text, &value) && value >= static_cast<double>(low) && value <= static_cast<double>(high) &&
      value == std::floor(value)) {
    return static_cast<int64_t>(value);
  }
  return BadInput(Quoted(text), " is not a whole number from ", low, " to ", high);
}

absl::StatusOr<bool> ParseSwitch(std::string_view text) {
  if (const absl::StatusOr<int64_t> number = ParseWhole(text, 0, 1); number.ok()) return *number == 1;
  const std::string word = FoldedName(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return BadInput(Quoted(text), " is not 0, 1, true or false");
}

std::string ExactText(double value) {
  std::array<char, 400> digits;  // enough for any double
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed).ptr};
}

bool SameName(std::string_view a, std::string_view b) { return FoldedName(a) == FoldedName(b); }

absl::StatusOr<size_t> FindName(std::string_view name, std::span<const std::string_view> names) {
  const auto found = std::ranges::find_if(names, [&](std::string_view known) { return SameName(known, name); });
  if (found != names.end()) return found - names.begin();
  return BadInput(Quoted(name), " is not ", absl::StrJoin(names.first(names.size() - 1), ", "), " or ", names.back());
}

}  // namespace orrery
