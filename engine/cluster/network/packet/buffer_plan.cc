#include "engine/cluster/network/packet/buffer_plan.h"

#include <algorithm>
#include <cmath>

namespace orrery::cluster::packet {
namespace {

// A pool that headroom has squeezed out would pause every port for each packet.
constexpr Bytes kLeastPoolDivisor = 8;

// A pause takes effect one round trip later, after the packets that had begun at either end.
Bytes Headroom(const Cable& cable, Bytes packet_bytes) {
  const Bytes on_wire = std::llround(std::min(cable.bits_per_second / 8e9 * cable.delay_ns, 0x1p36));
  return std::max(3 * on_wire, 2 * on_wire + 4 * packet_bytes);
}

// An eighth of the free pool, and twice as much for each doubling of the rate over that of rank 0's first link.
int ShareShift(double bits_per_second, double nic_bits_per_second) {
  int shift = 3;
  for (; shift > 0 && bits_per_second > nic_bits_per_second; --shift) bits_per_second /= 2;
  return shift;
}

}  // namespace

BufferPlan PlanBuffers(const Fabric& fabric, const Transport& transport) {
  const Bytes packet_bytes = transport.payload + transport.ack_bytes() + transport.header_bytes();
  const auto nic = std::ranges::find_if(fabric.cables, [](const Cable& cable) { return cable.a == 0 || cable.b == 0; });
  BufferPlan plan{.buffers = std::vector<SharedBuffer>(fabric.node_count())};
  std::vector<Bytes> set_aside(fabric.node_count());
  std::vector<Bytes> port_counts(fabric.node_count());
  for (const Cable& cable : fabric.cables) {
    for (const NodeId receiver : {cable.b, cable.a}) {
      set_aside[receiver] += Headroom(cable, packet_bytes) + SharedBuffer::kReserve;
      ++port_counts[receiver];
      plan.accounts.push_back({.headroom = Headroom(cable, packet_bytes),
                               .share_shift = ShareShift(cable.bits_per_second,
                                                         (nic == fabric.cables.end() ? cable : *nic).bits_per_second)});
    }
  }
  const Switching& switching = transport.switching;
  for (NodeId node = 0; node < fabric.node_count(); ++node) {
    if (!fabric.is_switch[node] || port_counts[node] == 0) continue;
    const Bytes pool = std::max(switching.buffer - set_aside[node], switching.buffer / kLeastPoolDivisor);
    plan.buffers[node] = SharedBuffer(pool, switching.dynamic_pfc ? 0 : std::max<Bytes>(1, pool / port_counts[node]));
    if (pool + set_aside[node] > switching.buffer) {
      plan.outgrown_bytes = std::max(plan.outgrown_bytes, pool + set_aside[node]);
    }
  }
  for (size_t link = 0; link < plan.accounts.size(); ++link) {
    const NodeId node = link % 2 == 0 ? fabric.cables[link / 2].b : fabric.cables[link / 2].a;
    plan.accounts[link].calm = plan.buffers[node].CalmLimit(plan.accounts[link], port_counts[node]);
  }
  return plan;
}

}  // namespace orrery::cluster::packet
