#include "engine/simulate/simulate.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/spec.h"
#include "engine/cluster/output/fabric_picture.h"
#include "engine/cluster/output/figures.h"
#include "engine/cluster/output/timeline.h"
#include "engine/formats/astra_log.h"
#include "engine/formats/metrics_row.h"
#include "engine/formats/ns3_logs.h"
#include "engine/simulate/assess.h"
#include "engine/simulate/resolve.h"
#include "engine/simulate/seeds.h"
#include "engine/simulate/what_if.h"

namespace orrery::simulate {
namespace {

std::string_view NameOfCollectiveModel(const Resolved& resolved) {
  const Scenario& scenario = resolved.scenario;
  if (scenario.system.replay_only || resolved.request.network.kind == NetworkKind::kOwnTrace) return "recorded";
  if (scenario.measured) return "measured curve";
  return scenario.nccl && scenario.backend == Backend::kAnalytical ? "closed form" : "simulated";
}

v1::SimulateResult DescribeSetUp(const Resolved& resolved) {
  const Scenario& scenario = resolved.scenario;
  v1::SimulateResult result;
  result.set_backend(scenario.measured ? "measured" : BackendName(scenario.backend));
  result.set_collective_model(NameOfCollectiveModel(resolved));
  result.set_dry_run(resolved.request.output.dry_run);
  result.set_world(scenario.workload.world());
  if (resolved.layout) *result.mutable_layout() = *resolved.layout;
  result.mutable_logical_dims()->Add(scenario.logical_dimensions.begin(), scenario.logical_dimensions.end());
  // "ns3" whatever the back end: users' scripts look for it.
  result.set_run_name(absl::StrCat("ns3_", result.world(), "gpu_", resolved.topo_desc));
  for (const auto& [name, value] : DescribeSettings(resolved)) {
    v1::NamedValue& setting = *result.add_settings();
    setting.set_name(name);
    setting.set_value(ToValidUtf8(value));
  }
  return result;
}

absl::Status WriteLogs(const Scenario& scenario, const Outcome& outcome, ArtifactSink& artifacts, Warnings& warnings) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ArtifactWriter> log, artifacts.Create("stdout.log"));
  RETURN_IF_ERROR(WriteAstraLog(scenario, outcome, *log));
  if (scenario.backend != Backend::kAnalytical && scenario.fabric && !outcome.links.empty()) {
    RETURN_IF_ERROR(
        artifacts.Write("fabric.svg", DrawFabric(*scenario.fabric, outcome.links, outcome.critical_path.end())));
  }
  return outcome.packets ? WriteNs3Logs(scenario, *outcome.packets, artifacts, warnings) : absl::OkStatus();
}

// `scenario` is the resolved one, with its trunks.
absl::Status Report(const Resolved& resolved, const Scenario& scenario, Outcome outcome, const JobContext& context,
                    Warnings& warnings, v1::SimulateResult& result) {
  const Request& request = resolved.request;
  AddFigures(scenario, outcome, result);
  AddMetricsRow(
      {request.workload.tag, resolved.topo_desc, request.output.echoed, request.workload.Is<CollectiveInput>()},
      scenario, warnings, result);
  RETURN_IF_ERROR(resolved.source->AddFigures(request, scenario, outcome, context, result));
  if (request.output.seeds > 0 || DependsOnDraw(scenario)) {
    ASSIGN_OR_RETURN(*result.mutable_spread(),
                     SpreadOver(SeedCount(request.output, scenario), scenario, result.step_ms(), request.max_events,
                                context, "with other seeds"));
  }
  if (request.output.what_if)
    RETURN_IF_ERROR(TryUpgrades(resolved.scenario, request.max_events, context, warnings, result));
  RETURN_IF_ERROR(WriteLogs(scenario, outcome, context.artifacts, warnings));
  RETURN_IF_ERROR(Assess(resolved, outcome, context, warnings, result));
  if (!request.output.timeline) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::unique_ptr<ArtifactWriter> writer, context.artifacts.Create("timeline.json"));
  return WriteTimeline(scenario.workload, std::move(outcome.spans), *writer);
}

// Whether the packet network is to run what the flow network cannot follow. Warns either way.
bool HandsOver(const Request& request, const Scenario& scenario, const Outcome& flows, Warnings& warnings) {
  if (!flows.unstable_rank) return false;
  double bytes = 0;
  for (const LinkOutcome& used : flows.links) bytes += used.from_switch ? 0 : used.bytes;
  const double packets = bytes / static_cast<double>(scenario.transport.payload + kHeaderBytes + kAckBytes);
  const bool hands_over = !request.network.states_backend && packets <= static_cast<double>(request.max_events);
  warnings.Add("ranks are out of step, and a ring's messages pile up at rank ", *flows.unstable_rank,
               ", where flows can be far off; ",
               hands_over                       ? "so the packet network ran. `backend` flow is quicker"
               : request.network.states_backend ? "`backend` packet is right there"
                                                : "the packet network would have run, but needs a higher `max_events`");
  return hands_over;
}

absl::StatusOr<v1::SimulateResult> SimulateResolved(const v1::SimulateRequest& message, const Resolved& resolved,
                                                    const JobContext& context) {
  const OutputRequest& output = resolved.request.output;
  Warnings warnings = resolved.warnings;
  v1::SimulateResult result = DescribeSetUp(resolved);
  ASSIGN_OR_RETURN(const Scenario scenario, WithTrunks(resolved.scenario));
  if (output.what_if && output.dry_run) warnings.Add("`what_if` has no effect on a dry run");
  if (output.seeds > 0 && output.dry_run) warnings.Add("`seeds` has no effect on a dry run");
  if (output.dry_run) {
    RETURN_IF_ERROR(CheckRun(scenario, resolved.request.max_events));
  } else {
    const SimulationOptions options{.max_events = resolved.request.max_events,
                                    .traced_ranks = resolved.timeline_ranks,
                                    .stop = context.stop,
                                    .progress = [&](double fraction) { context.progress("simulating", fraction); },
                                    .threads = context.threads};
    ASSIGN_OR_RETURN(Outcome outcome, RunSimulation(scenario, options, warnings));
    Warnings doubts;
    if (HandsOver(resolved.request, scenario, outcome, doubts)) {
      v1::SimulateRequest on_packets = message;
      on_packets.set_backend(BackendName(Backend::kPacket));
      ASSIGN_OR_RETURN(Resolved again, Resolve(on_packets, context));
      again.warnings.AddAll(doubts.list());
      return SimulateResolved(on_packets, again, context);
    }
    warnings.AddAll(doubts.list());
    RETURN_IF_ERROR(Report(resolved, scenario, std::move(outcome), context, warnings, result));
  }
  ASSIGN_OR_RETURN(const NamedTexts files, ConfigFiles(resolved));
  for (const auto& [name, content] : files) RETURN_IF_ERROR(context.artifacts.Write(name, content));
  warnings.CopyTo(result);
  return result;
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
  ASSIGN_OR_RETURN(const Resolved resolved, Resolve(request, context));
  return SimulateResolved(request, resolved, context);
}

absl::StatusOr<v1::CalibrateStepResult> CalibrateStep(const v1::CalibrateStepRequest& request,
                                                      const JobContext& context) {
  if (!request.run().has_kineto()) {
    return BadInput(
        "a step is calibrated on profiler traces; `simulate --trace-dir` compares Chakra files with theirs");
  }
  ASSIGN_OR_RETURN(const Resolved resolved, Resolve(request.run(), context));
  const Request& run = resolved.request;
  if (run.workload.virtual_world > 0 || run.ChangesWork() || run.output.dry_run || !run.workload.compares_with_trace) {
    return BadInput(
        "a calibration simulates the run as it was traced, so it cannot be expanded, scaled, slowed or skipped");
  }
  v1::CalibrateStepResult result;
  v1::SimulateResult& simulation = *result.mutable_simulation();
  ASSIGN_OR_RETURN(simulation, SimulateResolved(request.run(), resolved, context));
  const v1::StepCalibration& score = simulation.calibration();
  result.set_alpha_us(score.alpha_us());
  result.set_real_step_ms(score.real_step_ms());
  if (score.has_held_out_error()) result.set_held_out_error(score.held_out_error());
  result.set_verdict(score.verdict());
  result.set_reason(score.reason());
  *result.mutable_calibration()->mutable_step() = score;
  *result.mutable_warnings() = simulation.warnings();
  return result;
}

}  // namespace orrery::simulate
