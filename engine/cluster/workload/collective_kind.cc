#include "engine/cluster/workload/collective_kind.h"

#include <array>
#include <string>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::cluster {
namespace {

constexpr std::array<std::string_view, kCollectiveKindCount> kNames = {
    "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce", "gather", "scatter", "barrier"};

}  // namespace

std::string_view NameOf(CollectiveKind kind) { return kNames[static_cast<size_t>(kind)]; }

absl::StatusOr<CollectiveKind> ParseCollectiveKind(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (FoldedName(name) == FoldedName(kNames[i])) return static_cast<CollectiveKind>(i);
  }
  return BadInput(Quoted(name), " is not a collective; choose from ", absl::StrJoin(kNames, ", "));
}

double BusFactor(CollectiveKind kind, int64_t members) {
  const double others = static_cast<double>(members - 1) / static_cast<double>(members);
  switch (kind) {
    case CollectiveKind::kAllReduce:
      return 2 * others;
    case CollectiveKind::kBroadcast:
    case CollectiveKind::kReduce:
      return 1;
    case CollectiveKind::kBarrier:
      return 0;
    default:
      return others;
  }
}

}  // namespace orrery::cluster
