#include "base/text.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "simdutf.h"

namespace orrery {
namespace {

void AppendValidUtf8(std::string_view bytes, std::string& text) {
  while (true) {
    const simdutf::result valid = simdutf::validate_utf8_with_errors(bytes.data(), bytes.size());
    text += bytes.substr(0, valid.count);
    if (valid.error == simdutf::SUCCESS) return;
    text += "\ufffd";
    bytes.remove_prefix(valid.count + 1);
  }
}

// Each returns how many bytes it took: all but a character that goes on in the next piece.
size_t TakeUtf8(std::string_view bytes, bool last, std::string& text) {
  const size_t taken = last ? bytes.size() : simdutf::trim_partial_utf8(bytes.data(), bytes.size());
  AppendValidUtf8(bytes.substr(0, taken), text);
  return taken;
}

size_t TakeUtf16(std::string_view bytes, std::endian order, bool last, std::string& text) {
  std::u16string units(bytes.size() / 2, 0);
  std::ranges::copy(bytes.substr(0, 2 * units.size()), reinterpret_cast<char*>(units.data()));
  if (order != std::endian::native) simdutf::change_endianness_utf16(units.data(), units.size(), units.data());
  if (!last) units.resize(simdutf::trim_partial_utf16(units.data(), units.size()));
  text += Utf16ToUtf8(units);
  return 2 * units.size();
}

}  // namespace

absl::Status TextDecoder::Append(std::string_view piece, bool last, std::string& text) {
  constexpr size_t kLongestMark = 4;
  const std::string joined = held_.empty() ? "" : absl::StrCat(std::exchange(held_, ""), piece);
  if (!joined.empty()) piece = joined;
  if (!encoding_) {
    if (piece.size() < kLongestMark && !last) {
      held_ = piece;
      return absl::OkStatus();
    }
    const simdutf::encoding_type marked = simdutf::BOM::check_bom(piece.data(), piece.size());
    piece.remove_prefix(simdutf::BOM::bom_byte_size(marked));
    encoding_ = marked;
  }
  const size_t start = text.size();
  held_ = piece.substr(encoding_ == simdutf::UTF16_LE   ? TakeUtf16(piece, std::endian::little, last, text)
                       : encoding_ == simdutf::UTF16_BE ? TakeUtf16(piece, std::endian::big, last, text)
                                                        : TakeUtf8(piece, last, text));
  const std::string_view added = std::string_view(text).substr(start);
  if (absl::StrContains(added, '\0')) return BadInput("holds binary data, not text");
  if (!after_return_ && !absl::StrContains(added, '\r') && !absl::StrContains(added, "\u00a0")) return absl::OkStatus();
  char* kept = text.data() + start;
  bool after_return = after_return_;
  for (const char c : added) {
    if (c == '\xa0' && kept[-1] == '\xc2') {
      kept[-1] = ' ';
    } else if (c != '\n' || !after_return) {
      *kept++ = c == '\r' ? '\n' : c;
    }
    after_return = c == '\r';
  }
  after_return_ = after_return;
  text.resize(kept - text.data());
  return absl::OkStatus();
}

absl::StatusOr<std::string> DecodeText(std::string_view bytes) {
  std::string text;
  RETURN_IF_ERROR(TextDecoder().Append(bytes, true, text));
  return text;
}

std::string Utf16ToUtf8(std::u16string_view units) {
  std::u16string paired(units.size(), 0);
  simdutf::to_well_formed_utf16(units.data(), units.size(), paired.data());
  std::string text(simdutf::utf8_length_from_utf16(paired.data(), paired.size()), '\0');
  text.resize(simdutf::convert_valid_utf16_to_utf8(paired.data(), paired.size(), text.data()));
  return text;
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
  AppendValidUtf8(bytes, text);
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
