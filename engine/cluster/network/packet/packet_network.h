// Carries each message as RoCE packets, through NICs and switches with buffers, PFC, ECN and rate control.
// A message has arrived when its last acknowledgement is back.
#pragma once

#include <memory>

#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/network.h"
#include "engine/core/event_budget.h"
#include "engine/core/thread_pool.h"

namespace orrery::cluster {

// The scenario must have a fabric, and `router` must be that fabric's. Each data packet that is moved
// spends one event.
std::unique_ptr<Network> MakePacketNetwork(const Scenario& scenario, Router& router, Agenda& agenda,
                                           EventBudget& budget, ThreadPool& threads);

}  // namespace orrery::cluster
