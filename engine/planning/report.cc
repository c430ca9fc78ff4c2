#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/planning_figures.h"
#include "base/wire/spread.h"
#include "engine/core/warnings.h"
#include "engine/planning/planning.h"
#include "engine/planning/report_charts.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::planning {
namespace {

using report::Lane;
using report::LaneChart;
using report::Page;
using Figures = std::vector<std::pair<std::string, std::string>>;

constexpr size_t kMostRows = 500;

const v1::SimulateResult* SimulationOf(const v1::JobResult& result) {
  if (result.has_calibrate_step()) return &result.calibrate_step().simulation();
  return result.has_simulate() ? &result.simulate() : nullptr;
}

// Every stored plan has this field; one that 0.1.0 stored has no step_ms.
double StepMs(const v1::PlannedLayout& planned) { return planned.analytical_step_ms(); }

// Of a SimulateResult or a PlannedLayout. Time and cost lead.
Figures TrainingAnswer(const auto& result, double step_ms) {
  const v1::TrainingFigures& training = result.training();
  Figures figures;
  if (result.has_run()) figures.emplace_back("time", DayText(result.run().days()));
  if (result.run().has_cost()) figures.emplace_back("cost", DollarText(result.run().cost()));
  figures.emplace_back("step", FormatMillis(step_ms));
  if (result.has_prediction()) figures.emplace_back("likely range", RangeText(result.prediction()));
  figures.insert(figures.end(),
                 {{"GPUs", absl::StrCat(training.layout().world())},
                  {"tokens a second", ShortNumber(training.tokens_per_second())},
                  {"MFU", Percent(training.mfu())},
                  {"bubble", Percent(training.bubble())},
                  {"memory of a GPU", FormatBytes(training.memory_bytes()) + (training.fits() ? "" : ", too much")}});
  return figures;
}

Figures SpotAnswer(const v1::SpotResult& spot) {
  Figures figures;
  if (spot.has_finished_share())
    figures = {{"finish time", DayText(spot.elapsed_s() / 86400)}, {"cost", DollarText(spot.cost())}};
  if (spot.has_deadline_probability()) figures.emplace_back("deadline met", Percent(spot.deadline_probability()));
  figures.insert(figures.end(), {{"samples a second", ShortNumber(spot.samples_per_second())},
                                 {"cost an hour", ShortNumber(spot.cost_per_hour())},
                                 {"value", ShortNumber(spot.value())},
                                 {"preemptions", ShortNumber(spot.preemptions())},
                                 {"fatal failures", ShortNumber(spot.fatal_failures())}});
  return figures;
}

Figures SimulationAnswer(const v1::SimulateResult& result) {
  Figures figures = {
      {"step", FormatMillis(result.step_ms())}, {"GPUs", absl::StrCat(result.world())}, {"network", result.backend()}};
  if (result.has_prediction()) figures.emplace_back("likely range", RangeText(result.prediction()));
  if (result.has_training()) figures = TrainingAnswer(result, result.step_ms());
  if (result.spread().step_ms_size() > 1) {
    figures.emplace_back("mean step", FormatMillis(result.spread().mean_ms()));
    figures.emplace_back("over the seeds", RangeText(result.spread()));
  }
  return figures;
}

// Empty for a job that a report cannot show.
Figures AnswerOf(const v1::JobResult& result) {
  if (const v1::SimulateResult* simulation = SimulationOf(result))
    return simulation->dry_run() ? Figures() : SimulationAnswer(*simulation);
  if (result.plan().layouts_size() > 0) {
    const v1::PlannedLayout& best = result.plan().layouts(0);
    return TrainingAnswer(best, StepMs(best));
  }
  if (result.has_sweep()) {
    const auto failed =
        std::ranges::count_if(result.sweep().rows(), [](const v1::SweepRow& row) { return !row.error().empty(); });
    return {{"points", absl::StrCat(result.sweep().rows_size())}, {"failed", absl::StrCat(failed)}};
  }
  if (result.has_calibrate_runs()) {
    const v1::RunsCalibration& fit = result.calibrate_runs().calibration().runs();
    Figures figures = {{"runs", absl::StrCat(fit.runs())},
                       {"error before", Percent(fit.preset_error())},
                       {"error after", Percent(fit.fit_error())}};
    if (fit.has_held_out_error()) figures.emplace_back("error on unseen runs", Percent(fit.held_out_error()));
    return figures;
  }
  if (result.has_spot()) return SpotAnswer(result.spot());
  if (result.spot_compare().ranking_size() > 0) return SpotAnswer(result.spot_compare().ranking(0));
  if (result.has_gnn_infer()) {
    const v1::GnnInferResult& gnn = result.gnn_infer();
    return {{"model", gnn.set().architecture()},
            {"nodes", absl::StrCat(gnn.set().nodes())},
            {"time", FormatMillis(gnn.usage().wall_s() * 1e3)},
            {"peak memory", FormatBytes(gnn.usage().peak_memory_bytes())}};
  }
  return {};
}

void AddBars(const std::string& title, const std::string& unit, std::vector<Lane> lanes, Page& page) {
  if (!lanes.empty()) page.Chart(title, RenderSvg(LaneChart{title, unit, std::move(lanes)}));
}

void AddSimulationDetails(const v1::SimulateResult& result, Page& page) {
  if (result.has_calibration()) {
    const auto bar = [](std::string label, double ms) {
      return Lane{std::move(label), FormatMillis(ms), {{0, ms, ""}}};
    };
    AddBars("Measured against predicted", "ms a step",
            {bar("measured", result.calibration().real_step_ms()),
             bar("predicted", result.calibration().simulated_step_ms())},
            page);
  }
  std::vector<Lane> upgrades;
  for (const v1::Upgrade& upgrade : result.upgrades()) {
    const std::string saving = upgrade.within_spread() ? "no difference" : Percent(upgrade.saving());
    upgrades.push_back({upgrade.change(), saving, {{0, 100 * upgrade.saving(), ""}}});
  }
  AddBars("What if", "% of the step saved", std::move(upgrades), page);
  AddMemoryChart(result.training(), page);
  AddLoadChart(result, page);
  for (const std::string& caveat : result.prediction().caveats()) page.Warning(caveat);
}

// Each column is a name that some row has.
void AddRows(const std::vector<Figures>& rows, Page& page) {
  report::Table table(1);
  for (const Figures& row : rows) {
    for (const auto& [name, value] : row) {
      if (std::ranges::find(table[0], name) == table[0].end()) table[0].push_back(name);
    }
  }
  for (const Figures& row : std::span(rows).first(std::min(rows.size(), kMostRows))) {
    std::vector<std::string> cells(table[0].size());
    for (const auto& [name, value] : row) cells[std::ranges::find(table[0], name) - table[0].begin()] = value;
    table.push_back(std::move(cells));
  }
  page.AddTable(table);
  if (rows.size() > kMostRows)
    page.Paragraph(absl::StrCat("And ", rows.size() - kMostRows, " more rows, in the job's sweep.csv."));
}

Figures Labelled(std::string label, Figures figures) {
  figures.insert(figures.begin(), {"", std::move(label)});
  return figures;
}

void AddPlan(const v1::PlanResult& plan, Page& page) {
  const std::vector<const v1::PlannedLayout*> best = BestOfEachCluster(plan);
  std::vector<Figures> clusters;
  for (const v1::PlannedLayout* planned : best) {
    clusters.push_back(Labelled(planned->training().cluster(), TrainingAnswer(*planned, StepMs(*planned))));
    // It is the same for all, and the table is wide.
    std::erase_if(clusters.back(), [](const auto& figure) { return figure.first == "GPUs"; });
  }
  if (best.size() > 1) AddRows(clusters, page);
  for (const v1::PlannedLayout* planned : best) {
    page.Paragraph(absl::StrCat("On ", planned->training().cluster(), ": ", planned->options()));
    for (const std::string& variable : planned->launch_environment()) page.Code("export " + variable);
    if (!planned->launch().empty()) page.Code(planned->launch());
    if (planned == best.front()) page.Paragraph(absl::StrJoin(plan.explanation(), " "));
  }
  std::vector<Lane> lanes;
  std::vector<Figures> rows;
  for (const v1::PlannedLayout& planned : plan.layouts()) {
    const v1::TrainingFigures& training = planned.training();
    const v1::Layout& layout = training.layout();
    const std::string cluster = best.size() > 1 ? training.cluster() + ": " : "";
    lanes.push_back(BreakdownOf(training, absl::StrCat(cluster, "tp ", layout.tp(), ", cp ", layout.cp(), ", pp ",
                                                       layout.pp(), ", ep ", layout.ep(), ", dp ", layout.dp())));
    Figures& row = rows.emplace_back(Figures{{"options", cluster + planned.options()},
                                             {"step", FormatMillis(StepMs(planned))},
                                             {"MFU", Percent(training.mfu())},
                                             {"memory", absl::StrCat(FormatBytes(training.memory_bytes()), " of ",
                                                                     FormatBytes(training.memory_limit_bytes()))}});
    if (planned.has_flow_step_ms()) row.emplace_back("on flows", FormatMillis(planned.flow_step_ms()));
  }
  AddBars("Layouts", "ms", std::move(lanes), page);
  AddRows(rows, page);
  AddMemoryChart(plan.layouts(0).training(), page);
}

void AddSweep(const v1::SweepResult& sweep, Page& page) {
  AddSweepCharts(sweep, page);
  const std::vector<std::string> axes = AxisHeadings(sweep);
  std::vector<Figures> rows;
  for (const v1::SweepRow& row : sweep.rows()) {
    Figures& cells = rows.emplace_back();
    for (int i = 0; i < std::min(sweep.axes_size(), row.values_size()); ++i) cells.emplace_back(axes[i], row.values(i));
    for (const v1::Figure& figure : row.figures()) cells.emplace_back(figure.name(), FigureText(figure));
    if (!row.error().empty()) cells.emplace_back("error", row.error());
  }
  AddRows(rows, page);
}

Lane SpotBreakdown(const v1::SpotTimes& time, std::string label) {
  constexpr double kHour = 3600;
  Lane lane{.label = std::move(label)};
  lane.Stack(time.useful_s() / kHour, "useful");
  lane.Stack(time.redone_s() / kHour, "redone");
  lane.Stack(time.reconfiguring_s() / kHour, "reconfiguring");
  lane.Stack(time.idle_s() / kHour, "idle");
  return lane;
}

void AddRanking(const v1::SpotCompareResult& comparison, Page& page) {
  page.Paragraph(absl::StrCat(comparison.ranking(0).strategy(), " ranks first by ", comparison.ranked_by(), "."));
  std::vector<Figures> rows;
  std::vector<Lane> costs;
  std::vector<Lane> times;
  for (const v1::SpotResult& result : comparison.ranking()) {
    rows.push_back(Labelled(result.strategy(), SpotAnswer(result)));
    costs.push_back({result.strategy(), DollarText(result.cost()), {{0, result.cost(), ""}}});
    times.push_back(SpotBreakdown(result.time(), result.strategy()));
  }
  AddRows(rows, page);
  for (const v1::SpotUnfinished& unfinished : comparison.unfinished())
    page.Paragraph(absl::StrCat(unfinished.strategy(), " can never finish: ", unfinished.reason()));
  AddBars("Cost", "dollars", std::move(costs), page);
  AddBars("Where the time goes", "hours", std::move(times), page);
}

// What each job is about, with its id only where that would not tell it from another.
std::vector<std::string> LabelsOf(const v1::ReportRequest& request, const std::vector<v1::JobResult>& results) {
  std::vector<std::string> subjects;
  for (const v1::JobResult& result : results) {
    const v1::TrainingFigures& training =
        result.plan().layouts().empty() ? result.simulate().training() : result.plan().layouts(0).training();
    const v1::SpotResult& spot =
        result.spot_compare().ranking().empty() ? result.spot() : result.spot_compare().ranking(0);
    subjects.push_back(training.has_layout() ? absl::StrCat(training.model(), " on ", training.layout().world(), " x ",
                                                            training.cluster())
                       : spot.runs() > 0     ? absl::StrCat(spot.model(), " with ", spot.strategy())
                                             : "");
  }
  std::vector<std::string> labels = subjects;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (subjects[i].empty() || std::ranges::count(subjects, subjects[i]) > 1)
      absl::StrAppend(&labels[i], subjects[i].empty() ? "Job " : ", job ", request.jobs(static_cast<int>(i)).id());
  }
  return labels;
}

absl::Status AddArtifacts(const v1::ReportedJob& job, FileSource& files, Page& page, Warnings& warnings) {
  for (const v1::InputFile& file : job.artifacts()) {
    ASSIGN_OR_RETURN(const std::unique_ptr<FileContent> content, files.Open(file));
    if (file.name().ends_with(".svg")) {
      page.Chart(file.name().substr(0, file.name().size() - 4), std::string(content->bytes()));
    } else if (const absl::StatusOr<LaneChart> chart = TimelineChart(file.name(), content->bytes()); chart.ok()) {
      page.Chart("timeline", RenderSvg(*chart));
    } else {
      warnings.Add("job ", job.id(), ": the timeline is left out: ", chart.status().message());
    }
  }
  return absl::OkStatus();
}

void AddWarnings(const v1::JobResult& result, Page& page) {
  for (const auto* warnings :
       {&result.simulate().warnings(), &result.calibrate_step().warnings(), &result.plan().warnings(),
        &result.sweep().warnings(), &result.calibrate_runs().warnings(), &result.spot().warnings(),
        &result.spot_compare().warnings(), &result.gnn_infer().warnings()}) {
    for (const std::string& warning : *warnings) page.Warning(warning);
  }
}

// Says which differences between the steps of simulations are noise, or may be.
void AddNoise(const std::vector<std::string>& labels, const std::vector<v1::JobResult>& results, Page& page) {
  std::vector<std::pair<std::string_view, v1::Spread>> spreads;
  std::vector<std::string_view> single;
  for (size_t i = 0; i < results.size(); ++i) {
    const v1::SimulateResult* simulation = SimulationOf(results[i]);
    if (simulation == nullptr) continue;
    v1::Spread& spread = spreads.emplace_back(labels[i], simulation->spread()).second;
    if (spread.step_ms_size() == 1) single.push_back(labels[i]);
    if (simulation->has_spread()) continue;
    spread.set_min_ms(simulation->step_ms());
    spread.set_max_ms(simulation->step_ms());
  }
  for (auto one = spreads.begin(); one != spreads.end(); ++one) {
    std::vector<std::string_view> alike;
    for (auto other = one + 1; other != spreads.end(); ++other) {
      const bool drawn = std::max(one->second.step_ms_size(), other->second.step_ms_size()) > 1;
      if (drawn && Overlap(one->second, other->second)) alike.push_back(other->first);
    }
    if (alike.empty()) continue;
    page.Paragraph(absl::StrCat("No difference beyond the spread over seeds between ", one->first,
                                " and: ", absl::StrJoin(alike, "; "), "."));
  }
  if (spreads.size() < 2 || single.empty()) return;
  page.Paragraph(
      absl::StrCat("One draw only, so a difference may be noise; --seeds tells: ", absl::StrJoin(single, "; "), "."));
}

void AddComparison(const std::vector<std::string>& labels, const std::vector<v1::JobResult>& results, Page& page) {
  std::map<std::string, std::vector<Figures>> rows_by_first_figure;
  std::vector<Lane> steps;
  std::vector<Lane> spots;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& label = labels[i];
    const Figures answer = AnswerOf(results[i]);
    rows_by_first_figure[answer[0].first].push_back(Labelled(label, answer));
    if (const v1::SimulateResult* simulation = SimulationOf(results[i]))
      steps.push_back(BreakdownOf(*simulation, label));
    if (results[i].has_plan()) steps.push_back(BreakdownOf(results[i].plan().layouts(0).training(), label));
    if (results[i].has_spot()) spots.push_back(SpotBreakdown(results[i].spot().time(), label));
  }
  for (const auto& [figure, rows] : rows_by_first_figure) AddRows(rows, page);
  AddNoise(labels, results, page);
  if (steps.size() > 1) AddBars("Steps side by side", "ms", std::move(steps), page);
  if (spots.size() > 1) AddBars("Runs side by side", "hours", std::move(spots), page);
}

}  // namespace

absl::StatusOr<v1::ReportResult> Report(const v1::ReportRequest& request, const JobContext& context) {
  if (request.jobs().empty()) return BadInput("a report needs a job");
  if (request.jobs_size() > kMostReportedJobs) return OverLimit("a report shows at most ", kMostReportedJobs, " jobs");
  std::vector<v1::JobResult> results;
  for (const v1::ReportedJob& job : request.jobs()) {
    ASSIGN_OR_RETURN(const std::unique_ptr<FileContent> content, context.files.Open(job.result()));
    if (!results.emplace_back().ParseFromString(content->bytes()))
      return BadInput("job ", job.id(), ": its result is damaged");
    if (!AnswerOf(results.back()).empty()) continue;
    return BadInput("job ", job.id(), " has nothing to draw; a report shows simulate, plan, sweep, calibrate step, ",
                    "calibrate runs, spot, spot compare and gnn infer");
  }

  Page page;
  Warnings warnings;
  const std::vector<std::string> labels = LabelsOf(request, results);
  if (results.size() > 1) AddComparison(labels, results, page);
  for (size_t i = 0; i < results.size(); ++i) {
    const v1::ReportedJob& job = request.jobs(static_cast<int>(i));
    const v1::JobResult& result = results[i];
    const v1::SimulateResult* simulation = SimulationOf(result);
    if (results.size() > 1 || !labels[i].starts_with("Job ")) page.Heading(labels[i]);
    page.Answer(AnswerOf(result));
    if (!job.description().empty()) page.Code(job.description());
    AddWarnings(result, page);
    if (simulation != nullptr) AddBars("Where the step goes", "ms", {BreakdownOf(*simulation, "")}, page);
    if (result.has_spot()) AddBars("Where the time goes", "hours", {SpotBreakdown(result.spot().time(), "")}, page);
    RETURN_IF_ERROR(AddArtifacts(job, context.files, page, warnings));
    if (simulation != nullptr) AddSimulationDetails(*simulation, page);
    if (result.has_plan()) AddPlan(result.plan(), page);
    if (result.has_spot_compare()) AddRanking(result.spot_compare(), page);
    if (result.has_sweep()) AddSweep(result.sweep(), page);
    if (result.has_gnn_infer()) AddLayerChart(result.gnn_infer(), page);
    if (result.has_calibrate_runs()) AddFitChart(result.calibrate_runs(), page);
  }

  v1::ReportResult written;
  RETURN_IF_ERROR(
      context.artifacts.Write("report.html", page.Html(request.title().empty() ? "Orrery report" : request.title())));
  for (const auto& [name, svg] : page.charts()) {
    RETURN_IF_ERROR(context.artifacts.Write(name, svg));
    written.add_charts(name);
  }
  warnings.CopyTo(written);
  return written;
}

}  // namespace orrery::planning
