#include "engine/planning/report_charts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/planning_figures.h"
#include "engine/document/document.h"
#include "engine/report/fabric_chart.h"
#include "engine/report/line_chart.h"
#include "orrery/v1/gnn.pb.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::planning {
namespace {

using report::Lane;
using report::LaneChart;
using report::LineChart;

constexpr size_t kMostLanes = 64;
constexpr std::array<std::string_view, 8> kLineColors = {"#4e79a7", "#f28e2b", "#59a14f", "#e15759",
                                                         "#76b7b2", "#b07aa1", "#9c755f", "#5f5f5f"};

std::string TextOf(const Value& map, std::string_view key) {
  const Value* value = map.Find(key);
  return value != nullptr ? value->text : "";
}

double NumberOf(std::string_view text) {
  double number = 0;
  return absl::SimpleAtod(text, &number) && std::isfinite(number) ? number : NAN;
}

double FigureOf(const v1::SweepRow& row, std::string_view name) {
  const auto found = std::ranges::find(row.figures(), name, &v1::Figure::name);
  return found == row.figures().end() ? NAN : found->value();
}

// A model's batch may grow with the GPUs, so its throughput counts; otherwise the rate of steps.
double SpeedOf(const v1::SweepRow& row) {
  const double tokens = FigureOf(row, "tokens_per_second");
  return std::isnan(tokens) ? 1e3 / FigureOf(row, "step_ms") : tokens;
}

using Series = std::map<std::string, std::vector<const v1::SweepRow*>>;

// The rows that succeeded, by their values on all axes but the first.
Series SeriesOf(const v1::SweepResult& sweep) {
  Series series;
  for (const v1::SweepRow& row : sweep.rows()) {
    if (row.figures().empty() || row.values_size() != sweep.axes_size()) continue;
    std::vector<std::string> others;
    for (int axis = 1; axis < sweep.axes_size(); ++axis)
      others.push_back(absl::StrCat(sweep.axes(axis), " ", row.values(axis)));
    series[absl::StrJoin(others, ", ")].push_back(&row);
  }
  return series;
}

template <typename PointOf>
void AddCurves(LineChart chart, const Series& series, PointOf point_of, report::Page& page) {
  for (const auto& [label, rows] : series) {
    report::Line line{.label = label, .color = kLineColors[chart.lines.size()], .dots = true};
    for (const v1::SweepRow* row : rows) line.points.push_back(point_of(*row, rows));
    std::ranges::stable_sort(line.points, {}, &report::Point::x);
    chart.lines.push_back(std::move(line));
  }
  page.Chart(chart.title, report::RenderSvg(std::span(&chart, 1)));
}

void AddScalingCharts(const Series& series, report::Page& page) {
  const auto world = [](const v1::SweepRow* row) { return FigureOf(*row, "world"); };
  const auto& first = series.begin()->second;
  if (!(world(first.front()) < world(first.back())) && !(world(first.front()) > world(first.back()))) return;
  const bool generated = !std::isnan(FigureOf(*first.front(), "tokens_per_second"));
  const auto speed = [&](const v1::SweepRow& row, const auto&) { return report::Point{world(&row), SpeedOf(row)}; };
  AddCurves({"Scaling", "GPUs", generated ? "tokens a second" : "steps a second"}, series, speed, page);
  const auto efficiency = [&](const v1::SweepRow& row, const auto& rows) {
    const v1::SweepRow* smallest = std::ranges::min(rows, {}, world);
    return report::Point{world(&row),
                         100 * SpeedOf(row) / SpeedOf(*smallest) * (generated ? world(smallest) / world(&row) : 1)};
  };
  AddCurves({generated ? "Efficiency" : "Efficiency, if each GPU's work is fixed", "GPUs", "% of the smallest run's"},
            series, efficiency, page);
}

}  // namespace

Lane BreakdownOf(const v1::TrainingFigures& training, std::string label) {
  Lane lane{.label = std::move(label)};
  double total = 0;
  for (const v1::TimeShare& share : training.breakdown()) {
    if (share.time_ms() > 0) lane.Stack(share.time_ms(), share.name());
    total += share.time_ms();
  }
  lane.note = FormatMillis(total);
  return lane;
}

Lane BreakdownOf(const v1::SimulateResult& result, std::string label) {
  if (result.has_training()) return BreakdownOf(result.training(), std::move(label));
  Lane lane{.label = std::move(label), .note = FormatMillis(result.step_ms())};
  for (const v1::CriticalPathShare& share : result.critical_path()) {
    lane.Stack(result.step_ms() * static_cast<double>(share.time_ns()) / static_cast<double>(result.wall_ns()),
               share.kind());
  }
  return lane;
}

absl::StatusOr<LaneChart> TimelineChart(std::string_view file, std::string_view json) {
  ASSIGN_OR_RETURN(const Value root, ParseJsonObject(file, json));
  const Value* events = root.Find("traceEvents");
  if (events == nullptr) return BadInput(file, ": has no traceEvents");
  LaneChart chart{"Timeline", "ms"};
  std::map<std::string, std::string> processes;
  std::map<std::string, std::string> threads;
  std::map<std::string, size_t> lane_of;
  for (const Value& event : events->items) {
    const std::string thread = TextOf(event, "tid");
    if (const Value* args = event.Find("args"); args != nullptr && TextOf(event, "ph") == "M") {
      (TextOf(event, "name") == "process_name" ? processes[TextOf(event, "pid")] : threads[thread]) =
          TextOf(*args, "name");
      continue;
    }
    const auto [lane, is_new] = lane_of.try_emplace(thread, lane_of.size());
    if (lane->second >= kMostLanes) continue;
    if (is_new) chart.lanes.push_back({absl::StrCat(processes[TextOf(event, "pid")], " ", threads[thread])});
    const double start = NumberOf(TextOf(event, "ts")) / 1e3;
    chart.lanes[lane->second].intervals.push_back(
        {start, start + NumberOf(TextOf(event, "dur")) / 1e3, TextOf(event, "cat")});
  }
  if (lane_of.size() > kMostLanes) absl::StrAppend(&chart.title, ": ", kMostLanes, " of ", lane_of.size(), " tracks");
  return chart;
}

void AddMemoryChart(const v1::TrainingFigures& training, report::Page& page) {
  const auto gib = [](int64_t bytes) { return static_cast<double>(bytes) / kGiB; };
  LaneChart chart{
      "Memory of a GPU", "GiB; the dashed line is what a GPU has for tensors", {}, gib(training.memory_limit_bytes())};
  for (const v1::StageFigures& stage : training.stages()) {
    Lane lane{absl::StrCat("stage ", chart.lanes.size()), FormatBytes(stage.memory_bytes())};
    lane.Stack(gib(stage.weight_bytes()), "weights");
    lane.Stack(gib(stage.gradient_bytes()), "gradients");
    lane.Stack(gib(stage.optimizer_bytes()), "optimizer");
    lane.Stack(gib(stage.activation_bytes()), "activations");
    lane.Stack(gib(stage.temporary_bytes()), "temporaries");
    chart.lanes.push_back(std::move(lane));
  }
  if (!chart.lanes.empty()) page.Chart("memory", RenderSvg(chart));
}

void AddLoadChart(const v1::SimulateResult& result, report::Page& page) {
  LaneChart busiest{"Busiest links", "% of what the link could carry", {}, 100};
  for (const v1::LinkLoad& link : result.busiest_links()) {
    busiest.lanes.push_back({link.label(),
                             FormatBytes(link.bytes()),
                             {{0, 100 * link.utilization(), "", std::clamp(link.utilization(), 0.0, 1.0)}}});
  }
  if (!busiest.lanes.empty()) return page.Chart("links", RenderSvg(busiest));

  // A generated model's ranks are alike within a stage, so one of each stands for its links.
  const auto& stages = result.training().stages();
  if (stages.empty() || !stages[0].has_network_utilization()) return;
  const auto count = static_cast<uint32_t>(stages.size());
  report::FabricChart fabric{{{"its host's switch", count}, {"a GPU of each stage", count}, {"network", 1}}};
  for (uint32_t stage = 0; stage < count; ++stage) {
    fabric.links.push_back({{0, stage}, {1, stage}, stages[static_cast<int>(stage)].host_link_utilization()});
    fabric.links.push_back({{1, stage}, {2, 0}, stages[static_cast<int>(stage)].network_utilization()});
  }
  page.Chart("fabric", RenderSvg(fabric));
}

void AddLayerChart(const v1::GnnInferResult& result, report::Page& page) {
  LaneChart chart{"Layer times", "seconds"};
  for (const v1::GnnLayerTime& layer : result.layer_times()) {
    Lane lane{layer.layer() == 0 ? "preparing layer 1" : absl::StrCat("layer ", layer.layer()),
              absl::StrCat(FormatBytes(layer.read_bytes()), " read")};
    lane.Stack(layer.wall_s() - layer.waiting_s(), "computing");
    lane.Stack(layer.waiting_s(), "waiting for the disk");
    chart.lanes.push_back(std::move(lane));
  }
  if (!chart.lanes.empty()) page.Chart("layers", RenderSvg(chart));
}

void AddSweepCharts(const v1::SweepResult& sweep, report::Page& page) {
  const Series series = SeriesOf(sweep);
  if (series.empty() || sweep.axes().empty()) return;
  const std::string figure = series.begin()->second[0]->figures(0).name();
  const auto numeric = [](const v1::SweepRow& row) {
    return !row.values().empty() && !std::isnan(NumberOf(row.values(0)));
  };
  if (series.size() <= kLineColors.size() && std::ranges::all_of(sweep.rows(), numeric)) {
    const auto point = [&](const v1::SweepRow& row, const auto&) {
      return report::Point{NumberOf(row.values(0)), FigureOf(row, figure)};
    };
    AddCurves({absl::StrCat(figure, " by ", sweep.axes(0)), sweep.axes(0), figure}, series, point, page);
    AddScalingCharts(series, page);
    return;
  }
  LaneChart chart{absl::StrCat(figure, " by ", absl::StrJoin(sweep.axes(), ", ")), figure};
  for (const v1::SweepRow& row : sweep.rows()) {
    const double value = FigureOf(row, figure);
    chart.lanes.push_back(
        {absl::StrJoin(row.values(), ", "), std::isnan(value) ? "failed" : ShortNumber(value), {{0, value, ""}}});
  }
  if (chart.lanes.size() > kMostLanes) {
    chart.lanes.resize(kMostLanes);
    absl::StrAppend(&chart.title, ": the first ", kMostLanes);
  }
  page.Chart("sweep", RenderSvg(chart));
}

void AddFitChart(const v1::CalibrateRunsResult& fit, report::Page& page) {
  report::Line runs{.stroke = report::Stroke::kNone, .dots = true};
  double longest = 0;
  for (const v1::FittedRun& run : fit.runs()) {
    if (run.measured_ms() == 0 || run.outlier()) continue;
    runs.points.push_back({run.measured_ms(), run.predicted_ms()});
    longest = std::max(longest, run.measured_ms());
  }
  std::ranges::sort(runs.points, {}, &report::Point::x);
  const report::Line exact{.label = "exact",
                           .points = {{0, 0}, {longest, longest}},
                           .stroke = report::Stroke::kDashed,
                           .color = report::kRed};
  const LineChart chart{"Measured against predicted", "measured step, ms", "predicted step, ms", {exact, runs}};
  page.Chart("fit", report::RenderSvg(std::span(&chart, 1)));
}

}  // namespace orrery::planning
