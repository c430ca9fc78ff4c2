#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/calibration.h"
#include "engine/calibration/link_fit.h"
#include "engine/calibration/trust.h"
#include "engine/cluster/resolve/steps.h"
#include "engine/cluster/simulate.h"
#include "engine/document/scalars.h"
#include "engine/training/training.h"
#include "google/protobuf/util/json_util.h"

namespace orrery::calibration {
namespace {

bool DescribesLinks(const v1::SimulateRequest& request) {
  return request.has_network() || request.fabric().source_case() != v1::FabricSource::SOURCE_NOT_SET;
}

bool DescribesNetwork(const v1::SimulateRequest& request) { return DescribesLinks(request) || request.has_cluster(); }

// Whether the workload is other than the one that was traced.
bool ChangesWork(const v1::SimulateRequest& request) {
  return (request.has_comm_scale() && request.comm_scale() != 1) ||
         (request.has_compute_scale() && request.compute_scale() != 1) || !request.slow_ranks().empty() ||
         !request.slow_links().empty();
}

void WarnOfLinkSettings(const v1::SimulateRequest& request, Warnings& warnings) {
  const std::pair<bool, std::string_view> settings[] = {
      {!request.backend().empty(), "--backend"},
      {request.congestion_aware(), "--congestion-aware"},
      {request.logical_topology_case() != v1::SimulateRequest::LOGICAL_TOPOLOGY_NOT_SET, "--topo"},
      {request.has_system(), "the algorithms of --system"},
      {!request.conventions().empty(), "--conventions"},
      {!request.slow_links().empty(), "--slow-link"},
      {request.overrides().ByteSizeLong() > 0, "settings such as --lmbw and --coll-opt"}};
  std::vector<std::string_view> given;
  for (const auto& [is_given, name] : settings) {
    if (is_given) given.push_back(name);
  }
  if (given.empty()) return;
  warnings.Add("no effect on a measured network, which has no links: ", absl::StrJoin(given, ", "),
               "; describe one with --phys-topo");
}

// The mean time that the simulation gave to collectives of each kind and size.
Timing SimulatedTiming(const v1::SimulateResult& result) {
  std::map<std::tuple<std::string, uint32_t, Bytes>, std::pair<double, int>> sums;
  const auto key = [](std::string_view kind, uint32_t ranks, Bytes size) {
    return std::tuple(std::string(kind), ranks, (size + ranks - 1) / ranks);
  };
  for (const v1::CollectiveTimes& collective : result.collectives()) {
    auto& [ns, count] = sums[key(collective.kind(), collective.ranks(), collective.size_bytes())];
    ns += static_cast<double>(collective.time_ns());
    ++count;
  }
  return [key, sums = std::move(sums)](const trace::BoundExchange& exchange) {
    const auto found = sums.find(key(NameOf(exchange.traced.kind), exchange.members, exchange.size));
    return found == sums.end() ? exchange.traced.transfer : ToDuration(found->second.first / found->second.second);
  };
}

// What `orrery validate` reads later.
absl::Status WritePrediction(const v1::SimulateResult& result, ArtifactSink& artifacts) {
  v1::SimulateResult brief;
  brief.set_backend(result.backend());
  brief.set_world(result.world());
  brief.set_step_ms(result.step_ms());
  *brief.mutable_prediction() = result.prediction();
  google::protobuf::util::JsonPrintOptions format;
  format.add_whitespace = true;
  format.preserve_proto_field_names = true;
  std::string json;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(brief, &json, format));
  return artifacts.Write("prediction.json", json);
}

class Predictor {
 public:
  Predictor(v1::SimulateRequest request, const JobContext& context) : request_(std::move(request)), context_(context) {}

  absl::StatusOr<v1::SimulateResult> Run() && {
    for (const v1::CalibrationReference& reference : request_.calibrations()) {
      RETURN_IF_ERROR(At("calibration " + Quoted(reference.name()), Take(reference)));
    }
    RETURN_IF_ERROR(ReadTraces());
    cluster::Supplied supplied;
    ChooseNetwork(supplied);
    RETURN_IF_ERROR(ApplyLinkCalibration(supplied));
    if (request_.has_kineto()) RETURN_IF_ERROR(SupplyWorkload(supplied));
    if (request_.has_model() || request_.has_cluster()) RETURN_IF_ERROR(SupplyClusterAndModel(supplied));
    ASSIGN_OR_RETURN(cluster::Resolved resolved, cluster::ResolveScenario(request_, context_, std::move(supplied)));
    for (const std::string& warning : warnings_.list()) resolved.warnings.Add(warning);
    if (source_ == Source::kLinks && network_ != nullptr)
      RETURN_IF_ERROR(FitLinks(curves_, curves_name_, context_, resolved));
    for (const v1::CalibrationReference& reference : request_.calibrations())
      resolved.settings.emplace_back("calibration", reference.name());
    if (training_) return training_->Simulate(request_, context_, resolved);
    ASSIGN_OR_RETURN(v1::SimulateResult result, cluster::SimulateResolved(request_, context_, resolved));
    if (!request_.dry_run()) RETURN_IF_ERROR(Conclude(resolved.scenario, result));
    return result;
  }

 private:
  // What times the collectives.
  enum class Source : uint8_t { kLinks, kCalibration, kOwnTrace };

  absl::Status Take(const v1::CalibrationReference& reference) {
    const v1::Calibration& record = reference.record();
    if ((record.has_link() && link_ != nullptr) || (record.has_network() && network_ != nullptr) ||
        (record.has_step() && step_ != nullptr) ||
        (record.has_runs() && training::RunsCalibrationOf(request_) != &record.runs())) {
      return BadInput(
          "another of its kind is given already; pass at most one link, one network, one step and one runs "
          "calibration");
    }
    if (!std::isfinite(record.network().held_out_error() + record.step().held_out_error() +
                       record.step().unexplained_share() + record.runs().fit_error() +
                       record.runs().held_out_error())) {
      return BadInput("an error that it states is not a finite number");
    }
    if (record.has_link()) {
      link_ = &record.link();
    } else if (record.has_network()) {
      network_ = &record.network();
      if (network_->curves().empty()) return BadInput("holds no curve");
      ASSIGN_OR_RETURN(curves_, CurveSet::Parse(network_->curves()));
      curves_name_ = reference.name();
    } else if (record.has_step()) {
      step_ = &record.step();
      if (network_ != nullptr || DescribesNetwork(request_)) return absl::OkStatus();
      ASSIGN_OR_RETURN(curves_, CurveSet::Parse(step_->curves()));
      curves_name_ = reference.name();
    } else if (record.has_runs()) {
      if (!request_.has_model()) return BadInput("times generated models, so it needs --model or --transformer");
    } else {
      return BadInput(
          "holds nothing that a simulation can apply; `orrery calibrate` makes link, network, step and runs "
          "calibrations");
    }
    return absl::OkStatus();
  }

  absl::Status ReadTraces() {
    if (request_.has_kineto()) {
      if (request_.has_measured()) warnings_.Add("--trace-dir has no effect: the workload is itself a profiler trace");
      ASSIGN_OR_RETURN(replay_, trace::ReadReplay(request_.kineto(), context_, warnings_));
      return absl::OkStatus();
    }
    if (!request_.has_measured() || request_.no_autocalib()) return absl::OkStatus();
    // These traces were only found, not asked for, so their faults must not stop the simulation.
    absl::StatusOr<trace::Replay> found = trace::ReadReplay(request_.measured(), context_, warnings_);
    if (absl::IsCancelled(found.status()) || IsShortage(found.status())) return found.status();
    if (!found.ok()) {
      warnings_.Add("not calibrated: ", found.status().message());
    } else if (std::cmp_not_equal(found->world, request_.traces().files_size())) {
      warnings_.Add("not calibrated: ", found->ranks[0].file, " is from a run of ", Counted(found->world, "rank"),
                    ", but the workload has ", request_.traces().files_size());
    } else {
      replay_ = *std::move(found);
    }
    return absl::OkStatus();
  }

  void ChooseNetwork(cluster::Supplied& supplied) {
    if (DescribesNetwork(request_)) return;
    if (!curves_.empty()) {
      source_ = Source::kCalibration;
      supplied.network = NetworkOfCurves(curves_, "calibration " + curves_name_);
    } else if (request_.has_kineto()) {
      source_ = Source::kOwnTrace;
      curves_ = FitCurves(*replay_);
      supplied.network = NetworkOfDurations("fitted from the trace's own collectives");
    } else {
      return;
    }
    WarnOfLinkSettings(request_, warnings_);
  }

  absl::Status ApplyLinkCalibration(cluster::Supplied& supplied) {
    if (link_ == nullptr) return absl::OkStatus();
    if (source_ != Source::kLinks) {
      warnings_.Add("the link calibration has no effect on a measured network; describe one with --phys-topo");
      return absl::OkStatus();
    }
    if (link_->has_link_latency_us()) {
      ASSIGN_OR_RETURN(supplied.link_latency_ns, At("the link calibration's latency, in ns",
                                                    CheckRange(link_->link_latency_us() * 1000, 0, 1e10)));
    }
    if (link_->has_local_memory_gb_per_s() && !request_.overrides().has_local_memory_gb_per_s()) {
      request_.mutable_overrides()->set_local_memory_gb_per_s(link_->local_memory_gb_per_s());
    }
    return absl::OkStatus();
  }

  absl::Status SupplyClusterAndModel(cluster::Supplied& supplied) {
    ASSIGN_OR_RETURN(const training::Hardware hardware, training::HardwareOf(request_, context_.files, warnings_));
    if (DescribesLinks(request_)) {
      if (!request_.has_model())
        warnings_.Add("--cluster has no effect: the workload has its times, and another network is given");
      if (request_.cluster().has_host_bits_per_second())
        warnings_.Add("--host-bandwidth has no effect: another network is given");
    } else if (source_ == Source::kLinks) {
      training::SupplyFabric(hardware, supplied);
      if (request_.backend().empty()) request_.set_backend("analytical");
    }
    if (!request_.has_model()) return absl::OkStatus();
    if (step_ != nullptr && (network_ != nullptr || DescribesNetwork(request_))) {
      warnings_.Add("the step calibration has no effect: a generated model takes only its network, and has another");
    }
    ASSIGN_OR_RETURN(training_, training::Training::Prepare(request_, hardware, context_.files, supplied, warnings_));
    return absl::OkStatus();
  }

  absl::Status SupplyWorkload(cluster::Supplied& supplied) {
    const trace::Replay& replay = *replay_;
    ASSIGN_OR_RETURN(const cluster::ChakraOptions scales, cluster::ReadChakraOptions(request_, context_));
    trace::BindOptions options{.world = request_.virtual_world(), .comm_scale = scales.comm_scale};
    const std::string_view need = options.world > replay.world   ? "--virtual-world"
                                  : options.comm_scale != 1      ? "--comm-scale"
                                  : source_ != Source::kOwnTrace ? "another network"
                                                                 : "";
    if (!need.empty()) RETURN_IF_ERROR(RequireSizes(replay, need, warnings_));
    if (!need.empty() && replay.exchanges.empty()) {
      warnings_.Add("the trace has no collective for ", need, " to change; record a run of two or more ranks");
    } else if (const auto grows =
                   [&](const trace::TracedGroup& group) {
                     return BoundSize(replay, group, options.world) > group.members.size();
                   };
               options.world > replay.world && std::ranges::none_of(replay.groups, grows)) {
      warnings_.Add(
          "no collective of the trace joins data-parallel ranks, so the added ranks run as separate copies and ",
          "exchange no gradients; record a run with two or more replicas");
    }
    if (request_.has_comm_group()) warnings_.Add("--comm-group has no effect: a profiler trace names its own groups");
    if (request_.has_cycle_clock_hz()) warnings_.Add("--cycle-clock has no effect: a profiler trace has times");
    if (!replay.complete()) warnings_.Add("the ranks that were not recorded mirror those that were");
    if (source_ == Source::kOwnTrace) options.time = OwnTiming(replay, curves_);
    ASSIGN_OR_RETURN(supplied.workload, Bind(replay, options));
    supplied.recorded_world = replay.world;
    supplied.workload_description =
        absl::StrCat(Counted(replay.ranks.size(), "profiler trace"), " from ", replay.ranks[0].file);
    return absl::OkStatus();
  }

  void Calibrate(const cluster::Scenario& scenario, v1::SimulateResult& result) const {
    SimulatedSteps steps = StepsOf(result);
    if (source_ != Source::kOwnTrace) {
      double transfer = 0;
      for (const v1::CollectiveTimes& one : result.collectives())
        transfer += static_cast<double>(one.time_ns()) * one.ranks();
      steps.transfer = transfer / result.world() / scenario.steps;
      steps.transfer_includes_pairs = request_.has_kineto();
    }
    const v1::KinetoTraces& traces = request_.has_kineto() ? request_.kineto() : request_.measured();
    v1::StepCalibration& score = *result.mutable_calibration();
    Score(*replay_, steps, score);
    score.set_tag(traces.tag());
    score.set_network(std::ranges::find(result.settings(), "network", &v1::NamedValue::name)->value());
    CompleteMetrics(*replay_, traces.epoch(), result);
  }

  absl::Status Conclude(const cluster::Scenario& scenario, v1::SimulateResult& result) {
    Evidence evidence{.curves = curves_,
                      .score = step_,
                      .network = network_,
                      .steps = scenario.steps,
                      .compute_scale = scenario.compute_scale};
    v1::StepCalibration own_score;
    if (replay_) {
      evidence.replay = &*replay_;
      if (!request_.no_autocalib() && !ChangesWork(request_) && result.world() == replay_->world)
        Calibrate(scenario, result);
      if (step_ == nullptr && !result.has_calibration()) {
        ASSIGN_OR_RETURN(const SimulatedSteps as_traced, QuickReplay(*replay_, {}, 1, context_));
        Score(*replay_, as_traced, own_score);
      }
      if (step_ == nullptr) evidence.score = result.has_calibration() ? &result.calibration() : &own_score;
    }
    if (evidence.score == nullptr && network_ == nullptr) return absl::OkStatus();
    if (request_.has_kineto())
      evidence.timing = source_ == Source::kOwnTrace ? OwnTiming(*replay_, curves_) : SimulatedTiming(result);
    ASSIGN_OR_RETURN(*result.mutable_prediction(), Assess(request_, result, evidence, context_));
    if (result.prediction().has_expansion() && result.prediction().verdict() == kDoNotExtrapolate) {
      result.add_warnings(
          absl::StrCat("this extrapolates against the calibration's verdict: ", result.prediction().reason()));
    }
    return WritePrediction(result, context_.artifacts);
  }

  v1::SimulateRequest request_;
  const JobContext& context_;
  Warnings warnings_;

  const v1::LinkCalibration* link_ = nullptr;
  const v1::NetworkCalibration* network_ = nullptr;
  const v1::StepCalibration* step_ = nullptr;

  std::optional<trace::Replay> replay_;
  std::optional<training::Training> training_;
  Source source_ = Source::kLinks;
  CurveSet curves_;
  std::string curves_name_;
};

}  // namespace

absl::StatusOr<v1::SimulateResult> Predict(const v1::SimulateRequest& request, const JobContext& context) {
  if (!request.has_kineto() && !request.has_measured() && request.calibrations().empty() && !request.has_model() &&
      !request.has_cluster())
    return cluster::Simulate(request, context);
  return Predictor(request, context).Run();
}

absl::StatusOr<v1::CalibrateStepResult> CalibrateStep(const v1::CalibrateStepRequest& request,
                                                      const JobContext& context) {
  const v1::SimulateRequest& run = request.run();
  if (!run.has_kineto())
    return BadInput(
        "a step is calibrated on profiler traces; `simulate --trace-dir` compares Chakra files with theirs");
  if (run.virtual_world() > 0 || ChangesWork(run) || run.dry_run() || run.no_autocalib()) {
    return BadInput(
        "a calibration simulates the run as it was traced, so it cannot be expanded, scaled, slowed or skipped");
  }
  v1::CalibrateStepResult result;
  v1::SimulateResult& simulation = *result.mutable_simulation();
  ASSIGN_OR_RETURN(simulation, Predict(run, context));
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

}  // namespace orrery::calibration
