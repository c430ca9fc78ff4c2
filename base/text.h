// Text as people really save it, and users' text on its way into other formats.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace orrery {

// Returns UTF-8 with "\n" line ends and no byte-order mark, from UTF-8 or marked UTF-16 with any line ends.
// No-break spaces become spaces. Binary data is an error.
absl::StatusOr<std::string> DecodeText(std::string_view bytes);

// DecodeText() for a file that comes in pieces, which may end anywhere.
class TextDecoder {
 public:
  // Adds the piece to `text`, but for an end that only the next piece can settle.
  absl::Status Append(std::string_view piece, bool last, std::string& text);

 private:
  std::optional<int> encoding_;  // a simdutf::encoding_type, once the start has been seen
  std::string held_;
  bool after_return_ = false;
};

// Replaces what is not valid UTF-8, which a protobuf string may not hold, with U+FFFD.
std::string ToValidUtf8(std::string_view bytes);

// Replaces a lone surrogate with U+FFFD.
std::string Utf16ToUtf8(std::u16string_view units);

// Lower case without hyphens, underscores or spaces, so that "All-Reduce" and "all_reduce" compare equal.
std::string FoldedName(std::string_view name);

// True for a line such as "2024 cluster runs", "8 GPU runs" or "2024-05-01;;", which starts as a row of numbers does.
// What might be a mistyped row is no title, since that would drop it in silence.
bool IsNumberedTitle(std::string_view line);

// Quotes a piece of input for a message: short, on one line, without control characters.
std::string Quoted(std::string_view text);

// "1 rank", "2 ranks". The plural defaults to `singular` and an "s".
std::string Counted(uint64_t count, std::string_view singular, std::string_view plural = "");

// "12.5%".
std::string Percent(double fraction);

// A JSON string literal, quotes included.
std::string JsonString(std::string_view text);

// One CSV field. Text that a spreadsheet would run as a formula gets a leading apostrophe; numbers do not.
std::string CsvField(std::string_view text);

// One word of a shell command, quoted if need be.
std::string ShellWord(std::string_view word);

}  // namespace orrery
