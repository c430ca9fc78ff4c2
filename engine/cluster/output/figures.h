#pragma once

#include <string>
#include <string_view>

#include "engine/cluster/config/scenario.h"
#include "engine/cluster/simulation/outcome.h"

namespace orrery::v1 {
class SimulateResult;
}  // namespace orrery::v1

namespace orrery::cluster {

// Such as "gpu 3 -> switch 130".
std::string LinkLabel(NodeId from, bool from_switch, NodeId to, bool to_switch);

// Fills in every measured field of `result`. docs/results.md defines them.
void AddFigures(const Scenario& scenario, const Outcome& outcome, v1::SimulateResult& result);

}  // namespace orrery::cluster
