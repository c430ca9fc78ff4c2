#pragma once

#include "engine/cluster/network/packet/hosts.h"
#include "engine/cluster/network/packet/switches.h"

namespace orrery::cluster::packet {

// What a shortcut works on.
struct Parts {
  const Transport& transport;
  Wiring& wiring;
  QueuePairs& pairs;
  Switches& switches;
  Hosts& hosts;
};

}  // namespace orrery::cluster::packet
