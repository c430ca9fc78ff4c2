#include "engine/calibration/score.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/calibration/measured_models.h"
#include "engine/core/statistics.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::calibration {
namespace {

using trace::RoughPercent;

constexpr double kGoodStepError = 0.05;
constexpr double kGoodTransferError = 0.1;
constexpr double kUselessError = 0.5;

double Error(double predicted, double real) { return std::abs(predicted - real) / std::max(real, 1.0); }

std::optional<double> HeldOutStepError(const trace::Measurement& measured, const SimulatedSteps& simulated) {
  const std::vector<double>& real = measured.steps;  // from the second step on
  if (measured.step_count < 2) return std::nullopt;
  std::vector<double> errors;
  if (simulated.ends.size() != measured.step_count) {
    for (const double step : real) errors.push_back(Error(simulated.step, step));
    return Mean(errors);
  }
  if (real.size() == 1) return Error(static_cast<double>(simulated.ends[0] - simulated.first_start), real[0]);
  std::array<std::vector<double>, 2> folds;
  for (size_t i = 0; i < real.size(); ++i)
    folds[i % 2].push_back(static_cast<double>(simulated.ends[i + 1] - simulated.ends[i]));
  const std::array<double, 2> predicted = {Median(folds[1]), Median(folds[0])};
  for (size_t i = 0; i < real.size(); ++i) errors.push_back(Error(predicted[i % 2], real[i]));
  return Mean(errors);
}

// A rank's transfers in one step: what was predicted, and what was measured.
struct Transfers {
  double predicted = 0;
  double real = 0;
};

// The share of one recorded rank and step in an exchange.
double Weight(const trace::Replay& replay, const trace::Exchange& exchange) {
  return static_cast<double>(exchange.members.size()) / static_cast<double>(replay.ranks.size()) /
         replay.measured.step_count;
}

// Curves fitted on every other step, scored on the rest. The miss of each half counts, so that they cannot cancel.
Transfers HeldOutTransfers(const trace::Replay& replay) {
  const std::array<CurveSet, 2> halves = {FitCurves(replay, [](uint32_t step) { return step % 2 == 0; }),
                                          FitCurves(replay, [](uint32_t step) { return step % 2 == 1; })};
  Transfers both;
  for (const uint32_t fold : {0, 1}) {
    const CurveSet& curves = halves[1 - fold];
    Transfers half;
    for (const trace::Exchange& exchange : replay.exchanges) {
      if (curves.empty() || !exchange.size || exchange.step % 2 != fold) continue;
      const Message message = TracedMessage(replay, exchange);
      half.predicted += curves.Time(message) * Weight(replay, exchange);
      // Where members are missing, `transfer` draws on all steps, those of the fit too.
      const bool all_recorded = exchange.members.size() == message.ranks;
      half.real += (all_recorded ? static_cast<double>(exchange.transfer) : halves[fold].Time(message)) *
                   Weight(replay, exchange);
    }
    both.real += half.real;
    both.predicted += half.real + std::abs(half.predicted - half.real);
  }
  return both;
}

Transfers CompareTransfers(const trace::Replay& replay, const SimulatedSteps& simulated) {
  if (!simulated.transfer) return HeldOutTransfers(replay);
  Transfers transfers{.predicted = *simulated.transfer};
  for (const trace::Exchange& exchange : replay.exchanges) {
    if (replay.groups[exchange.group].is_pair && !simulated.transfer_includes_pairs) continue;
    transfers.real += static_cast<double>(exchange.transfer) * Weight(replay, exchange);
  }
  return transfers;
}

// Why the figures alone cannot earn the verdict "good"; empty if they can.
std::string Reservation(const trace::Replay& replay) {
  if (replay.measured.step_count == 1)
    return "there is only one step, so none could be left out of the fit; record five or more";
  for (const trace::Finding& finding : replay.findings) {
    if (finding.kind == trace::kEventsMissing || finding.kind == trace::kForeignCommunication ||
        finding.kind == trace::kUnexplainedTime) {
      return finding.message;
    }
  }
  return "";
}

void Judge(const trace::Replay& replay, const SimulatedSteps& simulated, const Transfers& transfers,
           v1::StepCalibration& score) {
  const double step_error =
      score.has_held_out_error() ? score.held_out_error() : Error(simulated.step, score.real_step_ms() * 1e6);
  std::string reason =
      absl::StrCat(score.has_held_out_error() ? "steps left out of the fit are missed by " : "the step is missed by ",
                   RoughPercent(step_error));
  if (score.has_comm_error()) {
    absl::StrAppend(&reason, ", and ", simulated.transfer ? "the" : "their", " collectives by ",
                    RoughPercent(score.comm_error()));
    if (simulated.transfer)
      absl::StrAppend(&reason, " (", FormatNanos(transfers.predicted), " a step against ", FormatNanos(transfers.real),
                      " measured)");
  }
  // A few tiny collectives are noisy, and no reason to give up.
  const bool transfers_matter = std::max(transfers.predicted, transfers.real) > 0.01 * score.real_step_ms() * 1e6;
  const std::string reservation = Reservation(replay);
  if (!replay.first_unknown.empty()) {
    score.set_verdict(kDoNotExtrapolate);
    reason = absl::StrCat(replay.first_unknown, " has no recorded size; ", trace::kHowToRecordSizes);
  } else if (step_error > kUselessError || (transfers_matter && score.comm_error() > kUselessError)) {
    score.set_verdict(kDoNotExtrapolate);
  } else {
    score.set_verdict(step_error <= kGoodStepError && score.comm_error() <= kGoodTransferError && reservation.empty()
                          ? "good"
                          : "usable");
  }
  score.set_reason(ToValidUtf8(absl::StrCat(reason, reservation.empty() ? "" : "; ", reservation)));
}

}  // namespace

SimulatedSteps StepsOf(const v1::SimulateResult& result) {
  return {result.step_ms() * 1e6,
          result.first_step_start_ns(),
          {result.step_ends_ns().begin(), result.step_ends_ns().end()}};
}

void Score(const trace::Replay& replay, const SimulatedSteps& simulated, v1::StepCalibration& score) {
  const double real = Median(replay.measured.steps);
  score.set_world(replay.world);
  score.set_steps(replay.measured.step_count);
  score.set_real_step_ms(real / 1e6);
  score.set_simulated_step_ms(simulated.step / 1e6);
  score.set_alpha_us(real / 1000 / std::max(simulated.step, 1.0));
  score.set_unexplained_share(replay.unexplained_share);
  if (const std::optional<double> error = HeldOutStepError(replay.measured, simulated))
    score.set_held_out_error(*error);
  const Transfers transfers = CompareTransfers(replay, simulated);
  if (transfers.real > 0) score.set_comm_error(Error(transfers.predicted, transfers.real));
  FitCurves(replay).CopyTo(*score.mutable_curves());
  Judge(replay, simulated, transfers, score);
}

void CompleteMetrics(const trace::Replay& replay, const std::string& epoch, v1::SimulateResult& result) {
  v1::StepCalibration& score = *result.mutable_calibration();
  const auto fixed = [](double value) { return absl::StrFormat("%.6f", value); };
  std::map<std::string_view, std::string> cells = {
      {"mode", "calibrate"},
      {"calib_id", epoch},
      {"alpha_us", absl::StrFormat("%.9g", score.alpha_us())},
      {"real_t_step_ms", fixed(score.real_step_ms())},
      {"rel_err_step", fixed(Error(score.simulated_step_ms() * 1e6, score.real_step_ms() * 1e6))}};
  if (const double real = replay.measured.communication; real > 0) {
    cells["real_t_comm_ms"] = fixed(real / 1e6);
    const auto column = std::ranges::find(result.metrics(), "sim_cycles_comm", &v1::NamedValue::name);
    double per_step = 0;
    if (absl::SimpleAtod(column->value(), &per_step)) cells["rel_err_comm"] = fixed(Error(per_step, real));
  }
  v1::RunRow& row = *score.mutable_metrics()->add_rows();
  for (v1::NamedValue& metric : *result.mutable_metrics()) {
    if (const auto cell = cells.find(metric.name()); cell != cells.end()) metric.set_value(cell->second);
    score.mutable_metrics()->add_columns(metric.name());
    row.add_cells(metric.value());
  }
}

}  // namespace orrery::calibration
