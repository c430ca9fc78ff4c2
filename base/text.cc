#include "base/text.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace orrery {
namespace {

std::string FromUtf16(std::string_view bytes, bool big_endian) {
  const auto unit_at = [&](size_t i) -> uint32_t {
    return static_cast<uint8_t>(bytes[big_endian ? i : i + 1]) << 8 |
           static_cast<uint8_t>(bytes[big_endian ? i + 1 : i]);
  };
  std::string text;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const std::optional<uint32_t> pair = JoinSurrogates(unit_at(i), i + 3 < bytes.size() ? unit_at(i + 2) : 0);
    AppendUtf8(pair.value_or(unit_at(i)), text);
    if (pair) i += 2;
  }
  return text;
}

// The length of the UTF-8 sequence that starts `text`, or 0 if there is none.
size_t SequenceLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code_point = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code_point = code_point << 6 | (text[i] & 0x3f);
  }
  const bool overlong = (length == 3 && code_point < 0x800) || (length == 4 && code_point < 0x10000);
  const bool surrogate = code_point >> 11 == 0x1b;
  return overlong || surrogate || code_point > 0x10ffff ? 0 : length;
}

}  // namespace

absl::StatusOr<std::string> DecodeText(std::string_view bytes) {
  std::string converted;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    converted = FromUtf16(bytes, bytes[0] == '\xfe');
    bytes = converted;
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  if (bytes.find('\0') != std::string_view::npos) return BadInput("holds binary data, not text");
  return absl::StrReplaceAll(ToValidUtf8(bytes), {{"\r\n", "\n"}, {"\r", "\n"}, {"\xc2\xa0", " "}});
}

void AppendUtf8(uint32_t code_point, std::string& out) {
  if (code_point < 0x80) {
    out += static_cast<char>(code_point);
    return;
  }
  const int trailing = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xff80 >> trailing) | (code_point >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code_point >> (6 * i)) & 0x3f));
}

std::optional<uint32_t> JoinSurrogates(uint32_t high, uint32_t low) {
  if (high >> 10 != 0x36 || low >> 10 != 0x37) return std::nullopt;
  return 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
}

std::string FoldedName(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (c != '-' && c != '_' && !absl::ascii_isspace(c)) letters += absl::ascii_tolower(c);
  }
  return letters;
}

bool IsNumberedTitle(std::string_view line) {
  line = absl::StripPrefix(absl::StripAsciiWhitespace(line), "\"");
  const std::string_view cell = line.substr(0, line.find_first_of(",;|\t\""));
  const std::string_view digits = cell.substr(0, cell.find_first_not_of("0123456789"));
  if (digits.empty()) return false;
  const bool year = digits.size() == 4 && (digits.starts_with("19") || digits.starts_with("20"));
  const auto is_word = [](std::string_view word) {
    constexpr std::string_view kValues[] = {"nan", "inf", "infinity", "true", "false", "null", "none"};
    return word.size() > 2 && std::ranges::all_of(word, absl::ascii_isalpha) &&
           std::ranges::count(kValues, absl::AsciiStrToLower(word)) == 0;
  };
  const std::vector<std::string_view> parts = absl::StrSplit(cell, absl::ByAnyChar(" -_:"));
  const bool date = year && cell.size() >= 10 && cell[4] == cell[7] && (cell[4] == '-' || cell[4] == '/');
  // Two numbers start a row, whatever its other columns hold.
  const size_t second = cell.find_first_not_of(' ', cell.find(' '));
  if (!date && second != std::string_view::npos && !absl::ascii_isalpha(cell[second])) return false;
  if (std::ranges::count_if(parts, is_word) >= (year ? 1 : 2)) return true;
  return date && cell.size() == 10 && line.find_first_not_of(",;|\t\" ", cell.size()) == std::string_view::npos;
}

std::string ToValidUtf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = SequenceLength(bytes);
    text += length > 0 ? bytes.substr(0, length) : "\xef\xbf\xbd";
    bytes.remove_prefix(length > 0 ? length : 1);
  }
  return text;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string shown = ToValidUtf8(text.substr(0, kLongest));
  for (char& c : shown) {
    if (absl::ascii_iscntrl(c)) c = ' ';
  }
  return absl::StrCat("'", shown, text.size() > kLongest ? "...'" : "'");
}

std::string Counted(uint64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return absl::StrCat("1 ", singular);
  return plural.empty() ? absl::StrCat(count, " ", singular, "s") : absl::StrCat(count, " ", plural);
}

std::string Percent(double fraction) { return absl::StrFormat("%.1f%%", 100 * fraction); }

std::string JsonString(std::string_view text) {
  std::string literal = "\"";
  for (const char c : ToValidUtf8(text)) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&literal, "\\u%04x", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + '"';
}

std::string CsvField(std::string_view text) {
  double number = 0;
  const bool formula = text.find_first_of("=+-@\t\r") == 0 && !absl::SimpleAtod(text, &number);
  std::string field = absl::StrCat(formula ? "'" : "", text);
  if (field.find_first_of(",\"\r\n") == std::string::npos) return field;
  return absl::StrCat("\"", absl::StrReplaceAll(field, {{"\"", "\"\""}}), "\"");
}

std::string ShellWord(std::string_view word) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-_./:=,+@%").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
}

}  // namespace orrery
