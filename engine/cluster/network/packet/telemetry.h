// What a packet gathers on its way for the sender's rate control. Its acknowledgement carries it back.
#pragma once

#include <vector>

#include "base/units.h"
#include "engine/cluster/network/packet/packet.h"

namespace orrery::cluster::packet {

// The state of a switch's port as the packet left it.
struct PortReport {
  Picos time = 0;
  Bytes sent_bytes = 0;
  Bytes queued_bytes = 0;
  double bytes_per_ps = 0;
};

struct Telemetry {
  Picos sent_at = 0;
  std::vector<PortReport> ports;  // HPCC
  double utilization = 0;         // PINT: of the busiest port

  void Delay(Picos delay) {
    sent_at += delay;
    for (PortReport& port : ports) port.time += delay;
  }
};

}  // namespace orrery::cluster::packet
