#pragma once

#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/network.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

// Tells the user of a flow simulation when the packet network would answer differently.
void WarnWherePacketsMatter(const Scenario& scenario, const Router& router, const FlowDoubts& doubts,
                            Warnings& warnings);

// Tells the user of a packet simulation about settings that never acted, and about trains.
void WarnOfPacketRun(const Scenario& scenario, const Router& router, const PacketActivity& activity, Nanos wall,
                     Warnings& warnings);

}  // namespace orrery::cluster
