#include "engine/trace/json_scanner.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace orrery::trace {
namespace {

constexpr int kDeepestValue = 64;
constexpr std::string_view kEscapes = "\"\\/bfnrt";
constexpr std::string_view kEscaped = "\"\\/\b\f\n\r\t";

bool Consume(std::string_view& text, char expected) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return absl::ConsumePrefix(&text, std::string_view(&expected, 1));
}

// Whether `rest` goes on as the text after a string does, in an object or an array that `closer` closes.
bool FollowsString(std::string_view rest, char closer) {
  if (Consume(rest, closer)) return Consume(rest, ',') || Consume(rest, '}') || Consume(rest, ']') || rest.empty();
  if (!Consume(rest, ',') || !Consume(rest, '"')) return false;
  if (closer == ']') return true;
  const auto in_key = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view(" _-/%().").find(c) != std::string_view::npos;
  };
  rest.remove_prefix(std::ranges::find_if_not(rest, in_key) - rest.begin());
  return Consume(rest, '"') && Consume(rest, ':');
}

// A name can itself hold `", "key": `. Kineto never closes an object in the line of a name that goes on, and puts its
// next key either on a new line or among these.
bool StartsKnownKey(std::string_view rest) {
  if (!Consume(rest, ',')) return true;
  if (rest.substr(0, rest.find('"')).find('\n') != std::string_view::npos) return true;
  Consume(rest, '"');
  const std::string_view key = rest.substr(0, rest.find('"'));
  constexpr std::string_view kKnown[] = {"ph", "cat", "name", "pid", "tid", "ts", "dur", "args", "id", "s", "bp"};
  // The keys of arguments are capitalised words, or one of a few that follow no free text.
  return std::ranges::find(kKnown, key) != std::end(kKnown) || (key.size() > 1 && absl::ascii_isupper(key[0]));
}

// The unit of the escape "\u00e9" at `at`, if there is one.
std::optional<uint32_t> EscapedUnit(std::string_view text, size_t at) {
  const std::string_view escape = text.substr(at, 6);
  uint32_t unit = 0;
  if (escape.size() < 6 || !escape.starts_with("\\u")) return std::nullopt;
  const bool whole = std::from_chars(escape.begin() + 2, escape.end(), unit, 16).ptr == escape.end();
  return whole ? std::optional(unit) : std::nullopt;
}

}  // namespace

bool JsonScanner::FinishString(const char* begin, std::string_view& text) {
  bool beyond_ascii = false;
  for (; at_ < end_ && *at_ != '"'; ++at_) {
    const auto byte = static_cast<unsigned char>(*at_);
    beyond_ascii |= byte >= 0x80;
    repaired_ |= byte < ' ';
    if (byte != '\\' || at_ + 1 == end_) continue;
    ++at_;
    repaired_ |= *at_ != 'u' && kEscapes.find(*at_) == std::string_view::npos;
  }
  if (at_ == end_) return false;
  text = {begin, at_++};
  repaired_ = repaired_ || (beyond_ascii && ToValidUtf8(text) != text);
  return true;
}

bool JsonScanner::ForgivingString(char closer, std::string_view& text) {
  repaired_ = true;
  const std::string_view rest(at_, end_);
  // A string that has nothing odd in it ends at its first quote, whichever key follows.
  bool plain = true;
  for (size_t quote = rest.find('"'); quote != std::string_view::npos; quote = rest.find('"', quote + 1)) {
    const std::string_view after = rest.substr(quote + 1);
    if (FollowsString(after, closer) && (plain || closer == ']' || StartsKnownKey(after))) {
      text = rest.substr(0, quote);
      at_ = after.data();
      return true;
    }
    plain = false;
    // Damage elsewhere must not make one string of several events.
    if (rest.substr(0, quote).ends_with("\"ph")) {
      at_ = after.data();
      return false;
    }
  }
  at_ = end_;
  return false;
}

bool JsonScanner::Nested(int depth, std::string_view& text) {
  if (depth > kDeepestValue) return false;
  const char* const begin = at_;
  std::string_view ignored;
  const bool read = *at_ == '[' ? Array([](std::string_view) {}, depth)
                                : Object([&](std::string_view) { return ValueIn('}', depth + 1, ignored); });
  text = {begin, at_};
  return read;
}

std::string Unescape(std::string_view content) {
  std::string plain;
  plain.reserve(content.size());
  for (size_t i = 0; i < content.size(); ++i) {
    const char next = content[i] == '\\' && i + 1 < content.size() ? content[i + 1] : '\0';
    if (const size_t escape = kEscapes.find(next); escape != std::string_view::npos) {
      plain += kEscaped[escape];
      ++i;
    } else if (EscapedUnit(content, i)) {
      std::u16string units;
      while (const std::optional<uint32_t> unit = EscapedUnit(content, i + 6 * units.size())) {
        units += static_cast<char16_t>(*unit);
      }
      plain += Utf16ToUtf8(units);
      i += 6 * units.size() - 1;
    } else {
      plain += content[i];
    }
  }
  return ToValidUtf8(plain);
}

}  // namespace orrery::trace
