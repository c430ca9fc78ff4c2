#include "engine/simulate/resolve.h"

#include <algorithm>
#include <variant>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/link_fit.h"
#include "engine/calibration/measured_models.h"
#include "engine/document/scalars.h"
#include "engine/formats/remote_memory_file.h"
#include "engine/simulate/resolve_steps.h"

namespace orrery::simulate {
namespace {

void ResolveSteps(Resolved& out) {
  const uint32_t stated = out.request.workload.steps;
  const uint32_t marked = std::ranges::count(out.scenario.workload.graphs[0].ops(), StepMark::kEnd, &Op::mark);
  out.scenario.steps = marked > 0 ? marked : std::max(stated, 1U);
  if (stated == 0 || stated == out.scenario.steps) return;
  out.warnings.Add("`simulate.steps` has no effect: the workload marks its own ", Counted(marked, "step"));
}

void ResolveScaling(Resolved& out) {
  const WorkloadRequest& asked = out.request.workload;
  const uint32_t world = out.scenario.workload.world();
  out.scenario.compute_scale = asked.compute_scale;
  if (out.recorded_world < world && asked.comm_scale != 1) {
    out.warnings.Add("`virtual_world` already plans the collectives for ", world, " ranks, and `comm_scale` ",
                     "multiplies their sizes on top of that; leave it out unless the messages really grow");
  }
  if (asked.strong_scaling && out.recorded_world == world)
    out.warnings.Add("`scaling` strong has no effect unless `virtual_world` expands a trace");
}

absl::Status ResolveWorkload(const JobContext& context, Resolved& out) {
  constexpr uint32_t kRanksInTimeline = 8;
  const WorkloadRequest& asked = out.request.workload;
  out.source = std::visit([](const auto& input) { return SourceOf(input); }, asked.input);
  ASSIGN_OR_RETURN(LoadedWorkload loaded, out.source->Load(out.request, context, out.warnings));
  out.scenario.workload = std::move(loaded.workload);
  out.workload_description = std::move(loaded.description);
  out.recorded_world = loaded.recorded_world;
  out.layout = std::move(loaded.layout);
  if (!asked.Is<ChakraInput>()) {
    if (asked.groups != nullptr)
      out.warnings.Add("`comm_group` has no effect: only Chakra files need their groups listed");
    if (asked.states_clock) out.warnings.Add("`cycle_clock_hz` has no effect: only Chakra files give times in cycles");
    if (asked.traced_run != nullptr && out.source->replay() == nullptr) {
      out.warnings.Add("`trace_dir` has no effect: only Chakra files are compared with their traces");
    }
  }
  ResolveSteps(out);
  ResolveScaling(out);

  const OutputRequest& output = out.request.output;
  const uint32_t world = out.scenario.workload.world();
  if (!output.timeline) return absl::OkStatus();
  out.timeline_ranks = output.timeline_ranks.empty() ? loaded.timeline_ranks : output.timeline_ranks;
  for (const Rank rank : out.timeline_ranks) {
    if (rank >= world) return BadInput("the timeline asks for rank ", rank, ", but the ranks are 0 to ", world - 1);
  }
  if (!out.timeline_ranks.empty()) return absl::OkStatus();
  for (Rank rank = 0; rank < std::min(world, kRanksInTimeline); ++rank) out.timeline_ranks.push_back(rank);
  return absl::OkStatus();
}

absl::Status ResolveRemoteMemory(FileSource& files, Resolved& out) {
  const v1::InputFile* file = out.request.policy.remote_memory;
  if (file == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, *file));
  ASSIGN_OR_RETURN(out.scenario.remote_memory,
                   ParseRemoteMemoryFile(file->name(), text, out.scenario.workload.world(), out.warnings));
  return absl::OkStatus();
}

absl::Status ResolveSlowRanks(const Request& request, Scenario& scenario) {
  if (request.slow_ranks.empty()) return absl::OkStatus();
  const uint32_t world = scenario.workload.world();
  scenario.rank_slowdown.assign(world, 1);
  std::vector<bool> seen(world);
  for (const auto& [rank, factor] : request.slow_ranks) {
    const std::string name = absl::StrCat("slow rank ", rank);
    if (rank >= world) {
      return BadInput(name, ": the workload has ", Counted(world, "rank"), " (0 to ", world - 1, ")");
    }
    if (seen[rank]) return BadInput(name, " is given twice");
    seen[rank] = true;
    ASSIGN_OR_RETURN(scenario.rank_slowdown[rank],
                     At(name + ": the factor", CheckRange(factor, 1 / kLargestFactor, kLargestFactor)));
  }
  return absl::OkStatus();
}

absl::Status ApplyCalibrations(const JobContext& context, Resolved& out) {
  const Calibrations& calibrations = out.request.calibrations;
  if (const v1::LinkCalibration* link = calibrations.link; link != nullptr && out.scenario.measured) {
    out.warnings.Add("the link calibration has no effect on a measured network; describe one with `fabric`");
  } else if (link != nullptr && link->has_link_latency_us()) {
    SetLinkLatency(link->link_latency_us() * 1000, link->has_nccl_latency_scale() ? link->nccl_latency_scale() : 1,
                   out.scenario);
  }
  if (out.scenario.measured || calibrations.network == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(calibration::LinkFit fit, FitLinks(out.scenario, calibrations.curves, context.stop));
  out.scenario = std::move(fit.scenario);
  for (const std::string& change : fit.changes) {
    out.link_fits.push_back(absl::StrCat(change, " in calibration ", calibrations.curves_name));
    out.warnings.Add("the described links are scaled: ", out.link_fits.back());
  }
  if (fit.changes.empty() && out.scenario.workload.world() > 1) {
    out.warnings.Add("calibration ", calibrations.curves_name,
                     " has no effect: it was measured between hosts, and this run stays inside one");
  }
  if (fit.miss > 0.05) {
    out.warnings.Add(absl::StrFormat("the scaled links still miss calibration %s by %.0f%%", calibrations.curves_name,
                                     100 * fit.miss));
  }
  return absl::OkStatus();
}

}  // namespace

void SetLinkLatency(double nanos, double nccl_scale, Scenario& scenario) {
  for (NetworkDimension& dimension : scenario.grid) dimension.latency_ns = nanos;
  if (!scenario.fabric) return;
  for (Cable& cable : scenario.fabric->cables) cable.delay_ns = nanos;
  if (!scenario.nccl) return;
  scenario.nccl->launch_scale *= nccl_scale;
  scenario.nccl->hop_scale *= nccl_scale;
}

absl::StatusOr<Resolved> Resolve(const v1::SimulateRequest& message, const JobContext& context) {
  Resolved out;
  ASSIGN_OR_RETURN(out.request, ReadRequest(message, context, out.warnings));
  const Request& request = out.request;
  Scenario& scenario = out.scenario;
  scenario.backend = request.network.backend;
  scenario.congestion_aware = request.network.congestion_aware;
  scenario.shortcuts = request.shortcuts;
  scenario.queue_history = request.output.queue_history;
  if (request.network.kind == NetworkKind::kCurves) scenario.measured = ModelOfCurves(request.calibrations.curves);
  if (request.network.kind == NetworkKind::kOwnTrace) scenario.measured = std::make_shared<RecordedModel>();

  RETURN_IF_ERROR(ResolveWorkload(context, out));
  RETURN_IF_ERROR(ResolveLinks(out));
  RETURN_IF_ERROR(ResolvePolicy(out));
  RETURN_IF_ERROR(ResolveTransport(out));
  RETURN_IF_ERROR(ResolveRemoteMemory(context.files, out));
  RETURN_IF_ERROR(ResolveSlowRanks(request, scenario));
  RETURN_IF_ERROR(CheckOperations(out));
  RETURN_IF_ERROR(ApplyCalibrations(context, out));
  return out;
}

}  // namespace orrery::simulate
