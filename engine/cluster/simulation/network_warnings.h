#pragma once

#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/network.h"
#include "engine/cluster/simulation/outcome.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

// Tells the user of a flow simulation when the packet network would answer differently.
void WarnWherePacketsMatter(const Scenario& scenario, const Router& router, const FlowDoubts& doubts,
                            Warnings& warnings);

// Ranks that join a ring at different times make its steps catch up with each other and go round as a convoy. Whether
// that dissolves or grows, to several times the ring's time, turns on the order of packets, which a fluid lacks.
// Gives the rank of the first convoy, if the run is one of flows and its ranks were out of step.
std::optional<Rank> UnstableRank(const Scenario& scenario, std::optional<Rank> convoy_rank,
                                 std::span<const CollectiveOutcome> collectives);

// Tells the user of a packet simulation about settings that never acted.
void WarnOfPacketRun(const Scenario& scenario, const Router& router, const PacketActivity& activity, Nanos wall,
                     Warnings& warnings);

}  // namespace orrery::cluster
