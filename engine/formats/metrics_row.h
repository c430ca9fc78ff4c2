// The row of ROCm-ASTRAsim's metrics.csv.
#pragma once

#include <string>

#include "engine/cluster/config/scenario.h"
#include "engine/core/warnings.h"

namespace orrery::v1 {
class SettingOverrides;
class SimulateResult;
}  // namespace orrery::v1

namespace orrery::cluster {

struct RunLabels {
  std::string tag;
  std::string topo_desc;
  const v1::SettingOverrides& overrides;  // the row repeats them as they were given
  bool is_one_collective = false;
};

// Fills in the result's columns from its figures, and warns of what the row's flags show.
void AddMetricsRow(const RunLabels& labels, const Scenario& scenario, Warnings& warnings, v1::SimulateResult& result);

}  // namespace orrery::cluster
