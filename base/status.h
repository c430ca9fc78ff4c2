// Errors are values. kInvalidArgument means that the user's input or usage is wrong (exit status 2), and its
// message names the file, the place and the cause, and a field of the request between backquotes.
// kResourceExhausted means input past a documented limit.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                                                                   \
  do {                                                                                                \
    if (::absl::Status returned_status = (expression); !returned_status.ok()) return returned_status; \
  } while (false)

#define ORRERY_PASTE_TOKENS(a, b) a##b
#define ORRERY_PASTE(a, b) ORRERY_PASTE_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ORRERY_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return std::move(result).status();      \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  ORRERY_ASSIGN_OR_RETURN(ORRERY_PASTE(status_or_, __LINE__), target, expression)

namespace orrery {

template <typename... Pieces>
absl::Status BadInput(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status OverLimit(const Pieces&... pieces) {
  return absl::ResourceExhaustedError(absl::StrCat(pieces...));
}

inline constexpr std::string_view kShortageMark = "orrery/shortage";

// The machine lacks descriptors, threads, memory or disk for now. That is not the input's fault, so a job waits.
template <typename... Pieces>
absl::Status Shortage(const Pieces&... pieces) {
  absl::Status status = absl::FailedPreconditionError(absl::StrCat(pieces...));
  status.SetPayload(kShortageMark, {});
  return status;
}

inline bool IsShortage(const absl::Status& status) { return status.GetPayload(kShortageMark).has_value(); }

// Blames an error on the user's input, unless it is a shortage; leaves success alone.
inline absl::Status AsBadInput(const absl::Status& status) {
  return status.ok() || IsShortage(status) ? status : BadInput(status.message());
}

// Puts "`place`: " before the message of an error; leaves success alone.
inline absl::Status At(std::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  const std::string message = absl::StrCat(place, ": ", status.message());
  return IsShortage(status) ? Shortage(message) : absl::Status(status.code(), message);
}

template <typename T>
absl::StatusOr<T> At(std::string_view place, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return At(place, result.status());
}

}  // namespace orrery
