#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire/planning_figures.h"
#include "client/cli/print/summary.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string Headline(const v1::TrainingFigures& training) {
  const v1::Layout& layout = training.layout();
  Rows rows = {
      {"model", absl::StrFormat("%s, %.4g billion parameters", training.model(),
                                static_cast<double>(training.parameters()) / 1e9)},
      {"layout",
       absl::StrFormat("tp %d x cp %d x dp %d x pp %d%s on %s; %s of %d tokens", layout.tp(), layout.cp(), layout.dp(),
                       layout.pp(), layout.ep() > 1 ? absl::StrCat(", ep ", layout.ep(), " x etp ", layout.etp()) : "",
                       training.cluster(), Counted(layout.global_batch(), "sequence"), training.sequence_length())},
      {"framework", absl::StrCat(training.framework(), ", in ", layout.precision())},
      {"throughput", absl::StrFormat("%.0f tokens a second, %.0f TFLOP/s a GPU, %s MFU", training.tokens_per_second(),
                                     training.tflops_per_gpu(), Percent(training.mfu()))},
      {"memory", absl::StrCat(FormatBytes(training.memory_bytes()), " of ", FormatBytes(training.memory_limit_bytes()),
                              " on the fullest GPU", training.fits() ? "" : ": IT DOES NOT FIT")}};
  if (training.framework().empty()) rows.erase(rows.begin() + 2);
  if (layout.pp() > 1) rows.push_back({"pipeline bubble", Percent(training.bubble())});
  if (training.has_calibration_error())
    rows.push_back({"calibration", Percent(training.calibration_error()) + " mean error"});
  return Table("ll", rows);
}

std::string Breakdown(const v1::TrainingFigures& training) {
  double step_ms = 0;
  for (const v1::TimeShare& share : training.breakdown()) step_ms += share.time_ms();
  Rows rows;
  for (const v1::TimeShare& share : training.breakdown()) {
    rows.push_back({share.name(), FormatMillis(share.time_ms()), Percent(share.time_ms() / step_ms)});
  }
  return "\nThe mean GPU's step\n" + Table("lrr", rows);
}

std::string Traffic(const v1::TrainingFigures& training) {
  Rows rows = {{"group", "kind", "ranks", "count", "sent", "time"}};
  for (const v1::TrainingTraffic& traffic : training.traffic()) {
    rows.push_back({traffic.group(), traffic.kind(), absl::StrCat(traffic.ranks()),
                    absl::StrFormat("%.0f", traffic.count()), FormatBytes(traffic.sent_bytes()),
                    FormatMillis(traffic.time_ms())});
  }
  return rows.size() == 1 ? "" : "\nWhat it sends\n" + Table("llrrrr", rows);
}

// Of a long pipeline, the ends and the fullest stage.
std::string Memory(const v1::TrainingFigures& training) {
  constexpr int kMostStages = 8;
  const auto& stages = training.stages();
  const auto fullest = std::ranges::max_element(stages, {}, &v1::StageFigures::memory_bytes) - stages.begin();
  Rows rows = {{"stage", "layers", "weights", "gradients", "optimizer", "activations", "temporaries", "total"}};
  for (int i = 0; i < stages.size(); ++i) {
    if (stages.size() > kMostStages && i != 0 && i != fullest && i + 1 != stages.size()) continue;
    const v1::StageFigures& stage = stages[i];
    rows.push_back({absl::StrCat(i), absl::StrCat(stage.layers()), FormatBytes(stage.weight_bytes()),
                    FormatBytes(stage.gradient_bytes()), FormatBytes(stage.optimizer_bytes()),
                    FormatBytes(stage.activation_bytes()), FormatBytes(stage.temporary_bytes()),
                    FormatBytes(stage.memory_bytes())});
  }
  return "\nMemory of a GPU\n" + Table("rrrrrrrr", rows);
}

// Without the columns that are empty.
std::string FilledTable(std::string alignment, Rows rows) {
  for (size_t column = alignment.size(); column-- > 0;) {
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const auto& row) { return !row[column].empty(); })) continue;
    alignment.erase(column, 1);
    for (std::vector<std::string>& row : rows) row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
  }
  return Table(alignment, rows);
}

std::string Clusters(const std::vector<const v1::PlannedLayout*>& best) {
  Rows rows = {{"cluster", "time", "cost", "GPU-hours", "step", "likely range", "layout"}};
  for (const v1::PlannedLayout* planned : best) {
    const v1::RunFigures& run = planned->run();
    rows.push_back({planned->training().cluster(), planned->has_run() ? DayText(run.days()) : "",
                    run.has_cost() ? DollarText(run.cost()) : "",
                    planned->has_run() ? ShortNumber(run.gpu_hours()) : "", FormatMillis(planned->analytical_step_ms()),
                    RangeText(planned->prediction()), planned->options()});
  }
  return "The best layout on each cluster\n" + FilledTable("lrrrrrl", std::move(rows)) + "\n";
}

std::string Layouts(const v1::PlanResult& result, bool names_clusters) {
  Rows rows = {{"cluster", "tp", "cp", "pp", "dp", "ep", "interleave", "micro", "zero", "recompute", "step", "on flows",
                "MFU", "memory", "free"}};
  for (const v1::PlannedLayout& planned : result.layouts()) {
    const v1::TrainingFigures& training = planned.training();
    const v1::Layout& layout = training.layout();
    std::vector<std::string>& row = rows.emplace_back(1, names_clusters ? training.cluster() : "");
    for (const uint32_t count : {layout.tp(), layout.cp(), layout.pp(), layout.dp(), layout.ep(), layout.interleave(),
                                 layout.micro_batch(), layout.zero()}) {
      row.push_back(absl::StrCat(count));
    }
    const double free =
        1 - static_cast<double>(training.memory_bytes()) / static_cast<double>(training.memory_limit_bytes());
    row.insert(row.end(), {layout.recompute_modules().empty() ? layout.recompute() : layout.recompute_modules(),
                           FormatMillis(planned.analytical_step_ms()),
                           planned.has_flow_step_ms() ? FormatMillis(planned.flow_step_ms()) : "",
                           Percent(training.mfu()), FormatBytes(training.memory_bytes()), Percent(free)});
  }
  return FilledTable("lrrrrrrrrlrrrrr", std::move(rows));
}

}  // namespace

std::string Summary(const v1::RunFigures& run) {
  Rows rows = {{"likely range", absl::StrCat(DayText(run.low_days()), " to ", DayText(run.high_days()))},
               {"work", absl::StrCat(Counted(run.steps(), "step"), ", ", ShortNumber(run.gpu_hours()), " GPU-hours")}};
  if (run.checkpoint_interval_s() > 0) {
    rows.push_back({"failures", absl::StrCat(ShortNumber(run.failures()), ", which cost ", DayText(run.redone_days()),
                                             " of steps and ", DayText(run.restart_days()), " of restarts")});
    rows.push_back(
        {"checkpoints", absl::StrCat(FormatBytes(run.checkpoint_bytes()), " in ", FormatNanos(run.checkpoint_s() * 1e9),
                                     ", best every ", FormatNanos(run.checkpoint_interval_s() * 1e9), ", ",
                                     DayText(run.checkpoint_days()), " in all")});
  }
  return absl::StrCat(DayText(run.days()), run.has_cost() ? " and " + DollarText(run.cost()) : "",
                      " for the whole run\n", Table("ll", rows));
}

std::string Summary(const v1::TrainingFigures& training) {
  return absl::StrCat(Headline(training), Breakdown(training), Traffic(training), Memory(training));
}

std::string Summary(const v1::PlanResult& result) {
  if (result.layouts().empty()) return "";
  const v1::PlannedLayout& best = result.layouts(0);
  const std::vector<const v1::PlannedLayout*> clusters = BestOfEachCluster(result);
  std::string text = clusters.size() > 1 ? Clusters(clusters) : "";
  if (best.has_run()) absl::StrAppend(&text, Summary(best.run()), "\n");
  absl::StrAppend(&text, FormatMillis(best.analytical_step_ms()), " a step",
                  best.has_prediction() ? absl::StrCat(" (likely ", RangeText(best.prediction()), ")") : "", " with ",
                  best.options(), "\n", Headline(best.training()), "\n");
  for (const std::string& sentence : result.explanation()) absl::StrAppend(&text, sentence, "\n");
  for (const v1::PlannedLayout* planned : clusters) {
    if (planned->launch().empty()) continue;
    absl::StrAppend(&text, "\nFor ", planned->training().framework(), " on ", planned->training().cluster(),
                    planned->launch_environment().empty() ? "" : ", with ",
                    absl::StrJoin(planned->launch_environment(), " "), ":\n", planned->launch(), "\n");
  }
  return absl::StrCat(text, "\n", result.fitting(), " of ", Counted(result.searched(), "layout"),
                      " fit. The best for each way to divide the GPUs:\n", Layouts(result, clusters.size() > 1));
}

std::string Summary(const v1::GenerateResult& result) {
  return absl::StrCat(Counted(result.world(), "file"), " et.", result.tag(), ".<rank>.et with ",
                      Counted(result.nodes(), "node"), ", and their groups in comm_groups.json\n");
}

std::string Summary(const v1::RunsCalibration& runs) {
  std::string text =
      absl::StrCat("Fitted to ", Counted(runs.runs(), "run"), " on ", runs.cluster(), "\n", Percent(runs.fit_error()),
                   " mean error of the time; ", Percent(runs.preset_error()), " before the fit\n");
  if (runs.has_held_out_error()) {
    absl::StrAppend(&text, Percent(runs.held_out_error()), " on the runs with ", runs.largest_world(),
                    " GPUs, when fitted on the smaller ones alone\n");
  }
  if (runs.has_memory_error()) {
    absl::StrAppend(&text, Percent(runs.memory_error()), " mean error of the memory; ",
                    Percent(runs.preset_memory_error()), " before the fit\n");
  }
  Rows rows = {{"", "fitted", "before"}};
  for (const v1::FittedValue& value : runs.values()) {
    rows.push_back({value.name(), absl::StrFormat("%.4g", value.value()), absl::StrFormat("%.4g", value.preset())});
  }
  return absl::StrCat(text, "\n", Table("lrr", rows));
}

std::string Summary(const v1::CalibrateRunsResult& result) {
  constexpr size_t kWorstShown = 3;
  const auto error = [](const v1::FittedRun& run) { return std::fabs(run.predicted_ms() / run.measured_ms() - 1); };
  std::vector<v1::FittedRun> runs(result.runs().begin(), result.runs().end());
  std::erase_if(runs, [](const v1::FittedRun& run) { return run.measured_ms() == 0; });
  std::ranges::stable_sort(runs, std::greater(), error);
  runs.resize(std::min(runs.size(), kWorstShown));
  Rows rows = {{"line", "GPUs", "measured", "predicted"}};
  for (const v1::FittedRun& run : runs) {
    rows.push_back({absl::StrCat(run.line()), absl::StrCat(run.world()), FormatMillis(run.measured_ms()),
                    FormatMillis(run.predicted_ms())});
  }
  const std::string& name = result.calibration().name();
  return absl::StrCat(Summary(result.calibration().runs()), "\nFurthest off\n", Table("rrrr", rows),
                      name.empty() ? "\nIt is not stored; --name does that.\n"
                                   : absl::StrCat("\nApply it with --calibration ", name, "\n"));
}

const Printer<v1::PlanResult> kPlanPrinter(Summary);
const Printer<v1::GenerateResult> kGeneratePrinter(Summary);
const Printer<v1::CalibrateRunsResult> kCalibrateRunsPrinter(Summary);

}  // namespace orrery::cli
