#include "engine/formats/chakra/groups.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

absl::StatusOr<std::vector<Rank>> ParseMembers(const Value& list) {
  std::vector<Rank> members;
  for (const Value& item : list.AsList()) {
    ASSIGN_OR_RETURN(const int64_t rank, ParseWhole(item.text, 0, kLargestWorld - 1));
    members.push_back(static_cast<Rank>(rank));
  }
  std::vector<Rank> sorted = members;
  std::ranges::sort(sorted);
  const auto repeated = std::ranges::adjacent_find(sorted);
  if (repeated != sorted.end()) return BadInput("lists rank ", *repeated, " twice");
  return members;
}

}  // namespace

absl::StatusOr<GroupDefinitions> ParseGroupsFile(std::string_view file, std::string_view text) {
  ASSIGN_OR_RETURN(const Value root, ParseJsonObject(file, text));
  GroupDefinitions groups;
  for (const Value& entry : root.items) {
    const std::string place = absl::StrCat(file, ":", entry.line, ": group ", Quoted(entry.key));
    ASSIGN_OR_RETURN(std::vector<Rank> members, At(place, ParseMembers(entry)));
    if (members.empty()) return BadInput(place, " has no ranks");
    const std::string name(absl::StripAsciiWhitespace(entry.key));
    if (!groups.emplace(name, GroupDefinition{std::string(file), std::move(members)}).second) {
      return BadInput(place, " is defined twice");
    }
  }
  return groups;
}

absl::Status AddMetadataGroups(std::string_view file, std::string_view values, GroupDefinitions& groups) {
  // The JSON is the only string in a Python list: ['...']
  constexpr size_t kWrapping = 2;
  if (values.find("pg_name") == std::string_view::npos) return absl::OkStatus();
  const std::string json = ToValidUtf8(values.substr(kWrapping, values.size() - 2 * kWrapping));
  ASSIGN_OR_RETURN(const Value root, ParseJson("its list of groups", json));
  for (const Value& entry : root.AsList()) {
    const Value* name = entry.Find("pg_name");
    const Value* ranks = entry.Find("ranks");
    if (name == nullptr || ranks == nullptr) continue;
    ASSIGN_OR_RETURN(std::vector<Rank> members, At("group " + Quoted(name->text), ParseMembers(*ranks)));
    const Value* description = entry.Find("pg_desc");
    groups[name->text] = {std::string(file), std::move(members), description != nullptr ? description->text : ""};
  }
  return absl::OkStatus();
}

}  // namespace orrery::cluster
