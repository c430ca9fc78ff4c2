#include "engine/training/settings_file.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/document/document.h"

namespace orrery::training {
namespace {

std::string SectionsOf(const std::vector<Key>& keys) {
  std::vector<std::string_view> sections = {"name"};
  for (const Key& key : keys) {
    if (std::ranges::count(sections, key.section) == 0) sections.push_back(key.section);
  }
  return absl::StrJoin(sections, ", ");
}

absl::Status ReadSection(std::string_view file, const Value& section, std::vector<Key>& keys) {
  std::vector<std::string_view> names;
  for (const Key& key : keys) {
    if (SameName(key.section, section.key)) names.push_back(key.name);
  }
  if (names.empty()) return BadInput(section.Place(file), ": is not one of ", SectionsOf(keys));
  if (section.kind != Value::Kind::kMap && section.kind != Value::Kind::kNull) {
    return BadInput(section.Place(file), ": needs keys below it: ", absl::StrJoin(names, ", "));
  }
  for (const Value& entry : section.items) {
    const auto key = std::ranges::find_if(
        keys, [&](const Key& k) { return SameName(k.section, section.key) && SameName(k.name, entry.key); });
    if (key == keys.end()) return BadInput(entry.Place(file), ": is not one of ", absl::StrJoin(names, ", "));
    const auto text_of = [](std::string* out, const Value& item) { *out += item.text; };
    RETURN_IF_ERROR(At(entry.Place(file), key->read(absl::StrJoin(entry.AsList(), ", ", text_of))));
    key->required = false;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadSettings(std::string_view file, std::string_view text, std::vector<Key> keys, std::string& name) {
  ASSIGN_OR_RETURN(const Value root, ParseYaml(file, text));
  if (root.kind != Value::Kind::kMap) return BadInput(file, ": needs sections such as ", SectionsOf(keys));
  for (const Value& section : root.items) {
    if (SameName(section.key, "name")) {
      name = section.text;
    } else {
      RETURN_IF_ERROR(ReadSection(file, section, keys));
    }
  }
  for (const Key& key : keys) {
    if (key.required) return BadInput(file, ": the section ", key.section, " lacks ", key.name);
  }
  return absl::OkStatus();
}

}  // namespace orrery::training
