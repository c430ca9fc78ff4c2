#include "engine/training/dispatch.h"

#include <algorithm>

namespace orrery::training {
namespace {

// When `drawn` of `items` are drawn without replacement.
double PlacesHit(int64_t items, int64_t drawn, double places) {
  double missed = 1;
  for (int64_t i = 0; i < drawn; ++i)
    missed *= std::max(0.0, 1 - static_cast<double>(items) / places / static_cast<double>(items - i));
  return places * (1 - missed);
}

}  // namespace

double PlacesReached(const Experts& experts, int64_t places) {
  const double open = places < experts.groups
                          ? PlacesHit(experts.groups, experts.active_groups, static_cast<double>(places))
                          : static_cast<double>(places * experts.active_groups) / static_cast<double>(experts.groups);
  return PlacesHit(experts.count / experts.groups * experts.active_groups, experts.active, open);
}

double CopiesSent(const Experts& experts, const Recipe& recipe) {
  const Layout& layout = recipe.layout;
  if (layout.dispatcher == Dispatcher::kAllToAll) return static_cast<double>(experts.active);
  const Hardware& hardware = recipe.hardware;
  const uint32_t together = std::max(SegmentOf(hardware, layout.world()) / layout.etp, 1U);
  const double gpus = PlacesReached(experts, layout.ep);
  if (layout.ep <= together) return gpus;
  const double network_share = std::min(1.0, hardware.host_network_rate / hardware.host_gpus / hardware.link_rate);
  return std::max(PlacesReached(experts, (layout.ep + together - 1) / together), gpus * network_share);
}

}  // namespace orrery::training
