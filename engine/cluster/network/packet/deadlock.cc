#include "engine/cluster/network/packet/deadlock.h"

#include <algorithm>
#include <map>

namespace orrery::cluster::packet {

std::vector<NodeId> FindPauseCycle(const Wiring& wiring) {
  const auto stuck = [&](LinkId link) {
    const Channel& channel = wiring.channels()[link];
    return channel.open_at == kForever && channel.from->is_switch;
  };
  // A link stays paused only while packets that came over it wait for another, and at rest that one is paused too.
  std::map<LinkId, LinkId> waits_for;
  for (const LinkId link : wiring.used_links()) {
    if (!stuck(link)) continue;
    wiring.channels()[link].queue.ForEach([&](const Packet& packet) {
      if (const LinkId came_over = packet.hop[-1].link; stuck(came_over)) waits_for.try_emplace(came_over, link);
    });
  }
  while (!waits_for.empty()) {
    std::vector<LinkId> trail = {waits_for.begin()->first};
    while (const auto next = waits_for.extract(trail.back())) trail.push_back(next.mapped());
    std::vector<NodeId> cycle;
    for (auto link = std::ranges::find(trail, trail.back()); link + 1 != trail.end(); ++link) {
      cycle.push_back(wiring.channels()[*link].from->id);
    }
    std::ranges::rotate(cycle, std::ranges::min_element(cycle));
    if (!cycle.empty()) return cycle;
  }
  return {};
}

}  // namespace orrery::cluster::packet
