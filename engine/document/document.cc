#include "engine/document/document.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"

namespace orrery {
namespace {

size_t LeadingDigits(std::string_view text) {
  return std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin();
}

// Whether two or more joined items could be one number, such as 1,234,567.8.
bool CouldBeGrouped(std::span<const Value> run) {
  const std::string& first = run[0].text;
  if (run.size() < 2 || first.size() > 3 || LeadingDigits(first) < first.size() || first.starts_with('0')) return false;
  for (size_t i = 1; i < run.size(); ++i) {
    if (LeadingDigits(run[i].text) != 3 || (i + 1 < run.size() && run[i].text.size() > 3)) return false;
  }
  return true;
}

// The first run of joined items that is rather one number than several.
std::span<const Value> GroupedNumberIn(std::span<const Value> items) {
  std::span<const Value> first;
  bool commas_separate = false;  // even without a space after them
  for (size_t start = 0, end = 0; start < items.size(); start = end) {
    for (end = start + 1; end < items.size() && items[end].joined; ++end) {
      // No number of its own is written like 024.
      if (items[end].text.starts_with('0') && LeadingDigits(items[end].text) > 1) return items.subspan(end - 1, 2);
    }
    const std::span<const Value> run = items.subspan(start, end - start);
    if (run.size() == 1) continue;
    commas_separate |= run.size() == items.size() || !CouldBeGrouped(run);
    if (first.empty()) first = run;
  }
  return commas_separate ? std::span<const Value>() : first;
}

}  // namespace

bool IsJoined(std::string_view text, size_t offset) {
  return offset >= 2 && offset < text.size() && text[offset - 1] == ',' && absl::ascii_isdigit(text[offset - 2]);
}

absl::Status RefuseThousandsMarks(std::string_view file, const Value& value) {
  if (const std::span<const Value> number = GroupedNumberIn(value.items); !number.empty()) {
    const std::string written =
        absl::StrJoin(number, ",", [](std::string* out, const Value& item) { *out += item.text; });
    return BadInput(value.Place(file), ": ", Quoted(written), " could be one number or several; write numbers without ",
                    "thousands marks, and a space after each comma");
  }
  for (const Value& item : value.items) RETURN_IF_ERROR(RefuseThousandsMarks(file, item));
  return absl::OkStatus();
}

const Value* Value::Find(std::string_view name) const {
  const Value* found = nullptr;
  for (const Value& item : items) {
    if (SameName(item.key, name)) found = &item;
  }
  return found;
}

std::span<const Value> Value::AsList() const {
  if (kind == Kind::kList || kind == Kind::kNull) return items;
  return {this, 1};
}

std::string Value::Place(std::string_view file) const {
  constexpr size_t kLongestKey = 60;
  return absl::StrCat(file, ":", line, key.empty() || key.size() > kLongestKey ? "" : ": " + key);
}

absl::StatusOr<Value> ParseJsonObject(std::string_view file, std::string_view text) {
  ASSIGN_OR_RETURN(Value root, ParseJson(file, text));
  if (root.kind != Value::Kind::kMap) return BadInput(file, ": must hold one JSON object, in braces");
  return root;
}

}  // namespace orrery
