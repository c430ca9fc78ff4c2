#include "engine/training/training.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/simulate.h"
#include "engine/training/figures.h"
#include "engine/training/folding.h"
#include "engine/training/graphs.h"
#include "engine/training/memory.h"
#include "engine/training/simulated_prices.h"

namespace orrery::training {
namespace {

constexpr double kNotableInterference = 0.05;

bool OnOwnNetwork(const v1::SimulateRequest& request, const cluster::Scenario& scenario) {
  return !request.has_network() && request.fabric().source_case() == v1::FabricSource::SOURCE_NOT_SET &&
         !scenario.measured;
}

// Whether HostPrices describes all that the request asks for.
bool HasClosedForm(const v1::SimulateRequest& request, const cluster::Scenario& scenario) {
  return OnOwnNetwork(request, scenario) && scenario.backend == cluster::Backend::kAnalytical &&
         !scenario.congestion_aware && !request.has_system() && request.conventions().empty() &&
         request.logical_topology_case() == v1::SimulateRequest::LOGICAL_TOPOLOGY_NOT_SET &&
         request.overrides().ByteSizeLong() == 0;
}

bool RanksAreAlike(const cluster::Scenario& scenario) {
  return scenario.shortcuts && scenario.rank_slowdown.empty() && scenario.slow_links.empty();
}

// A step repeats a few collectives up to millions of times.
void KeepFirstOfEachKind(std::vector<cluster::CollectiveOutcome>& collectives) {
  std::set<std::tuple<uint32_t, CollectiveKind, Bytes>> seen;
  std::erase_if(collectives, [&](const cluster::CollectiveOutcome& one) {
    return !seen.insert({one.op->role, one.op->collective, one.op->bytes}).second;
  });
}

}  // namespace

void WarnOfChoices(const v1::SimulateRequest& request, const Model& model, const Layout& layout,
                   const Hardware& hardware, Warnings& warnings) {
  const v1::Layout& given = request.model().layout();
  const bool alone = layout.ShapeOf(Role::kData).size == 1;
  const std::tuple<bool, std::string_view, std::string_view> idle[] = {
      {given.sequence_parallel() && layout.tp == 1, "--sequence-parallel", "it needs --tp above 1"},
      {layout.recompute == Recompute::kSelective && model.flash_attention, "--recompute selective",
       "flash attention keeps no scores"},
      {layout.zero > 0 && alone, "--zero", "there is one replica"},
      {given.has_overlap() && alone, "--overlap", "there is one replica"},
      {layout.gpipe && layout.micro_batches == 1, "--schedule", "there is one micro-batch"},
      {request.cluster().host_bits_per_second() > 0 && layout.world() <= hardware.host_gpus, "--host-bandwidth",
       "all GPUs are in one host"},
      {request.has_comm_group(), "--comm-group", "the layout makes the groups"},
      {request.has_cycle_clock_hz(), "--cycle-clock", "a generated model has times"}};
  for (const auto& [applies, flag, reason] : idle) {
    if (applies) warnings.Add(flag, " has no effect: ", reason);
  }
  if (const double peak = PeakOf(MemoryOf(model, layout)); peak > UsableMemory(hardware)) {
    warnings.Add("the model does not fit: a GPU needs ", FormatBytes(peak), " and has ",
                 FormatBytes(UsableMemory(hardware)), " for it; `orrery plan` finds layouts that fit");
  }
}

const v1::RunsCalibration* RunsCalibrationOf(const v1::SimulateRequest& request) {
  for (const v1::CalibrationReference& reference : request.calibrations()) {
    if (reference.record().has_runs()) return &reference.record().runs();
  }
  return nullptr;
}

absl::StatusOr<Hardware> HardwareOf(const v1::SimulateRequest& request, FileSource& files, Warnings& warnings) {
  const v1::RunsCalibration* calibration = RunsCalibrationOf(request);
  ASSIGN_OR_RETURN(Hardware hardware, ReadHardware(request.cluster(), calibration, files, warnings));
  if (calibration != nullptr && calibration->cluster() != hardware.name) {
    warnings.Add("the calibration was fitted on ", calibration->cluster(), ", and may not hold on ", hardware.name);
  }
  if (calibration == nullptr && request.cluster().source_case() == v1::ClusterSource::SOURCE_NOT_SET) {
    warnings.Add("no --cluster is given, so it is ", kDefaultCluster);
  }
  return hardware;
}

absl::Status CheckOnlyModelAndCluster(const v1::SimulateRequest& request) {
  if (!request.has_model()) return BadInput("give a model: --model NAME_OR_CONFIG, or --transformer DIMENSIONS");
  v1::SimulateRequest rest = request;
  rest.clear_model();
  rest.clear_cluster();
  if (rest.calibrations_size() == 1 && RunsCalibrationOf(rest) != nullptr) rest.clear_calibrations();
  if (rest.ByteSizeLong() == 0) return absl::OkStatus();
  return BadInput("this takes only a model, a cluster and one calibration from `orrery calibrate runs`");
}

void SupplyFabric(const Hardware& hardware, cluster::Supplied& supplied) {
  supplied.fabric = [hardware](uint32_t world) { return FabricOf(hardware, world); };
}

absl::StatusOr<Training> Training::Prepare(const v1::SimulateRequest& request, const Hardware& hardware,
                                           FileSource& files, cluster::Supplied& supplied, Warnings& warnings) {
  if (request.virtual_world() > 0 || !request.scaling().empty() || request.steps() > 1) {
    return BadInput("--virtual-world, --scaling and --et-iters are for recorded workloads; ",
                    "--world or --dp sets the size of a generated one");
  }
  Training training;
  training.hardware_ = hardware;
  ASSIGN_OR_RETURN(training.model_, ReadModel(request.model(), files, warnings));
  ASSIGN_OR_RETURN(training.layout_, ResolveLayout(request.model().layout(), training.model_));
  const Model& model = training.model_;
  const Layout& layout = training.layout_;
  WarnOfChoices(request, model, layout, hardware, warnings);
  supplied.workload = BindRanks(layout);
  supplied.recorded_world = layout.world();
  supplied.workload_description = absl::StrCat(model.name, " with ", model.sequence, " tokens a sequence and ",
                                               model.flash_attention ? "flash" : "standard", " attention on ",
                                               hardware.gpu, ": ", OptionsOf(layout));
  return training;
}

absl::StatusOr<v1::SimulateResult> Training::Simulate(v1::SimulateRequest request, const JobContext& context,
                                                      cluster::Resolved& resolved) const {
  constexpr uint32_t kStagesInDefaultTimeline = 16;
  if (request.has_timeline() && request.timeline().ranks().empty()) {
    for (uint32_t stage = 0; stage < std::min(layout_.pp, kStagesInDefaultTimeline); ++stage) {
      request.mutable_timeline()->add_ranks(stage * layout_.stage_size());
    }
  }
  const bool closed_form = HasClosedForm(request, resolved.scenario);
  const bool own_network = OnOwnNetwork(request, resolved.scenario);
  const bool folded = RanksAreAlike(resolved.scenario);
  if (hardware_.mesh && own_network && !(closed_form && folded)) {
    resolved.warnings.Add(
        "this network takes the mesh inside each host for a switch, so groups smaller than a host are too fast");
  }

  Program program;  // of the latest run
  const auto run = [&](cluster::Scenario& scenario, const cluster::SimulationOptions& options,
                       Warnings& warnings) -> absl::StatusOr<cluster::Outcome> {
    const Scales scales = {scenario.compute_scale, request.has_comm_scale() ? request.comm_scale() : 1};
    scenario.workload.graphs.clear();
    std::optional<SimulatedPrices> simulated;
    if (closed_form) {
      HostPrices prices(LinksOf(hardware_, *scenario.fabric), layout_);
      ASSIGN_OR_RETURN(program, MakeProgram(model_, layout_, hardware_, prices, scales));
    } else {
      simulated.emplace(scenario, layout_, options, warnings);
      ASSIGN_OR_RETURN(program, MakeProgram(model_, layout_, hardware_, *simulated, scales));
      RETURN_IF_ERROR(simulated->status());
    }
    ASSIGN_OR_RETURN(scenario.workload.graphs, BuildGraphs(program));
    scenario.compute_scale = 1;
    const absl::Cleanup restore = [&] { scenario.compute_scale = scales.compute; };
    ASSIGN_OR_RETURN(cluster::Outcome outcome, folded ? RunFolded(scenario.workload, layout_, options, warnings)
                                                      : RunSimulation(scenario, options, warnings));
    KeepFirstOfEachKind(outcome.collectives);
    outcome.events += simulated ? simulated->events() : 0;
    outcome.messages += simulated ? simulated->messages() : 0;
    return outcome;
  };
  ASSIGN_OR_RETURN(v1::SimulateResult result, cluster::SimulateResolved(request, context, resolved, run));
  if (request.dry_run()) return result;

  v1::TrainingFigures& figures = *result.mutable_training();
  DescribeStep(model_, hardware_, program, result.wall_ns(), own_network, figures);
  const double interference = folded ? MostInterference(hardware_, program) / static_cast<double>(result.wall_ns()) : 0;
  if (interference > kNotableInterference) {
    result.add_warnings(absl::StrCat("overlapped exchanges share links with others, which may add up to ",
                                     Percent(interference), " to the step; --no-shortcuts simulates that"));
  }
  if (const v1::RunsCalibration* fit = RunsCalibrationOf(request)) {
    figures.set_calibration_error(fit->has_held_out_error() ? fit->held_out_error() : fit->fit_error());
  }
  if (const std::optional<std::string> timeline = folded ? PipelineTimeline(program) : std::nullopt) {
    RETURN_IF_ERROR(context.artifacts.Write("pipeline.json", *timeline));
  }
  return result;
}

}  // namespace orrery::training
