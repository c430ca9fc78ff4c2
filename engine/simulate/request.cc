#include "engine/simulate/request.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "engine/simulate/request_parts.h"
#include "engine/training/training.h"

namespace orrery::simulate {
namespace {

absl::StatusOr<bool> IsStrongScaling(std::string_view name) {
  if (SameName(name, "strong")) return true;
  if (name.empty() || SameName(name, "weak")) return false;
  return BadInput("`scaling`: ", Quoted(name), " is not weak or strong");
}

absl::Status ReadInput(const v1::SimulateRequest& message, WorkloadRequest& workload, Warnings& warnings) {
  if (message.has_measured() && !message.no_autocalib()) workload.traced_run = &message.measured();
  if (message.has_traces()) {
    const v1::TraceWorkload& traces = message.traces();
    workload.input =
        ChakraInput{{traces.files().pointer_begin(), traces.files().pointer_end()}, traces.world_from_dimensions()};
    workload.tag = traces.tag();
  } else if (message.has_collective()) {
    const v1::CollectiveWorkload& collective = message.collective();
    ASSIGN_OR_RETURN(const CollectiveKind kind, At("`collective`", ParseCollectiveKind(collective.kind())));
    workload.input = CollectiveInput{kind, static_cast<double>(collective.size_bytes()), collective.world()};
  } else if (message.has_kineto()) {
    if (message.has_measured()) warnings.Add("`trace_dir` has no effect: the workload is itself a profiler trace");
    workload.input = workload.traced_run = &message.kineto();
    workload.tag = message.kineto().tag();
  } else if (message.has_model()) {
    workload.input = &message.model();
  } else {
    return BadInput("no workload: give `recorded`, `collective` or `model`");
  }
  return absl::OkStatus();
}

absl::StatusOr<WorkloadRequest> ReadWorkload(const v1::SimulateRequest& message, const JobContext& context,
                                             Warnings& warnings) {
  WorkloadRequest workload{.virtual_world = message.virtual_world(),
                           .grow = message.grow(),
                           .chakra = {.stop = context.stop},
                           .states_clock = message.has_cycle_clock_hz(),
                           .steps = message.steps(),
                           .groups = message.has_comm_group() ? &message.comm_group() : nullptr,
                           .compares_with_trace = !message.no_autocalib()};
  RETURN_IF_ERROR(ReadInput(message, workload, warnings));
  RETURN_IF_ERROR(CheckWorld(workload.virtual_world));
  ASSIGN_OR_RETURN(workload.strong_scaling, IsStrongScaling(message.scaling()));
  if (message.has_gradient_bytes()) {
    const auto bytes = static_cast<double>(message.gradient_bytes());
    ASSIGN_OR_RETURN(workload.gradients, At("`gradient_bytes`", ScaleMessage(bytes, 1)));
  }
  if ((workload.gradients || !workload.grow.empty()) && !message.has_traces() && !message.has_kineto())
    return BadInput("`grow` and `gradient_bytes` are for a recorded workload, which `recorded` gives");
  if (message.has_comm_scale()) {
    ASSIGN_OR_RETURN(workload.comm_scale,
                     At("`comm_scale`", CheckRange(message.comm_scale(), 1 / kLargestFactor, kLargestFactor)));
  }
  if (message.has_compute_scale()) {
    ASSIGN_OR_RETURN(workload.compute_scale,
                     At("`compute_scale`", CheckRange(message.compute_scale(), 0, kLargestFactor)));
  }
  if (message.has_cycle_clock_hz()) {
    ASSIGN_OR_RETURN(workload.chakra.cycle_clock_hz,
                     At("`cycle_clock_hz`, in Hz", CheckRange(message.cycle_clock_hz(), 1e3, 1e12)));
  }
  return workload;
}

bool DescribesLinks(const v1::SimulateRequest& message) {
  return message.has_network() || message.fabric().source_case() != v1::FabricSource::SOURCE_NOT_SET;
}

absl::Status AddCalibration(const v1::SimulateRequest& message, const v1::CalibrationReference& reference,
                            Calibrations& all) {
  const v1::Calibration& record = reference.record();
  if ((record.has_link() && all.link != nullptr) || (record.has_network() && all.network != nullptr) ||
      (record.has_step() && all.step != nullptr) || (record.has_runs() && all.runs != nullptr)) {
    return BadInput(
        "another of its kind is given already; pass at most one link, one network, one step and one runs calibration");
  }
  if (!std::isfinite(record.network().held_out_error() + record.step().held_out_error() +
                     record.step().unexplained_share() + record.runs().fit_error() + record.runs().held_out_error())) {
    return BadInput("an error that it states is not a finite number");
  }
  all.names.push_back(reference.name());
  const auto take_curves = [&](const calibration::CurveMessages& curves) -> absl::Status {
    ASSIGN_OR_RETURN(all.curves, calibration::CurveSet::Parse(curves));
    all.curves_name = reference.name();
    return absl::OkStatus();
  };
  if (record.has_link()) {
    all.link = &record.link();
    RETURN_IF_ERROR(At("its latency, in ns", CheckRange(all.link->link_latency_us() * 1000, 0, 1e10).status()));
    return At("its scale of NCCL's latency", CheckRange(all.link->nccl_latency_scale(), 0, 1).status());
  }
  if (record.has_network()) {
    all.network = &record.network();
    return all.network->curves().empty() ? BadInput("holds no curve") : take_curves(all.network->curves());
  }
  if (record.has_step()) {
    all.step = &record.step();
    const bool has_other_network = all.network != nullptr || DescribesLinks(message) || message.has_cluster();
    return has_other_network ? absl::OkStatus() : take_curves(all.step->curves());
  }
  if (!record.has_runs()) {
    return BadInput(
        "holds nothing that a simulation can apply; `orrery calibrate` makes link, network, step and runs "
        "calibrations");
  }
  all.runs = &record.runs();
  return message.has_model() ? absl::OkStatus()
                             : BadInput("times generated models, so it needs `model` or `dimensions`");
}

NetworkKind KindOfNetwork(const v1::SimulateRequest& message, const Calibrations& calibrations) {
  if (DescribesLinks(message)) return NetworkKind::kDescribed;
  if (message.has_cluster()) return NetworkKind::kCluster;
  if (!calibrations.curves.empty()) return NetworkKind::kCurves;
  if (message.has_kineto()) return NetworkKind::kOwnTrace;
  return message.has_model() ? NetworkKind::kCluster : NetworkKind::kOneSwitch;
}

// `place` is the file itself, or the prefix of a rank's file.
bool IsAt(const std::filesystem::path& file, const std::filesystem::path& place) {
  return file.lexically_normal().native().starts_with(place.lexically_normal().native());
}

}  // namespace

std::vector<const v1::InputFile*> FilesBehind(const v1::SimulateRequest& message, std::string_view named_in,
                                              std::string_view path, Warnings& warnings) {
  for (const v1::ReferencedFiles& reference : message.references()) {
    if (reference.path() != path || reference.files().empty()) continue;
    const std::string& name = reference.files(0).name();
    if (!IsAt(name, path) && !IsAt(name, std::filesystem::path(named_in).parent_path() / path)) {
      warnings.Add(named_in, ": '", path, "' is taken to be ", name);
    }
    return {reference.files().pointer_begin(), reference.files().pointer_end()};
  }
  return {};
}

bool Request::ChangesWork() const {
  return workload.comm_scale != 1 || workload.compute_scale != 1 || !slow_ranks.empty() || !network.slow_links.empty();
}

absl::StatusOr<Request> ReadRequest(const v1::SimulateRequest& message, const JobContext& context, Warnings& warnings) {
  Request request{.shortcuts = !message.no_shortcuts(),
                  .max_events = message.max_events() > 0 ? message.max_events() : kDefaultMaxEvents,
                  .output = {.dry_run = message.dry_run(),
                             .what_if = message.what_if(),
                             .seeds = message.seeds(),
                             .timeline = message.has_timeline(),
                             .timeline_ranks = {message.timeline().ranks().begin(), message.timeline().ranks().end()},
                             .queue_history = !message.no_queue_history(),
                             .echoed = message.overrides()}};
  if (message.seeds() > kMostSeeds) return BadInput("`seeds` is ", message.seeds(), ", and the limit is ", kMostSeeds);
  ASSIGN_OR_RETURN(request.workload, ReadWorkload(message, context, warnings));
  for (const v1::CalibrationReference& reference : message.calibrations()) {
    RETURN_IF_ERROR(
        At("calibration " + Quoted(reference.name()), AddCalibration(message, reference, request.calibrations)));
  }
  if (message.has_model() || message.has_cluster()) {
    ASSIGN_OR_RETURN(request.hardware, training::HardwareOf(message, context.files, warnings));
  }
  request.network.kind = KindOfNetwork(message, request.calibrations);
  RETURN_IF_ERROR(ReadNetwork(message, context.files, request, warnings));
  RETURN_IF_ERROR(ReadPolicy(message, context, request, warnings));
  for (const v1::SlowRank& slow : message.slow_ranks()) request.slow_ranks.emplace_back(slow.rank(), slow.factor());
  return request;
}

}  // namespace orrery::simulate
