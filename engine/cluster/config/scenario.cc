#include "engine/cluster/config/scenario.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/cluster/fabric/trunks.h"
#include "engine/cluster/routing/ecmp_router.h"
#include "engine/core/random.h"

namespace orrery::cluster {
namespace {

using Ends = std::pair<NodeId, NodeId>;

std::vector<SlowLink> SlowTrunks(const Scenario& scenario, const std::vector<NodeId>& first_twins,
                                 const std::vector<Cable>& trunks) {
  std::map<Ends, double> factors;
  for (const SlowLink& slow : scenario.slow_links) factors[std::minmax(slow.a, slow.b)] = slow.factor;
  std::map<Ends, double> lost_rates;
  for (const Cable& cable : scenario.fabric->cables) {
    const auto slow = factors.find(std::minmax(cable.a, cable.b));
    if (slow == factors.end()) continue;
    lost_rates[std::minmax(first_twins[cable.a], first_twins[cable.b])] +=
        cable.bits_per_second * (1 - 1 / slow->second);
  }
  std::vector<SlowLink> slow_trunks;
  for (const Cable& trunk : trunks) {
    const auto lost = lost_rates.find(std::minmax(trunk.a, trunk.b));
    if (lost != lost_rates.end())
      slow_trunks.push_back({trunk.a, trunk.b, 1 / (1 - lost->second / trunk.bits_per_second)});
  }
  return slow_trunks;
}

}  // namespace

absl::StatusOr<Scenario> WithTrunks(Scenario scenario) {
  if (!scenario.fabric) return scenario;
  Fabric& fabric = *scenario.fabric;
  const Spreading spreading{.first_tier = scenario.nccl.has_value(),
                            .upper_tiers = fabric.adaptive && scenario.backend != Backend::kPacket};
  if (!spreading.first_tier && !spreading.upper_tiers) return scenario;
  const std::vector<NodeId> first_twins = FirstTwins(fabric, spreading);
  std::vector<Cable> trunks = Trunks(fabric, first_twins);
  if (trunks == fabric.cables) return scenario;
  if (!scenario.slow_links.empty()) {
    EcmpRouter router(fabric);
    for (const SlowLink& slow : scenario.slow_links) RETURN_IF_ERROR(router.SlowDown(slow.a, slow.b, slow.factor));
    scenario.slow_links = SlowTrunks(scenario, first_twins, trunks);
  }
  fabric.cables = std::move(trunks);
  return scenario;
}

Scenario Redrawn(Scenario scenario, uint32_t seed) {
  // 40 cm of fibre, and never enough to matter by itself.
  constexpr double kMostJitterNs = 2;
  constexpr double kMostJitterShare = 0.002;
  if (seed == 0) return scenario;
  scenario.seed = seed;
  Random random(seed);
  const auto jitter = [&](double& ns) {
    ns += (2 * random.Uniform() - 1) * std::min(kMostJitterNs, kMostJitterShare * ns);
  };
  for (NetworkDimension& dimension : scenario.grid) jitter(dimension.latency_ns);
  if (!scenario.fabric) return scenario;
  for (Cable& cable : scenario.fabric->cables) jitter(cable.delay_ns);
  return scenario;
}

}  // namespace orrery::cluster
