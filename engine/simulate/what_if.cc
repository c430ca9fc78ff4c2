#include "engine/simulate/what_if.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/wire/spread.h"
#include "engine/cluster/fabric/domains.h"
#include "engine/simulate/seeds.h"

namespace orrery::simulate {
namespace {

struct Upgrade {
  std::string name;
  std::function<void(Scenario&)> apply;
};

// By node: the fewest links to a host.
std::vector<uint32_t> Levels(const Fabric& fabric) {
  std::vector<uint32_t> levels;
  levels.reserve(fabric.node_count());
  for (const bool is_switch : fabric.is_switch) levels.push_back(is_switch ? kMostNodes : 0);
  for (bool changed = true; changed;) {
    changed = false;
    for (const Cable& cable : fabric.cables) {
      const uint32_t nearer = std::min(levels[cable.a], levels[cable.b]);
      uint32_t& further = levels[cable.a] > nearer ? levels[cable.a] : levels[cable.b];
      changed |= further > nearer + 1;
      further = std::min(further, nearer + 1);
    }
  }
  return levels;
}

void AddFabricUpgrades(const Fabric& fabric, std::vector<Upgrade>& upgrades) {
  const std::vector<uint32_t> levels = Levels(fabric);
  Fabric with_domains = fabric;
  with_domains.domain = DetectDomain(fabric).value_or(Domain());
  const std::vector<bool> local = LocalCables(with_domains);
  std::map<std::string, std::vector<size_t>> cables_at;
  for (size_t i = 0; i < fabric.cables.size(); ++i) {
    const auto [low, high] = std::minmax(levels[fabric.cables[i].a], levels[fabric.cables[i].b]);
    const std::string where = high == 0     ? "between GPUs"
                              : low == high ? absl::StrCat("among the switches of level ", low)
                              : low > 0     ? absl::StrCat("between switch levels ", low, " and ", high)
                              : local[i]    ? "inside each host"
                                            : "from each GPU to the network";
    cables_at[where].push_back(i);
  }
  for (const auto& [where, cables] : cables_at) {
    upgrades.emplace_back("twice the bandwidth " + where, [cables](Scenario& scenario) {
      for (const size_t i : cables) scenario.fabric->cables[i].bits_per_second *= 2;
    });
  }
  if (cables_at.size() < 2) return;
  upgrades.emplace_back("twice the bandwidth everywhere", [](Scenario& scenario) {
    for (Cable& cable : scenario.fabric->cables) cable.bits_per_second *= 2;
  });
}

void HalveLatency(Scenario& scenario) {
  for (NetworkDimension& dimension : scenario.grid) dimension.latency_ns /= 2;
  if (!scenario.fabric) return;
  for (Cable& cable : scenario.fabric->cables) cable.delay_ns /= 2;
}

std::vector<Upgrade> UpgradesOf(const Scenario& scenario) {
  std::vector<Upgrade> upgrades = {{"GPUs twice as fast", [](Scenario& changed) { changed.compute_scale /= 2; }}};
  if (scenario.measured) return upgrades;
  if (scenario.fabric) AddFabricUpgrades(*scenario.fabric, upgrades);
  for (size_t d = 0; d < scenario.grid.size(); ++d) {
    upgrades.emplace_back(absl::StrCat("twice the bandwidth in dimension ", d),
                          [d](Scenario& changed) { changed.grid[d].bytes_per_ns *= 2; });
  }
  upgrades.emplace_back("half the latency", HalveLatency);
  return upgrades;
}

}  // namespace

absl::Status TryUpgrades(const Scenario& scenario, uint64_t max_events, const JobContext& context, Warnings& warnings,
                         v1::SimulateResult& result) {
  if (scenario.measured)
    warnings.Add("`what_if` cannot change a measured network; describe one with `fabric` or `cluster`");
  const uint32_t seeds = std::max(1, result.spread().step_ms_size());
  const double own_ms = seeds > 1 ? result.spread().mean_ms() : result.step_ms();
  std::map<std::pair<double, std::string>, v1::Spread> steps;
  for (const Upgrade& upgrade : UpgradesOf(scenario)) {
    Scenario changed = scenario;
    upgrade.apply(changed);
    ASSIGN_OR_RETURN(changed, WithTrunks(std::move(changed)));
    ASSIGN_OR_RETURN(const v1::Spread spread,
                     SpreadOver(seeds, changed, std::nullopt, max_events, context, "with " + upgrade.name));
    steps[{spread.mean_ms(), upgrade.name}] = spread;
  }
  for (const auto& [step, spread] : steps) {
    v1::Upgrade& upgrade = *result.add_upgrades();
    upgrade.set_change(step.second);
    upgrade.set_step_ms(spread.mean_ms());
    if (seeds > 1) *upgrade.mutable_spread() = spread;
    upgrade.set_within_spread(seeds > 1 && Overlap(spread, result.spread()));
    upgrade.set_saving(own_ms > 0 && !upgrade.within_spread() ? 1 - spread.mean_ms() / own_ms : 0);
  }
  return absl::OkStatus();
}

}  // namespace orrery::simulate
