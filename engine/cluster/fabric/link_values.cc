#include "engine/cluster/fabric/link_values.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/cluster/fabric/dimension.h"
#include "engine/cluster/fabric/fabric.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {

absl::StatusOr<double> ParseLinkRate(std::string_view text) {
  constexpr double kSlowest = 1e3;
  constexpr double kFastest = 1e18;
  absl::StatusOr<double> rate = ParseBitsPerSecond(text);
  if (rate.ok() && *rate >= kSlowest && *rate <= kFastest) return rate;
  return BadInput(Quoted(text), " is not a rate with a unit, such as 400Gbps, from 1kbps to 1000000Tbps");
}

absl::StatusOr<double> ParseLinkDelay(std::string_view text) {
  absl::StatusOr<double> delay = ParseNanos(text);
  if (delay.ok() && *delay <= kLongestLinkDelayNs) return delay;
  return BadInput(Quoted(text), " is not a delay with a unit, such as 1us, from 0 to 1000s");
}

absl::StatusOr<bool> IsAdaptive(std::string_view routing) {
  if (FoldedName(routing) == "adaptive") return true;
  if (FoldedName(routing) == "ecmp") return false;
  return BadInput(Quoted(routing), " is not adaptive or ecmp");
}

absl::StatusOr<std::vector<uint32_t>> ParseShape(std::string_view text) {
  std::vector<uint32_t> sizes;
  const std::string plain = absl::StrReplaceAll(text, {{"X", "x"}, {"×", "x"}});
  for (const std::string_view piece : absl::StrSplit(plain, 'x')) {
    const absl::StatusOr<int64_t> size = ParseWhole(piece, 1, UINT32_MAX);
    if (!size.ok()) return BadInput(Quoted(text), " is not a size above 0, or sizes such as 4x4x8");
    sizes.push_back(static_cast<uint32_t>(*size));
  }
  RETURN_IF_ERROR(PointCount(sizes).status());
  return sizes;
}

std::string ShapeText(std::span<const uint32_t> sizes) { return absl::StrJoin(sizes, "x"); }

absl::StatusOr<uint32_t> PointCount(std::span<const uint32_t> sizes) {
  if (sizes.size() > kMostDimensions) {
    return OverLimit(sizes.size(), " dimensions are past the limit of ", kMostDimensions);
  }
  uint64_t points = 1;
  for (const uint32_t size : sizes) {
    points *= size;
    if (points > kMostHosts) return OverLimit(ShapeText(sizes), " is past the limit of ", kMostHosts, " ranks");
  }
  return static_cast<uint32_t>(points);
}

}  // namespace orrery::cluster
