// Configuration in JSON or YAML, as one plain tree that remembers its lines. It keeps the parsers' heavy headers
// in one source file each. Bulk data, such as a profiler trace, should use simdjson directly.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace orrery {

struct Value {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  bool joined = false;  // of a list's item: a digit and a comma stand right before it, as in "4,310"
  int line = 1;
  std::string key;           // of an entry in a map
  std::string text;          // of a scalar, so 4 and "4" read alike; "[...]" or "{...}" otherwise, for messages
  std::vector<Value> items;  // of a list or a map, in the file's order

  // The last entry of a map whose key is the SameName() as `name`, or null.
  const Value* Find(std::string_view name) const;

  // The items of a list. Null has none, and anything else stands for a list of itself.
  std::span<const Value> AsList() const;

  // "file:line: key", to go before an error.
  std::string Place(std::string_view file) const;
};

inline constexpr int kDeepestDocument = 64;
inline constexpr int kMostDocumentValues = 4'000'000;

// `text` comes from DecodeText(). Errors name `file` and the line. A list such as [4,310, 2,390], whose numbers seem to
// have thousands marks, is an error.
absl::StatusOr<Value> ParseJson(std::string_view file, std::string_view text);
absl::StatusOr<Value> ParseYaml(std::string_view file, std::string_view text);

// As ParseJson(), but anything other than an object is an error.
absl::StatusOr<Value> ParseJsonObject(std::string_view file, std::string_view text);

// For the parsers: whether the value at `offset` of `text` is `joined`, and the check of all lists below `value`.
bool IsJoined(std::string_view text, size_t offset);
absl::Status RefuseThousandsMarks(std::string_view file, const Value& value);

}  // namespace orrery
