#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire/planning_figures.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string Headline(const v1::TrainingFigures& training) {
  const v1::Layout& layout = training.layout();
  Rows rows = {
      {"model", absl::StrFormat("%s, %.4g billion parameters", training.model(),
                                static_cast<double>(training.parameters()) / 1e9)},
      {"layout", absl::StrFormat("tp %d x cp %d x dp %d x pp %d on %s; %s of %d tokens", layout.tp(), layout.cp(),
                                 layout.dp(), layout.pp(), training.cluster(),
                                 Counted(layout.global_batch(), "sequence"), training.sequence_length())},
      {"throughput", absl::StrFormat("%.0f tokens a second, %.0f TFLOP/s a GPU, %s MFU", training.tokens_per_second(),
                                     training.tflops_per_gpu(), Percent(training.mfu()))},
      {"memory", absl::StrCat(FormatBytes(training.memory_bytes()), " of ", FormatBytes(training.memory_limit_bytes()),
                              " on the fullest GPU", training.fits() ? "" : ": IT DOES NOT FIT")}};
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
  Rows rows = {{"stage", "layers", "weights", "gradients", "optimizer", "activations", "total"}};
  for (int i = 0; i < stages.size(); ++i) {
    if (stages.size() > kMostStages && i != 0 && i != fullest && i + 1 != stages.size()) continue;
    const v1::StageFigures& stage = stages[i];
    rows.push_back({absl::StrCat(i), absl::StrCat(stage.layers()), FormatBytes(stage.weight_bytes()),
                    FormatBytes(stage.gradient_bytes()), FormatBytes(stage.optimizer_bytes()),
                    FormatBytes(stage.activation_bytes()), FormatBytes(stage.memory_bytes())});
  }
  return "\nMemory of a GPU\n" + Table("rrrrrrr", rows);
}

}  // namespace

std::string Summary(const v1::TrainingFigures& training) {
  return absl::StrCat(Headline(training), Breakdown(training), Traffic(training), Memory(training));
}

std::string Summary(const v1::PlanResult& result) {
  if (result.layouts().empty()) return "";
  const v1::PlannedLayout& best = result.layouts(0);
  std::string text =
      absl::StrCat(FormatMillis(StepMs(best)), " a step with ", best.options(), "\n", Headline(best.training()), "\n");
  for (const std::string& sentence : result.explanation()) absl::StrAppend(&text, sentence, "\n");
  Rows rows = {{"tp", "cp", "pp", "dp", "ep", "interleave", "micro", "zero", "recompute", "analytical", "flow", "MFU",
                "memory"}};
  for (const v1::PlannedLayout& planned : result.layouts()) {
    const v1::Layout& layout = planned.training().layout();
    std::vector<std::string>& row = rows.emplace_back();
    for (const uint32_t count : {layout.tp(), layout.cp(), layout.pp(), layout.dp(), layout.ep(), layout.interleave(),
                                 layout.micro_batch(), layout.zero()}) {
      row.push_back(absl::StrCat(count));
    }
    row.insert(row.end(), {layout.recompute(), FormatMillis(planned.analytical_step_ms()),
                           planned.has_flow_step_ms() ? FormatMillis(planned.flow_step_ms()) : "",
                           Percent(planned.training().mfu()), FormatBytes(planned.training().memory_bytes())});
  }
  return absl::StrCat(text, "\n", result.fitting(), " of ", Counted(result.searched(), "layout"),
                      " fit. The best for each way to divide the GPUs:\n", Table("rrrrrrrrlrrrr", rows));
}

std::string Summary(const v1::GenerateResult& result) {
  return absl::StrCat(Counted(result.world(), "file"), " et.", result.tag(), ".<rank>.et with ",
                      Counted(result.nodes(), "node"), ", and their groups in comm_groups.json\n");
}

std::string Summary(const v1::RunsCalibration& runs) {
  std::string text = absl::StrCat(Percent(runs.fit_error()), " mean error on ", Counted(runs.runs(), "run"), " on ",
                                  runs.cluster(), "; ", Percent(runs.preset_error()), " before the fit\n");
  if (runs.has_held_out_error()) {
    absl::StrAppend(&text, Percent(runs.held_out_error()), " on the runs with ", runs.largest_world(),
                    " GPUs, when fitted on the smaller ones alone\n");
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

}  // namespace orrery::cli
