// Divides each switch's buffer into the ports' reserves, their headroom and a shared pool.
#pragma once

#include <vector>

#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/packet/shared_buffer.h"

namespace orrery::cluster::packet {

struct BufferPlan {
  std::vector<SharedBuffer> buffers;    // by node
  std::vector<BufferAccount> accounts;  // by incoming link

  // What the switch with the most headroom takes, if that is more than its buffer; else 0.
  Bytes outgrown_bytes = 0;
};

BufferPlan PlanBuffers(const Fabric& fabric, const Transport& transport);

}  // namespace orrery::cluster::packet
