#include "engine/simulate/assess.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/status.h"
#include "engine/calibration/quick_replay.h"
#include "engine/calibration/range.h"
#include "engine/trace/bind.h"
#include "google/protobuf/util/json_util.h"

namespace orrery::simulate {
namespace {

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

void CompareWithTrace(const Resolved& resolved, const trace::Replay& replay, v1::SimulateResult& result) {
  const WorkloadRequest& workload = resolved.request.workload;
  calibration::SimulatedSteps steps = calibration::StepsOf(result);
  if (resolved.request.network.kind != NetworkKind::kOwnTrace) {
    double transfer = 0;
    for (const v1::CollectiveTimes& one : result.collectives())
      transfer += static_cast<double>(one.time_ns()) * one.ranks();
    steps.transfer = transfer / result.world() / resolved.scenario.steps;
    steps.transfer_includes_pairs = std::ranges::any_of(resolved.scenario.workload.groups, &Group::is_pair);
  }
  v1::StepCalibration& score = *result.mutable_calibration();
  Score(replay, steps, score);
  score.set_tag(workload.traced_run->tag());
  score.set_network(std::ranges::find(result.settings(), "network", &v1::NamedValue::name)->value());
  calibration::CompleteMetrics(replay, workload.traced_run->epoch(), result);
}

}  // namespace

absl::Status Assess(const Resolved& resolved, const Outcome& outcome, const JobContext& context, Warnings& warnings,
                    v1::SimulateResult& result) {
  const Request& request = resolved.request;
  const Calibrations& calibrations = request.calibrations;
  const trace::Replay* replay = resolved.source->replay();
  const bool own_network = request.network.kind == NetworkKind::kOwnTrace;
  const calibration::CurveSet curves = own_network ? calibration::FitCurves(*replay) : calibrations.curves;
  calibration::Evidence evidence{.curves = curves,
                                 .scenario = resolved.scenario,
                                 .outcome = outcome,
                                 .replay = replay,
                                 .score = resolved.scenario.workload.symmetric ? nullptr : calibrations.step,
                                 .network = calibrations.network,
                                 .runs = calibrations.runs,
                                 .model_range = resolved.source->range(),
                                 .replays = request.workload.Is<const v1::KinetoTraces*>(),
                                 .own_network = own_network,
                                 .strong_scaling = request.workload.strong_scaling,
                                 .is_one_collective = request.workload.Is<CollectiveInput>()};
  v1::StepCalibration own_score;
  if (replay != nullptr && request.workload.compares_with_trace && !request.ChangesWork() &&
      result.world() == replay->world) {
    CompareWithTrace(resolved, *replay, result);
    if (evidence.score == nullptr) evidence.score = &result.calibration();
  } else if (replay != nullptr && evidence.score == nullptr) {
    ASSIGN_OR_RETURN(const Workload traced, Bind(*replay));
    const auto recorded = [](const Op& op, const Traffic&) { return op.duration; };
    ASSIGN_OR_RETURN(const calibration::SimulatedSteps as_traced,
                     calibration::QuickReplay(traced, recorded, 1, context));
    Score(*replay, as_traced, own_score);
    evidence.score = &own_score;
  }
  if (evidence.score == nullptr && evidence.network == nullptr && !request.hardware) return absl::OkStatus();
  ASSIGN_OR_RETURN(*result.mutable_prediction(), calibration::Assess(result, evidence, context));
  if (result.has_run() && result.step_ms() > 0) {
    v1::RunFigures& run = *result.mutable_run();
    run.set_low_days(run.days() * result.prediction().low_ms() / result.step_ms());
    run.set_high_days(run.days() * result.prediction().high_ms() / result.step_ms());
  }
  if (result.prediction().has_expansion() && result.prediction().verdict() == calibration::kDoNotExtrapolate) {
    warnings.Add("this extrapolates against the calibration's verdict: ", result.prediction().reason());
  }
  return WritePrediction(result, context.artifacts);
}

}  // namespace orrery::simulate
