// Single values in configuration files. An error quotes the value and says what is allowed; the caller adds the place.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/status.h"

namespace orrery {

// The bounds are inclusive. NaN is within none.
absl::StatusOr<double> CheckRange(double value, double low, double high);
absl::StatusOr<double> ParseNumber(std::string_view text, double low, double high);

// Accepts "4", "4.0" and "4e0". The bounds must lie within 2^53 of zero.
absl::StatusOr<int64_t> ParseWhole(std::string_view text, int64_t low, int64_t high);

// 1, true, yes or on; 0, false, no or off.
absl::StatusOr<bool> ParseSwitch(std::string_view text);

// The shortest decimal text without an exponent that reads back as `value`.
std::string ExactText(double value);

// Compares two keys or choices, ignoring letter case, spaces, '-' and '_'.
bool SameName(std::string_view a, std::string_view b);

// Its position among two or more `names`, compared in that way.
absl::StatusOr<size_t> FindName(std::string_view name, std::span<const std::string_view> names);

template <typename Enum>
absl::StatusOr<Enum> ParseName(std::string_view name, std::span<const std::string_view> names) {
  ASSIGN_OR_RETURN(const size_t index, FindName(name, names));
  return static_cast<Enum>(index);
}

template <typename Enum>
std::string_view NameIn(std::span<const std::string_view> names, Enum value) {
  return names[static_cast<size_t>(value)];
}

}  // namespace orrery
