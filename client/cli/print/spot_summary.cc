#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"
#include "client/cli/print/spot_profile_text.h"
#include "client/cli/print/summary.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using Format = std::string (*)(double);

std::string Time(double seconds) { return seconds > 0 ? FormatNanos(seconds * 1e9) : "0"; }
std::string Dollars(double dollars) { return absl::StrFormat("$%.2f", dollars); }

// Four significant digits, or all of the whole ones.
std::string Figure(double value) {
  return value >= 1000 ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.4g", value);
}

// Only certainty shows as 100%.
std::string SharePercent(double fraction) {
  return absl::StrFormat("%.1f%%", fraction < 1 - 1e-9 ? std::min(100 * fraction, 99.9) : 100 * fraction);
}

bool Finished(const v1::SpotResult& result) { return result.finished_share() == 1; }

const v1::SpotInterval* IntervalOf(const v1::SpotResult& result, std::string_view figure) {
  const auto found = std::ranges::find(result.intervals(), figure, &v1::SpotInterval::figure);
  return found != result.intervals().end() ? &*found : nullptr;
}

std::string Headline(const v1::SpotResult& result) {
  const v1::SpotOnDemand& on_demand = result.on_demand();
  std::string line = absl::StrCat(result.model(), " with ", result.strategy(), ": ");
  if (Finished(result)) {
    absl::StrAppend(&line, "done in ", Time(result.elapsed_s()), " for ", Dollars(result.cost()));
    if (on_demand.cost() > 0)
      absl::StrAppend(&line, ", ", SharePercent(result.cost() / on_demand.cost()), " of the on-demand bill");
  } else {
    absl::StrAppend(&line, Figure(result.samples_per_second()), " samples/s for ", Dollars(result.cost_per_hour()),
                    " an hour");
    if (on_demand.value() > 0)
      absl::StrAppendFormat(&line, ", %.2f times the value of on-demand", result.value() / on_demand.value());
  }
  if (result.runs() > 1) absl::StrAppend(&line, " (mean of ", result.runs(), " runs)");
  return line + "\n";
}

std::string Figures(const v1::SpotResult& result) {
  const v1::SpotOnDemand& on_demand = result.on_demand();
  Rows rows;
  const auto add_row = [&](std::vector<std::string> row) {
    if (result.runs() == 1) row.erase(row.begin() + 2);
    rows.push_back(std::move(row));
  };
  const auto add = [&](const char* label, const char* field, Format format, double figure, double baseline = 0) {
    const v1::SpotInterval* interval = IntervalOf(result, field);
    const bool varies = interval != nullptr && interval->low() < interval->high();
    add_row({label, format(figure),
             varies ? absl::StrCat(format(interval->low()), " to ", format(interval->high())) : "",
             baseline > 0 ? format(baseline) : ""});
  };
  add_row({"", result.strategy(), "95% interval", "on-demand"});
  add(Finished(result) ? "finish time" : "duration", "elapsed_s", Time, result.elapsed_s(), on_demand.elapsed_s());
  add("cost", "cost", Dollars, result.cost(), on_demand.cost());
  if (result.has_deadline_probability())
    add("deadline met", "deadline_probability", Percent, result.deadline_probability());
  add("samples a second", "samples_per_second", Figure, result.samples_per_second(), on_demand.samples_per_second());
  add("cost an hour", "cost_per_hour", Dollars, result.cost_per_hour(), on_demand.cost_per_hour());
  add("value (their ratio)", "value", Figure, result.value(), on_demand.value());
  add("instances", "average_instances", Figure, result.average_instances(), on_demand.instances());
  add("steps", "steps", Figure, result.steps());
  add("preemptions", "preemptions", Figure, result.preemptions());
  add("fatal failures", "fatal_failures", Figure, result.fatal_failures());
  return Table("lrrr", rows);
}

std::string Percentiles(const v1::SpotResult& result) {
  if (result.runs() == 1) return "";
  Rows rows = {{"", "median", "95th percentile"}};
  if (result.has_finished_share()) {
    rows.push_back(
        {"finish time", Time(result.elapsed_s_percentiles().p50()), Time(result.elapsed_s_percentiles().p95())});
  }
  rows.push_back({"cost", Dollars(result.cost_percentiles().p50()), Dollars(result.cost_percentiles().p95())});
  return "\n" + Table("lrr", rows);
}

std::string Times(const v1::SpotResult& result) {
  const v1::SpotTimes& time = result.time();
  Rows rows;
  const auto add = [&](const std::string& label, double seconds) {
    if (seconds > 0 || label[0] != ' ')
      rows.push_back({label, Time(seconds), SharePercent(seconds / result.elapsed_s())});
  };
  add("useful", time.useful_s());
  add("redone", time.redone_s());
  add("reconfiguring", time.reconfiguring_s());
  add("  global preparation", time.global_prepare_s());
  add("  local preparation", time.local_prepare_s());
  add("  checkpoints", time.checkpoint_s());
  add("idle", time.idle_s());
  std::string text = "\nWhere the time went\n" + Table("lrr", rows);
  if (time.fallback_s() > 0)
    absl::StrAppend(&text, "Covering for lost neighbours slowed ", Time(time.fallback_s()), " of training.\n");
  if (time.on_demand_s() > 0)
    absl::StrAppend(&text, "Rented: spot for ", Time(time.on_spot_s()), ", on-demand for ", Time(time.on_demand_s()),
                    ".\n");
  if (result.mean_time_between_failures_s() > 0) {
    absl::StrAppend(&text, "A checkpoint every ", Time(result.checkpoint_interval_s()),
                    " is best for losing work every ", Time(result.mean_time_between_failures_s()), ".\n");
  }
  return text;
}

std::string SimulatedSteps(const v1::SpotResult& result) {
  constexpr int kMostRows = 8;
  const int count = result.simulated_steps_size();
  if (count == 0) return "";
  Rows rows = {{"pipelines", "ranks", "step"}};
  const int shown = std::min(count, kMostRows);
  for (int row = 0; row < shown; ++row) {
    const v1::SpotSimulatedStep& step = result.simulated_steps(row * (count - 1) / std::max(1, shown - 1));
    rows.push_back({absl::StrCat(step.pipelines()), absl::StrCat(step.world()), Time(step.step_ms() / 1000)});
  }
  return absl::StrCat("\nSimulated steps", shown < count ? absl::StrCat(" (", shown, " of ", count, " sizes)") : "",
                      "\n", Table("rrr", rows));
}

// Such as "$812.50 ±1.2%".
std::string WithMargin(const v1::SpotResult& result, std::string_view field, Format format, double figure) {
  const v1::SpotInterval* interval = IntervalOf(result, field);
  if (interval == nullptr || figure == 0 || interval->high() == interval->low()) return format(figure);
  return absl::StrFormat("%s ±%.1f%%", format(figure), 100 * (interval->high() - figure) / figure);
}

std::string Ranking(const v1::SpotCompareResult& comparison) {
  const v1::SpotResult& best = comparison.ranking(0);
  Rows rows(comparison.ranking_size() + 1);
  const auto column = [&](const char* heading, const auto& cell) {
    rows.front().emplace_back(heading);
    for (int i = 0; i < comparison.ranking_size(); ++i) rows[i + 1].push_back(cell(comparison.ranking(i)));
  };
  using Result = const v1::SpotResult&;
  column("", [](Result result) { return result.strategy(); });
  if (best.has_deadline_probability())
    column("deadline met", [](Result result) { return SharePercent(result.deadline_probability()); });
  if (best.has_finished_share()) {
    column("cost", [](Result result) { return WithMargin(result, "cost", Dollars, result.cost()); });
    if (best.runs() > 1) column("p95", [](Result result) { return Dollars(result.cost_percentiles().p95()); });
    column("finish time", [](Result result) { return WithMargin(result, "elapsed_s", Time, result.elapsed_s()); });
    if (best.runs() > 1) column("p95", [](Result result) { return Time(result.elapsed_s_percentiles().p95()); });
    column("value", [](Result result) { return Figure(result.value()); });
  } else {
    column("value", [](Result result) { return WithMargin(result, "value", Figure, result.value()); });
    column("samples/s", [](Result result) { return Figure(result.samples_per_second()); });
    column("cost an hour", [](Result result) { return Dollars(result.cost_per_hour()); });
  }
  return Table("lrrrrrr", rows);
}

std::string ComparedTimes(const v1::SpotCompareResult& comparison) {
  Rows rows = {{"", "useful", "redone", "reconfiguring", "idle", "fatal failures", "checkpoint every"}};
  for (const v1::SpotResult& result : comparison.ranking()) {
    const auto share = [&](double seconds) { return SharePercent(seconds / result.elapsed_s()); };
    const v1::SpotTimes& time = result.time();
    rows.push_back({result.strategy(), share(time.useful_s()), share(time.redone_s()), share(time.reconfiguring_s()),
                    share(time.idle_s()), Figure(result.fatal_failures()), Time(result.checkpoint_interval_s())});
  }
  return "\nWhere the time went\n" + Table("lrrrrrr", rows);
}

}  // namespace

std::string Summary(const v1::SpotResult& result) {
  // With a row for each probability, the other figures belong to none of them.
  if (result.table().rows_size() > 1) {
    return absl::StrCat(result.model(), " with ", result.strategy(), ": means of ", Counted(result.runs(), "run"),
                        " for each removal probability\n\n", result.table().text());
  }
  return absl::StrCat(Headline(result), "\n", Figures(result), Percentiles(result), Times(result),
                      SimulatedSteps(result), result.has_table() ? "\n" : "", result.table().text());
}

std::string Summary(const v1::SpotCompareResult& result) {
  if (result.ranking().empty()) return "";
  const v1::SpotResult& best = result.ranking(0);
  std::string text =
      absl::StrCat(best.model(), ": ", best.strategy(), " ranks first by ", result.ranked_by(),
                   best.runs() > 1 ? absl::StrCat(" (means of ", best.runs(), " runs, 95% intervals)") : "", "\n\n",
                   Ranking(result), ComparedTimes(result), SimulatedSteps(best));
  for (const v1::SpotUnfinished& unfinished : result.unfinished()) {
    absl::StrAppend(&text, "\n", unfinished.strategy(), " can never finish: ", unfinished.reason(), "\n");
  }
  return text;
}

std::string Summary(const v1::SpotCalibration& calibration) {
  Rows errors = {{"", "measurements", "pipelines", "mean error", "worst", "on unseen sizes"}};
  for (const v1::TimingFit& fit : calibration.fits()) {
    errors.push_back({fit.key(), absl::StrCat(fit.measurements()),
                      absl::StrCat(fit.fewest_pipelines(), " to ", fit.most_pipelines()),
                      SharePercent(fit.mean_error()), SharePercent(fit.worst_error()),
                      fit.has_held_out_error() ? SharePercent(fit.held_out_error()) : "unknown"});
  }
  const std::string profile = ProfileText(calibration.profile());
  Rows keys;
  for (const std::string_view line : absl::StrSplit(profile, '\n', absl::SkipEmpty())) {
    keys.push_back({std::string(line)});
  }
  return absl::StrCat("Fit\n", Table("lrrrrr", errors), "\nProfile\n", Table("l", keys));
}

std::string Summary(const v1::SpotFitResult& result) {
  return absl::StrCat(Summary(result.calibration().spot()), "\nStored. Use it with: orrery spot --calibration ",
                      result.calibration().name(), "\n");
}

const Printer<v1::SpotResult> kSpotPrinter(Summary);
const Printer<v1::SpotCompareResult> kSpotComparePrinter(Summary);
const Printer<v1::SpotFitResult> kSpotFitPrinter(Summary);

}  // namespace orrery::cli
