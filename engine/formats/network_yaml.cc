#include "engine/formats/network_yaml.h"

#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

constexpr std::array<std::string_view, 3> kWirings = {"Ring", "FullyConnected", "Switch"};
constexpr std::array<std::string_view, 4> kYamlKeys = {"topology", "npus_count", "bandwidth", "latency"};

// The file's GB is 2^30 bytes. The order of operations is ASTRA-sim's, so that times round alike.
double BytesPerNs(double bandwidth) { return bandwidth * 0x1p30 / 1e9; }

// The number that the file held: dividing back alone can be off in the last digit.
double BandwidthOf(double bytes_per_ns) {
  const double guess = bytes_per_ns * 1e9 / 0x1p30;
  const double rounded = ParseNumber(absl::StrFormat("%.15g", guess), 0, HUGE_VAL).value_or(guess);
  for (const double candidate : {rounded, guess, std::nextafter(guess, 0), std::nextafter(guess, HUGE_VAL)}) {
    if (BytesPerNs(candidate) == bytes_per_ns) return candidate;
  }
  return guess;
}

absl::StatusOr<Wiring> ParseWiring(std::string_view name) {
  for (size_t i = 0; i < kWirings.size(); ++i) {
    if (SameName(name, kWirings[i])) return static_cast<Wiring>(i);
  }
  return BadInput(Quoted(name), " is not a topology; choose from ", absl::StrJoin(kWirings, ", "));
}

}  // namespace

bool LooksLikeNetworkYaml(std::string_view text) {
  for (std::string_view line : absl::StrSplit(text, absl::ByAnyChar("\n{,"))) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const std::string key = absl::StrJoin(absl::StrSplit(line.substr(0, colon), absl::ByAnyChar("\"'")), "");
    for (const std::string_view known : kYamlKeys) {
      if (SameName(key, known)) return true;
    }
  }
  return false;
}

absl::StatusOr<std::vector<NetworkDimension>> ParseNetworkYaml(std::string_view file, std::string_view text) {
  ASSIGN_OR_RETURN(const Value root, ParseYaml(file, text));
  std::array<std::span<const Value>, kYamlKeys.size()> lists;
  std::array<std::string, kYamlKeys.size()> places;
  for (size_t i = 0; i < kYamlKeys.size(); ++i) {
    const Value* list = root.Find(kYamlKeys[i]);
    if (list == nullptr || list->AsList().empty()) return BadInput(file, ": lacks the list '", kYamlKeys[i], "'");
    lists[i] = list->AsList();
    places[i] = list->Place(file);
    if (lists[i].size() != lists[0].size()) {
      return BadInput(places[i], ": has ", Counted(lists[i].size(), "entry", "entries"), ", but topology has ",
                      lists[0].size(), "; each list needs one for each dimension");
    }
  }
  std::vector<NetworkDimension> grid(lists[0].size());
  for (size_t d = 0; d < grid.size(); ++d) {
    ASSIGN_OR_RETURN(grid[d].wiring, At(places[0], ParseWiring(lists[0][d].text)));
    ASSIGN_OR_RETURN(grid[d].size, At(places[1], ParseWhole(lists[1][d].text, 1, UINT32_MAX)));
    ASSIGN_OR_RETURN(const double bandwidth, At(places[2], ParseNumber(lists[2][d].text, 1e-6, 1e12)));
    grid[d].bytes_per_ns = BytesPerNs(bandwidth);
    ASSIGN_OR_RETURN(grid[d].latency_ns, At(places[3], ParseNumber(lists[3][d].text, 0, kLongestLinkDelayNs)));
  }
  RETURN_IF_ERROR(At(places[1], PointCount(SizesOf(grid)).status()));
  return grid;
}

std::string WriteNetworkYaml(std::span<const NetworkDimension> grid) {
  std::array<std::vector<std::string>, kYamlKeys.size()> lists;
  for (const NetworkDimension& dimension : grid) {
    lists[0].emplace_back(WiringName(dimension.wiring));
    lists[1].push_back(absl::StrCat(dimension.size));
    lists[2].push_back(ExactText(BandwidthOf(dimension.bytes_per_ns)));
    lists[3].push_back(ExactText(dimension.latency_ns));
  }
  std::string text;
  for (size_t i = 0; i < kYamlKeys.size(); ++i)
    absl::StrAppend(&text, kYamlKeys[i], ": [ ", absl::StrJoin(lists[i], ", "), " ]\n");
  return text;
}

std::vector<uint32_t> SizesOf(std::span<const NetworkDimension> grid) {
  std::vector<uint32_t> sizes;
  for (const NetworkDimension& dimension : grid) sizes.push_back(dimension.size);
  return sizes;
}

std::string_view WiringName(Wiring wiring) { return kWirings[static_cast<size_t>(wiring)]; }

}  // namespace orrery::cluster
