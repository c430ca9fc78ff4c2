#include "engine/formats/logical_topology.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

// The two factors that differ least, ascending.
std::vector<uint32_t> TwoFactors(uint32_t product) {
  uint32_t low = 1;
  for (uint32_t factor = 2; factor * factor <= product; ++factor) {
    if (product % factor == 0) low = factor;
  }
  return {low, product / low};
}

std::vector<uint32_t> ThreeFactors(uint32_t product) {
  std::vector<uint32_t> best = {1, 1, product};
  for (uint32_t low = 1; low * low * low <= product; ++low) {
    if (product % low != 0) continue;
    const std::vector<uint32_t> rest = TwoFactors(product / low);
    if (rest[0] >= low && rest[1] - low < best[2] - best[0]) best = {low, rest[0], rest[1]};
  }
  return best;
}

// It becomes part of a folder's name.
std::string SafeStem(std::string_view path) {
  constexpr size_t kLongest = 100;
  const std::string_view name = path.substr(path.find_last_of("/\\") + 1);
  std::string stem(name.substr(0, std::min(name.rfind('.'), kLongest)));
  for (char& c : stem) {
    if (!absl::ascii_isalnum(c) && c != '-' && c != '.') c = '_';
  }
  return stem;
}

}  // namespace

std::vector<uint32_t> LogicalTopology::SizesFor(uint32_t world) const {
  if (!sizes.empty()) return sizes;
  if (automatic_dimensions == 3) return ThreeFactors(world);
  if (automatic_dimensions == 2) return TwoFactors(world);
  return {world};
}

absl::StatusOr<LogicalTopology> ParseTopoFlag(std::string_view text) {
  LogicalTopology topology{.source = "`topo`"};
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (std::string_view shape = lower; absl::ConsumePrefix(&shape, "dims:")) {
    topology.label = "dims";
    ASSIGN_OR_RETURN(topology.sizes, At("`topo`", ParseShape(shape)));
    return topology;
  }
  for (const int count : {1, 2, 3}) {
    if (lower != absl::StrCat("auto:", count, "d")) continue;
    topology.label = absl::StrCat("auto", count, "d");
    topology.automatic_dimensions = count;
    return topology;
  }
  return BadInput("`topo`: ", Quoted(text), " is not auto:1d, auto:2d, auto:3d, dims:4x4x8 or file:PATH");
}

absl::StatusOr<LogicalTopology> ParseLogicalTopologyFile(std::string_view file, std::string_view text) {
  ASSIGN_OR_RETURN(const Value root, ParseJsonObject(file, text));
  const Value* list = root.Find("logical-dims");
  if (list == nullptr || list->AsList().empty()) return BadInput(file, ": lacks the list 'logical-dims'");
  LogicalTopology topology{.source = std::string(file), .label = "file_" + SafeStem(file)};
  for (const Value& item : list->AsList()) {
    ASSIGN_OR_RETURN(const int64_t size, At(list->Place(file), ParseWhole(item.text, 1, UINT32_MAX)));
    topology.sizes.push_back(static_cast<uint32_t>(size));
  }
  RETURN_IF_ERROR(At(list->Place(file), PointCount(topology.sizes).status()));
  return topology;
}

std::string WriteLogicalTopologyFile(std::span<const uint32_t> sizes) {
  return absl::StrCat(R"({"logical-dims": [")", absl::StrJoin(sizes, R"(", ")"), "\"]}\n");
}

}  // namespace orrery::cluster
