#include "engine/formats/metrics_row.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {
namespace {

// Compute nodes without a time still take 1 ns each, so communication can fall a little short of the whole.
constexpr double kWholeRun = 0.999;

bool HasCompute(const Workload& workload) {
  return std::ranges::any_of(workload.graphs, [](const Graph& graph) {
    return std::ranges::any_of(
        graph.ops(), [](const Op& op) { return op.kind == OpKind::kCompute || op.kind == OpKind::kHostCompute; });
  });
}

}  // namespace

void AddMetricsRow(const RunLabels& labels, const Scenario& scenario, Warnings& warnings, v1::SimulateResult& result) {
  Nanos communication = 0;
  for (const v1::RankTimes& rank : result.ranks()) communication = std::max(communication, rank.comm_ns());
  std::string flags;
  if (communication > 0 && static_cast<double>(communication) >= kWholeRun * static_cast<double>(result.wall_ns())) {
    const bool has_compute = HasCompute(scenario.workload);
    flags = has_compute ? "comm_equals_wall" : "comm_equals_wall_no_compute";
    // Whoever asks for one collective knows that.
    if (!labels.is_one_collective) {
      warnings.Add("communication is the whole run (", flags,
                   "): ", has_compute ? "compute adds nothing to the wall time" : "the workload has no compute node");
    }
  }
  const v1::SettingOverrides& given = labels.overrides;
  const auto if_given = [](bool has, const auto& value) { return has ? absl::StrCat(value) : ""; };
  const auto per_step_ms = [&](Nanos time) {
    return absl::StrFormat("%.6f", static_cast<double>(time) / 1e6 / scenario.steps);
  };
  const std::pair<std::string_view, std::string> columns[] = {
      {"mode", "simulate"},
      {"tag", labels.tag},
      {"calib_id", ""},
      {"world", absl::StrCat(result.world())},
      {"logical_dims", absl::StrJoin(scenario.logical_dimensions, "x")},
      {"topo_desc", labels.topo_desc},
      {"qcn", if_given(given.has_qcn(), given.qcn() ? 1 : 0)},
      {"pfc_dyn", if_given(given.has_dynamic_pfc(), given.dynamic_pfc() ? 1 : 0)},
      {"buffer", if_given(given.has_buffer_mib(), given.buffer_mib())},
      {"payload", if_given(given.has_payload_bytes(), given.payload_bytes())},
      {"coll_opt", given.collective_optimization()},
      {"lmbw", if_given(given.has_local_memory_gb_per_s(), given.local_memory_gb_per_s())},
      {"alpha_us", ""},
      {"sim_cycles_step", absl::StrCat(std::llround(result.step_ms() * 1e6))},
      {"sim_cycles_comm", absl::StrCat(communication / scenario.steps)},
      {"sim_t_step_ms", absl::StrFormat("%.6f", result.step_ms())},
      {"sim_t_comm_ms", per_step_ms(communication)},
      {"real_t_step_ms", ""},
      {"real_t_comm_ms", ""},
      {"run_dir", ""},
      {"rel_err_step", ""},
      {"rel_err_comm", ""},
      {"flags", flags}};
  for (const auto& [name, value] : columns) {
    v1::NamedValue& column = *result.add_metrics();
    column.set_name(name);
    column.set_value(value);
  }
}

}  // namespace orrery::cluster
