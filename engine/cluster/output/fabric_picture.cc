#include "engine/cluster/output/fabric_picture.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "engine/report/fabric_chart.h"

namespace orrery::cluster {
namespace {

// Switches that are further from a GPU, or cut off, share the top row.
constexpr uint32_t kTopTier = 5;

std::vector<uint32_t> TiersOf(const Fabric& fabric) {
  std::vector<uint32_t> tiers(fabric.node_count());
  for (NodeId node = 0; node < fabric.node_count(); ++node) tiers[node] = fabric.is_switch[node] ? kTopTier : 0;
  for (uint32_t round = 1; round < kTopTier; ++round) {
    for (const Cable& cable : fabric.cables) {
      tiers[cable.a] = std::min(tiers[cable.a], tiers[cable.b] + 1);
      tiers[cable.b] = std::min(tiers[cable.b], tiers[cable.a] + 1);
    }
  }
  return tiers;
}

}  // namespace

std::string DrawFabric(const Fabric& fabric, std::span<const LinkOutcome> used, Nanos wall) {
  const std::vector<uint32_t> tiers = TiersOf(fabric);
  // A switch whose cables have gone into its twin's trunks is left out.
  std::vector<bool> cabled = fabric.is_switch;
  cabled.flip();
  for (const Cable& cable : fabric.cables) cabled[cable.a] = cabled[cable.b] = true;
  report::FabricChart chart;
  std::vector<report::Spot> spots(fabric.node_count());
  for (uint32_t tier = 0; tier <= kTopTier; ++tier) {
    const auto row = static_cast<uint32_t>(chart.tiers.size());
    uint32_t count = 0;
    for (NodeId node = 0; node < fabric.node_count(); ++node) {
      if (tiers[node] == tier && cabled[node]) spots[node] = {row, count++};
    }
    if (count == 0) continue;
    chart.tiers.push_back({tier == 0 ? Counted(count, "GPU") : Counted(count, "switch", "switches"), count});
  }
  for (const Cable& cable : fabric.cables) chart.links.push_back({spots[cable.a], spots[cable.b]});
  for (const LinkOutcome& one : used) {
    const double load = one.bytes / one.link.bytes_per_ns / static_cast<double>(std::max<Nanos>(wall, 1));
    chart.links.push_back({spots[one.link.from], spots[one.link.to], load});
  }
  return RenderSvg(chart);
}

}  // namespace orrery::cluster
