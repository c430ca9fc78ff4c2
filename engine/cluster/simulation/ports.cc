#include "engine/cluster/simulation/ports.h"

#include <algorithm>
#include <cmath>

#include "engine/cluster/network/network.h"

namespace orrery::cluster {

uint32_t Ports::Start(Nanos now, Rank rank, const Cost& cost, uint32_t owner) {
  // Such a trickle neither gives way nor makes another wait.
  constexpr double kLeastDemand = 0.005;
  const auto transfer_ns = static_cast<double>(cost.time - cost.tail);
  uint32_t parts = 0;
  for (uint32_t tier = 0; tier < kPortCount; ++tier) {
    const PortUse& use = cost.ports[tier];
    if (transfer_ns < 1 || use.busy_ns < kLeastDemand * transfer_ns) continue;
    const uint32_t id = rank * kPortCount + tier;
    Count(ports_[id], now);
    ports_[id].uses.push_back(
        {transfer_ns, std::min(1.0, use.busy_ns / transfer_ns), 1, static_cast<float>(use.streams), owner});
    Share(id, now);
    ++parts;
  }
  return parts;
}

void Ports::Advance(Nanos now, std::vector<uint32_t>& ended) {
  due_.AdvanceTo(now);
  for (uint32_t id = 0; due_.PopDue(id);) {
    Port& port = ports_[id];
    if (port.wakes_at != now) continue;
    Count(port, now);
    // Beyond 2^53 ns a double no longer counts single ones.
    const auto is_done = [&](const Use& use) {
      return use.left_ns <= use.speed * (0.5 + 1e-12 * static_cast<double>(now));
    };
    for (const Use& use : port.uses) {
      if (is_done(use)) ended.push_back(use.owner);
    }
    port.uses.erase(std::remove_if(port.uses.begin(), port.uses.end(), is_done), port.uses.end());
    port.wakes_at = kNever;
    Share(id, now);
  }
}

void Ports::Count(Port& port, Nanos now) {
  for (Use& use : port.uses) use.left_ns -= use.speed * static_cast<double>(now - port.counted_at);
  port.counted_at = now;
}

// Progressive filling, from the use whose streams want least.
void Ports::Share(uint32_t id, Nanos now) {
  Port& port = ports_[id];
  if (port.uses.empty()) return;
  std::ranges::sort(port.uses, {}, [](const Use& use) { return use.demand / use.streams; });
  double room = 1;
  double streams = 0;
  for (const Use& use : port.uses) streams += use.streams;
  Nanos next = kNever;
  for (Use& use : port.uses) {
    const double share = std::min(use.demand, room * use.streams / streams);
    room -= share;
    streams -= use.streams;
    use.speed = share / use.demand;
    next = std::min(next, now + RoundNanos(std::max(use.left_ns, 0.0) / use.speed));
  }
  if (next != port.wakes_at) due_.Push(next, id);
  port.wakes_at = next;
}

}  // namespace orrery::cluster
