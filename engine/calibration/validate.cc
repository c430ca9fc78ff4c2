#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/calibration.h"
#include "engine/core/statistics.h"
#include "engine/trace/replay.h"
#include "google/protobuf/util/json_util.h"

namespace orrery::calibration {
namespace {

absl::StatusOr<v1::SimulateResult> ReadPrediction(const v1::ValidateRequest& request, FileSource& files) {
  v1::SimulateResult predicted = request.result();
  if (request.has_file()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, request.file()));
    google::protobuf::util::JsonParseOptions options;
    options.ignore_unknown_fields = true;
    if (!google::protobuf::util::JsonStringToMessage(text, &predicted, options).ok()) predicted.Clear();
  }
  if (predicted.world() > 0 && predicted.step_ms() > 0) return predicted;
  return BadInput(request.has_file() ? request.file().name() : "the request",
                  ": holds no predicted step; pass a run's prediction.json, ",
                  "or the output of `orrery simulate --json`");
}

}  // namespace

absl::StatusOr<v1::ValidateResult> Validate(const v1::ValidateRequest& request, const JobContext& context) {
  ASSIGN_OR_RETURN(const v1::SimulateResult predicted, ReadPrediction(request, context.files));
  Warnings warnings;
  ASSIGN_OR_RETURN(const trace::Replay replay, trace::ReadReplay(request.traces(), context, warnings));
  if (replay.world != predicted.world()) {
    return BadInput("the prediction is for ", Counted(predicted.world(), "rank"), ", but ", replay.ranks[0].file,
                    " is from a run of ", replay.world);
  }
  v1::ValidateResult result;
  result.set_world(replay.world);
  result.set_predicted_step_ms(predicted.step_ms());
  const double measured = std::max(Median(replay.measured.steps), 1.0) / 1e6;
  result.set_measured_step_ms(measured);
  result.set_error(predicted.step_ms() / measured - 1);
  for (const double step : replay.measured.steps) result.add_measured_steps_ms(step / 1e6);
  if (predicted.has_prediction()) {
    *result.mutable_prediction() = predicted.prediction();
    result.set_within_range(predicted.prediction().low_ms() <= measured &&
                            measured <= predicted.prediction().high_ms());
  }
  CopyFindings(replay.findings, *result.mutable_findings());
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::calibration
