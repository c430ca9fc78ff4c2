#include "engine/cluster/simulate.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/spec.h"
#include "engine/cluster/output/astra_log.h"
#include "engine/cluster/output/fabric_picture.h"
#include "engine/cluster/output/figures.h"
#include "engine/cluster/output/ns3_logs.h"
#include "engine/cluster/output/timeline.h"
#include "engine/cluster/resolve/resolve.h"
#include "engine/cluster/simulation/simulation.h"
#include "engine/cluster/what_if.h"

namespace orrery::cluster {
namespace {

constexpr uint32_t kRanksInDefaultTimeline = 8;

absl::StatusOr<SimulationOptions> OptionsFor(const v1::SimulateRequest& request, uint32_t world,
                                             const JobContext& context) {
  SimulationOptions options{.stop = context.stop,
                            .progress = [&](double fraction) { context.progress("simulating", fraction); }};
  if (request.max_events() > 0) options.max_events = request.max_events();
  for (const Rank rank : request.timeline().ranks()) {
    if (rank >= world) return BadInput("the timeline asks for rank ", rank, ", but the ranks are 0 to ", world - 1);
    options.traced_ranks.push_back(rank);
  }
  if (request.has_timeline() && options.traced_ranks.empty()) {
    for (Rank rank = 0; rank < std::min(world, kRanksInDefaultTimeline); ++rank) options.traced_ranks.push_back(rank);
  }
  return options;
}

v1::SimulateResult DescribeSetUp(const Resolved& resolved) {
  const Scenario& scenario = resolved.scenario;
  v1::SimulateResult result;
  result.set_backend(scenario.measured ? "measured" : BackendName(scenario.backend));
  result.set_world(scenario.workload.world());
  result.mutable_logical_dims()->Add(scenario.logical_dimensions.begin(), scenario.logical_dimensions.end());
  // "ns3" whatever the back end: users' scripts look for it.
  result.set_run_name(absl::StrCat("ns3_", result.world(), "gpu_", resolved.topo_desc));
  for (const auto& [name, value] : resolved.settings) {
    v1::NamedValue& setting = *result.add_settings();
    setting.set_name(name);
    setting.set_value(ToValidUtf8(value));
  }
  return result;
}

absl::Status Run(const v1::SimulateRequest& request, const SimulationOptions& options, const JobContext& context,
                 Resolved& resolved, Runner run, v1::SimulateResult& result) {
  Scenario& scenario = resolved.scenario;
  ASSIGN_OR_RETURN(Outcome outcome, run(scenario, options, resolved.warnings));
  AddFigures(scenario, outcome, result);
  AddMetricsRow(request, scenario, resolved.topo_desc, resolved.warnings, result);
  ASSIGN_OR_RETURN(const std::unique_ptr<ArtifactWriter> log, context.artifacts.Create("stdout.log"));
  RETURN_IF_ERROR(WriteAstraLog(scenario, outcome, *log));
  if (scenario.backend != Backend::kAnalytical && !outcome.links.empty()) {
    RETURN_IF_ERROR(
        context.artifacts.Write("fabric.svg", DrawFabric(*scenario.fabric, outcome.links, result.wall_ns())));
  }
  if (outcome.packets) RETURN_IF_ERROR(WriteNs3Logs(scenario, *outcome.packets, context.artifacts, resolved.warnings));
  if (!request.has_timeline()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::unique_ptr<ArtifactWriter> writer, context.artifacts.Create("timeline.json"));
  return WriteTimeline(scenario.workload, std::move(outcome.spans), *writer);
}

}  // namespace

absl::Status CheckSize(const v1::SimulateRequest& request) {
  const uint32_t own = std::max(request.collective().world(), request.model().layout().world());
  return CheckWorld(request.virtual_world() > 0 ? request.virtual_world() : own);
}

absl::Status CheckSize(const v1::FabricSource& fabric) {
  const absl::Status parsed = Spec::Parse(fabric.spec()).status();
  return absl::IsResourceExhausted(parsed) ? At("fabric " + Quoted(fabric.spec()), parsed) : absl::OkStatus();
}

absl::StatusOr<v1::SimulateResult> Simulate(const v1::SimulateRequest& request, const JobContext& context) {
  ASSIGN_OR_RETURN(Resolved resolved, ResolveScenario(request, context));
  return SimulateResolved(request, context, resolved);
}

absl::StatusOr<v1::SimulateResult> SimulateResolved(const v1::SimulateRequest& request, const JobContext& context,
                                                    Resolved& resolved, Runner run) {
  ASSIGN_OR_RETURN(const SimulationOptions options, OptionsFor(request, resolved.scenario.workload.world(), context));
  v1::SimulateResult result = DescribeSetUp(resolved);
  result.set_dry_run(request.dry_run());
  if (request.what_if() && request.dry_run()) resolved.warnings.Add("--what-if has no effect on a dry run");
  if (request.what_if() && !request.dry_run()) RETURN_IF_ERROR(TryUpgrades(resolved, options, context, run, result));
  RETURN_IF_ERROR(request.dry_run() ? CheckNetwork(resolved.scenario)
                                    : Run(request, options, context, resolved, run, result));
  for (v1::Upgrade& upgrade : *result.mutable_upgrades()) {
    upgrade.set_saving(result.step_ms() > 0 ? 1 - upgrade.step_ms() / result.step_ms() : 0);
  }
  for (const auto& [name, content] : resolved.config_files) RETURN_IF_ERROR(context.artifacts.Write(name, content));
  resolved.warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::cluster
