// Values of options, and setters that parse them. Quantities with units are in base/units.h.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/command_line/command_line.h"
#include "base/status.h"

namespace orrery {

// A whole number from 0, or from 1, that fits 32 bits.
absl::StatusOr<uint32_t> ParseIndex(std::string_view text);
absl::StatusOr<uint32_t> ParseCount(std::string_view text);

// A whole number from 1, which may be written as "5e9".
absl::StatusOr<uint64_t> ParseLargeCount(std::string_view text);

// Finite, and at least 0 or above 0.
absl::StatusOr<double> ParseNonNegative(std::string_view text);
absl::StatusOr<double> ParsePositive(std::string_view text);

// A time such as "30d", rounded up to whole seconds, of which at most 2^32 - 1 count.
absl::StatusOr<std::chrono::seconds> ParseAge(std::string_view text);

// 1, 0, true, false, yes, no, on or off.
absl::StatusOr<bool> ParseOnOff(std::string_view text);

// The items between commas. "1,024" is an error.
absl::StatusOr<std::vector<std::string_view>> SplitNumbers(std::string_view text);

// "0-3,8": numbers and inclusive ranges, in the order given.
absl::StatusOr<std::vector<uint32_t>> ParseIndexList(std::string_view text);

// Not empty, and valid UTF-8, as a message's strings must be.
absl::StatusOr<std::string> ParseText(std::string_view text);

// Words between spaces; quotes keep one together.
absl::StatusOr<std::vector<std::string>> SplitWords(std::string_view text);

// A setter that hands the parsed value to `use`.
template <typename T, typename Use>
Setter Parsed(absl::StatusOr<T> (*parse)(std::string_view), Use use) {
  return [parse, use = std::move(use)](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const T value, parse(text));
    use(value);
    return absl::OkStatus();
  };
}

// A setter that stores the parsed value.
template <typename T, typename Target>
Setter Into(Target& target, absl::StatusOr<T> (*parse)(std::string_view)) {
  return Parsed(parse, [&target](const T& value) { target = value; });
}

// A setter that gives the parsed value to a field of a message.
template <typename Message, typename Value, typename T>
Setter Field(Message& message, void (Message::*set)(Value), absl::StatusOr<T> (*parse)(std::string_view)) {
  return Parsed(parse, [&message, set](T value) { (message.*set)(value); });
}

}  // namespace orrery
