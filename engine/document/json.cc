#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "engine/document/document.h"
#include "simdjson.h"

namespace orrery {
namespace {

namespace json = simdjson::ondemand;

class JsonReader {
 public:
  explicit JsonReader(std::string_view text) : text_(text), counted_to_(text_.data()) {}

  simdjson::error_code Read(Value& root) {
    SIMDJSON_TRY(parser_.iterate(text_).get(document_));
    json::value value;
    SIMDJSON_TRY(document_.get_value().get(value));
    const simdjson::error_code error = Convert(value, 0, root);
    if (const char* at = nullptr; document_.current_location().get(at) == simdjson::SUCCESS) MoveTo(at);
    return error == simdjson::SUCCESS && !document_.at_end() ? simdjson::TRAILING_CONTENT : error;
  }

  int line() const { return line_; }

 private:
  void MoveTo(const char* at) {
    if (at <= counted_to_ || at > text_.data() + text_.size()) return;
    line_ += static_cast<int>(std::count(counted_to_, at, '\n'));
    counted_to_ = at;
  }

  simdjson::error_code Convert(json::value value, int depth, Value& out) {
    if (depth > kDeepestDocument || ++values_ > kMostDocumentValues) return simdjson::CAPACITY;
    const std::string_view token = absl::StripAsciiWhitespace(value.raw_json_token());
    MoveTo(token.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): only a position
    out.line = line_;
    if (token.starts_with('{')) return ConvertObject(value, depth, out);
    if (token.starts_with('[')) return ConvertArray(value, depth, out);
    if (token.empty() || token.find_first_of("]},:") == 0) return simdjson::TAPE_ERROR;
    std::string_view text = token;
    if (token.starts_with('"')) SIMDJSON_TRY(value.get_string().get(text));
    out.kind = token == "null" ? Value::Kind::kNull : Value::Kind::kScalar;
    out.text = text;
    return simdjson::SUCCESS;
  }

  simdjson::error_code ConvertObject(json::value value, int depth, Value& out) {
    out.kind = Value::Kind::kMap;
    out.text = "{...}";
    json::object object;
    SIMDJSON_TRY(value.get_object().get(object));
    for (auto entry : object) {
      std::string_view key;
      json::value item;
      SIMDJSON_TRY(entry.unescaped_key().get(key));
      SIMDJSON_TRY(entry.value().get(item));
      SIMDJSON_TRY(Convert(item, depth + 1, out.items.emplace_back(Value{.key = std::string(key)})));
    }
    return simdjson::SUCCESS;
  }

  simdjson::error_code ConvertArray(json::value value, int depth, Value& out) {
    out.kind = Value::Kind::kList;
    out.text = "[...]";
    json::array array;
    SIMDJSON_TRY(value.get_array().get(array));
    for (auto entry : array) {
      json::value item;
      SIMDJSON_TRY(entry.get(item));
      const bool joined = IsJoined(text_, item.raw_json_token().begin() - text_.data());
      SIMDJSON_TRY(Convert(item, depth + 1, out.items.emplace_back(Value{.joined = joined})));
    }
    return simdjson::SUCCESS;
  }

  simdjson::padded_string text_;
  json::parser parser_;
  json::document document_;
  const char* counted_to_;
  int line_ = 1;
  int values_ = 0;
};

std::string_view Cause(simdjson::error_code error) {
  switch (error) {
    case simdjson::EMPTY:
      return "the file is empty";
    case simdjson::SCALAR_DOCUMENT_AS_VALUE:
      return "it does not start with a brace or a bracket";
    case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
      return "it does not end with the brace or bracket that closes it";
    case simdjson::UNCLOSED_STRING:
    case simdjson::UNESCAPED_CHARS:
      return "a string lacks its closing quote";
    case simdjson::STRING_ERROR:
      return "a string holds a backslash that is not doubled";
    case simdjson::TRAILING_CONTENT:
      return "more text follows the closing brace";
    default:
      return "look for a comment, or a missing or extra comma, quote or bracket";
  }
}

}  // namespace

absl::StatusOr<Value> ParseJson(std::string_view file, std::string_view text) {
  JsonReader reader(text);
  Value root;
  const simdjson::error_code error = reader.Read(root);
  if (error == simdjson::SUCCESS) {
    RETURN_IF_ERROR(RefuseThousandsMarks(file, root));
    return root;
  }
  if (error == simdjson::CAPACITY) {
    return OverLimit(file, ": may hold at most ", kMostDocumentValues, " values, nested ", kDeepestDocument, " deep");
  }
  // The checks of the whole text come first, and know no line.
  const std::string line = reader.line() > 1 ? absl::StrCat(":", reader.line()) : "";
  return BadInput(file, line, ": not valid JSON: ", Cause(error));
}

}  // namespace orrery
