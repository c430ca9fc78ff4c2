#include "engine/cluster/simulation/interconnect.h"

#include <algorithm>
#include <tuple>

#include "base/status.h"
#include "engine/cluster/routing/ecmp_router.h"
#include "engine/cluster/routing/grid_router.h"

namespace orrery::cluster {
namespace {

absl::StatusOr<std::unique_ptr<Router>> MakeRouter(const Scenario& scenario) {
  std::unique_ptr<Router> router;
  if (scenario.fabric) {
    router = std::make_unique<EcmpRouter>(*scenario.fabric, std::pair<NodeId, NodeId>(), scenario.seed);
  } else {
    const bool uncongested = scenario.backend == Backend::kAnalytical && !scenario.congestion_aware;
    router = std::make_unique<GridRouter>(scenario.grid, uncongested && scenario.conventions.lowest_dimension_only);
  }
  for (const SlowLink& slow : scenario.slow_links) RETURN_IF_ERROR(router->SlowDown(slow.a, slow.b, slow.factor));
  return router;
}

}  // namespace

absl::StatusOr<Interconnect> Interconnect::Of(const Scenario& scenario) {
  Interconnect interconnect{.model = scenario.measured.get()};
  if (scenario.measured) return interconnect;
  ASSIGN_OR_RETURN(interconnect.router, MakeRouter(scenario));
  if (scenario.nccl) interconnect.nccl = std::make_unique<NcclModel>(scenario, *interconnect.router);
  if (scenario.backend == Backend::kAnalytical) interconnect.model = interconnect.nccl.get();
  return interconnect;
}

std::vector<LinkOutcome> Interconnect::UsedLinks(const std::vector<double>& bytes_by_link, size_t most) const {
  const std::span<const Link> links = router->links();
  std::vector<LinkId> ids;
  for (LinkId id = 0; id < bytes_by_link.size(); ++id) {
    if (bytes_by_link[id] > 0) ids.push_back(id);
  }
  if (ids.size() > most) {
    const auto order = [&](LinkId id) {
      return std::tuple(-bytes_by_link[id] / links[id].bytes_per_ns, links[id].from, links[id].to);
    };
    std::ranges::partial_sort(ids, ids.begin() + static_cast<ptrdiff_t>(most), {}, order);
    ids.resize(most);
  }
  std::vector<LinkOutcome> used;
  used.reserve(ids.size());
  for (const LinkId id : ids)
    used.push_back({links[id], router->IsSwitch(links[id].from), router->IsSwitch(links[id].to), bytes_by_link[id]});
  return used;
}

}  // namespace orrery::cluster
