#pragma once

#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/packet_activity.h"

namespace orrery::v1 {
class PacketReport;
}

namespace orrery::cluster {

// The packet network's counts, its most congested links, and the pairs of ranks that filled their queues.
void ReportCongestion(const Scenario& scenario, const PacketActivity& activity, Nanos wall, v1::PacketReport& report);

}  // namespace orrery::cluster
