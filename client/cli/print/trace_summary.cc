// Traces, calibrations and predictions, for people to read.
#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire/planning_figures.h"
#include "client/cli/print/summary.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/calibrate.pb.h"

namespace orrery::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using Findings = google::protobuf::RepeatedPtrField<v1::TraceFinding>;

std::string Micros(double us) { return FormatNanos(us * 1e3); }
std::string Fixed(double ms) { return absl::StrFormat("%.3f", ms); }
std::string Rate(bool known, double gb_per_s) { return known ? absl::StrFormat("%.4g GB/s", gb_per_s) : "-"; }

std::string Diagnosis(const Findings& findings) {
  std::string text = findings.empty() ? "" : "\nDiagnosis\n";
  for (const v1::TraceFinding& finding : findings) absl::StrAppend(&text, "  - ", finding.message(), "\n");
  return text;
}

std::string Stored(const v1::Calibration& calibration) {
  if (calibration.name().empty()) return "\nNot stored; --name keeps it for `simulate --calibration`.\n";
  return absl::StrCat("\nStored; apply it with: orrery simulate --calibration ", calibration.name(), " ...\n");
}

std::string Steps(const v1::TraceSummaryResult& result) {
  Rows rows = {{"rank", "step", "length", "compute", "communication", "exposed", "copies", "idle", "GPU period"}};
  bool any_period = false;
  const auto add = [&](const v1::RankSummary& rank, const std::string& label, const v1::StepSummary& step) {
    rows.push_back({absl::StrCat(rank.rank()), label, Fixed(step.step_ms()), Fixed(step.compute_ms()),
                    Fixed(step.comm_ms()), Fixed(step.exposed_comm_ms()), Fixed(step.exposed_memory_ms()),
                    Fixed(step.idle_ms())});
    if (step.has_device_step_ms()) rows.back().push_back(Fixed(step.device_step_ms()));
    any_period |= step.has_device_step_ms();
  };
  for (const v1::RankSummary& rank : result.ranks()) {
    for (const v1::StepSummary& step : rank.steps()) add(rank, absl::StrCat(step.step()), step);
    if (rank.steps().empty()) add(rank, "all", rank.whole());
  }
  if (!any_period) rows[0].pop_back();
  return "\nSteps, in ms\n" + Table("rrrrrrrrr", rows);
}

std::string Collectives(const v1::RankSummary& rank) {
  Rows rows = {{"kind", "count", "input", "time with waits"}};
  for (const v1::CollectiveSummary& kind : rank.whole().collectives()) {
    const std::string known = FormatBytes(kind.input_bytes());
    rows.push_back({kind.kind(), absl::StrCat(kind.count()),
                    kind.unknown_sizes() == 0              ? known
                    : kind.unknown_sizes() == kind.count() ? "unknown"
                                                           : "over " + known,
                    FormatMillis(kind.time_ms())});
  }
  return rows.size() == 1
             ? ""
             : absl::StrCat("\nCollectives of rank ", rank.rank(), ", in the whole trace\n", Table("lrrr", rows));
}

std::string Ranks(const v1::TraceSummaryResult& result) {
  const bool waits = result.has_slowest_rank();
  Rows rows = {waits ? Rows::value_type{"rank", "waited", "kept others waiting", "came last", "file"}
                     : Rows::value_type{"rank", "file"}};
  for (const v1::RankSummary& rank : result.ranks()) {
    rows.push_back({absl::StrCat(rank.rank())});
    if (waits)
      rows.back().insert(rows.back().end(), {FormatMillis(rank.waited_ms()), FormatMillis(rank.kept_waiting_ms()),
                                             Counted(rank.last_arrivals(), "time")});
    rows.back().push_back(rank.file());
  }
  return "\nRanks\n" + Table(waits ? "rrrrl" : "rl", rows);
}

std::string Curves(const google::protobuf::RepeatedPtrField<v1::CollectiveCurve>& curves) {
  Rows rows = {{"collective", "ranks", "hosts", "sizes", "latency", "bus bandwidth"}};
  for (const v1::CollectiveCurve& curve : curves) {
    if (curve.points().empty()) continue;
    std::string sizes = FormatBytes(curve.points(0).size_bytes());
    if (curve.points_size() > 1) absl::StrAppend(&sizes, " to ", FormatBytes(curve.points().rbegin()->size_bytes()));
    rows.push_back({curve.collective(), absl::StrCat(curve.ranks()),
                    curve.hosts() > 0 ? absl::StrCat(curve.hosts()) : "-", sizes,
                    curve.has_bus_gb_per_s() ? Micros(curve.latency_us()) : "-",
                    Rate(curve.has_bus_gb_per_s(), curve.bus_gb_per_s())});
  }
  return rows.size() == 1 ? "" : "\nMeasured collectives\n" + Table("lrrrrr", rows);
}

std::string ExpansionRows(const v1::Prediction& prediction) {
  const v1::Expansion& expansion = prediction.expansion();
  const Rows rows = {{"measured step", FormatMillis(prediction.measured_step_ms())},
                     {"ideal step", FormatMillis(expansion.ideal_step_ms())},
                     {"speed-up", absl::StrFormat("%.2f times", expansion.speed_up())},
                     {"efficiency", Percent(expansion.efficiency())},
                     {"stragglers", expansion.has_straggler_ms() ? FormatMillis(expansion.straggler_ms()) +
                                                                       " more, which only the range includes"
                                                                 : "unknown: the trace shows no spread"}};
  return absl::StrCat("\nAgainst the ", Counted(expansion.measured_world(), "measured rank"), ", with ",
                      expansion.scaling(), " scaling\n", Table("ll", rows));
}

}  // namespace

std::string Summary(const v1::ParallelLayout& layout) {
  Rows rows = {{"role", "group", "groups", "ranks", "with more ranks", "concluded from"}};
  for (const v1::GroupFamily& family : layout.groups()) {
    const std::string grows =
        family.expanded_ranks() > 0 ? absl::StrCat("grows to ", family.expanded_ranks()) : "grows";
    rows.push_back({family.role(), family.name(), absl::StrCat(family.count()), absl::StrCat(family.ranks()),
                    family.grows() ? grows : "repeats", family.evidence()});
  }
  std::string text = rows.size() > 1 ? Table("llrrll", rows) : "";
  for (const std::string& change : layout.changes()) absl::StrAppend(&text, "  - ", change, "\n");
  if (!layout.obstacle().empty()) absl::StrAppend(&text, "  - before --virtual-world: ", layout.obstacle(), "\n");
  return text.empty() ? "" : "\nLayout\n" + text;
}

std::string Summary(const v1::TraceSummaryResult& result) {
  const v1::RankSummary& first = result.ranks(0);
  const std::string device = first.timeline() == "cpu" ? "CPUs" : first.device().empty() ? "GPUs" : first.device();
  return absl::StrCat(
      result.ranks_size(), " of ", Counted(result.world(), "rank"), " on ", device, ", ",
      Counted(first.steps_size(), "step"),
      result.has_slowest_rank() ? absl::StrCat("; the others wait longest for rank ", result.slowest_rank()) : "", "\n",
      Steps(result), Collectives(first), Summary(result.layout()), Ranks(result), Diagnosis(result.findings()));
}

std::string Summary(const v1::TraceConvertResult& result) {
  return absl::StrCat(
      "Converted ", Counted(result.steps(), "step"), " on ", Counted(result.world(), "rank"), ", with ",
      FormatMillis(result.compute_ms()), " of compute on rank 0\n",
      Table("ll", {{"from", absl::StrJoin(result.sources(), " ")}, {"to", absl::StrJoin(result.files(), " ")}}),
      Diagnosis(result.findings()));
}

std::string Summary(const v1::Prediction& prediction) {
  Rows rows = {{"range", RangeText(prediction)}};
  if (!prediction.verdict().empty())
    rows.push_back({"verdict", absl::StrCat(prediction.verdict(), ": ", prediction.reason())});
  if (prediction.has_calibration_error())
    rows.push_back({"calibration error", Percent(prediction.calibration_error()) + " on what was left out of the fit"});
  if (prediction.measured_step_ms() > 0) {
    if (!prediction.has_expansion()) rows.push_back({"measured step", FormatMillis(prediction.measured_step_ms())});
    rows.push_back({"unexplained", Percent(prediction.unexplained_share()) + " of the traced time"});
  }
  for (int i = 0; i < prediction.caveats_size(); ++i)
    rows.push_back({i == 0 ? "widened because" : "", prediction.caveats(i)});
  if (!prediction.next_benchmark().empty()) rows.push_back({"narrow it with", prediction.next_benchmark()});
  return absl::StrCat(prediction.has_expansion() ? ExpansionRows(prediction) : "", "\nHow far to trust the step\n",
                      Table("ll", rows), Diagnosis(prediction.findings()));
}

std::string Summary(const v1::LinkCalibration& link) {
  Rows rows;
  if (link.has_link_latency_us()) rows.push_back({"link latency", Micros(link.link_latency_us())});
  if (link.has_nccl_latency_scale())
    rows.push_back({"NCCL's own latency", Percent(link.nccl_latency_scale()) + " of the usual"});
  if (link.has_local_memory_gb_per_s()) rows.push_back({"local memory", Rate(true, link.local_memory_gb_per_s())});
  return Table("ll", rows);
}

std::string Summary(const v1::NetworkCalibration& network) {
  if (!network.has_held_out_error())
    return "There are too few sizes to leave any out of the fit.\n" + Curves(network.curves());
  return absl::StrCat("Sizes left out of the fit are missed by ", Percent(network.held_out_error()),
                      " at the median and ", Percent(network.held_out_mean_error()), " on average.\n",
                      Curves(network.curves()));
}

std::string Summary(const v1::StepCalibration& step) {
  const Rows rows = {
      {"measured step", absl::StrCat(FormatMillis(step.real_step_ms()), ", from ", Counted(step.steps(), "step"),
                                     " on ", Counted(step.world(), "rank"))},
      {"simulated step", FormatMillis(step.simulated_step_ms())},
      {"network", step.network()},
      {"held-out error", step.has_held_out_error() ? Percent(step.held_out_error()) : "none: there is only one step"},
      {"unexplained", Percent(step.unexplained_share()) + " of the traced time"},
      {"alpha_us", absl::StrFormat("%.6g (0.001 when the two steps agree)", step.alpha_us())}};
  return absl::StrCat("Verdict: ", step.verdict(), "; ", step.reason(), "\n", Table("ll", rows), Curves(step.curves()));
}

std::string Summary(const v1::RunTable& table) {
  constexpr std::string_view kShown[] = {"mode",           "tag",         "world", "alpha_us", "sim_t_step_ms",
                                         "real_t_step_ms", "rel_err_comm"};
  Rows rows(1 + table.rows_size());
  for (int column = 0; column < table.columns_size(); ++column) {
    if (std::ranges::count(kShown, absl::AsciiStrToLower(absl::StripAsciiWhitespace(table.columns(column)))) == 0)
      continue;
    rows[0].push_back(table.columns(column));
    for (int i = 0; i < table.rows_size(); ++i)
      rows[i + 1].push_back(column < table.rows(i).cells_size() ? table.rows(i).cells(column) : "");
  }
  return absl::StrCat(Counted(table.rows_size(), "run"), " with ", Counted(table.columns_size(), "column"),
                      "; `calibration export --csv` has all\n", Table(std::string(rows[0].size(), 'l'), rows));
}

std::string Summary(const v1::CalibrateLinkResult& result) {
  std::string text;
  if (result.has_link_latency_us()) {
    const v1::CollectiveWorkload& collective = result.collective();
    const Rows rows = {{"measured", Micros(result.measured_us())},
                       {"simulated with that latency", Micros(result.predicted_us())},
                       {"latency that reproduces it", result.has_reproducing_latency_us()
                                                          ? Micros(result.reproducing_latency_us()) +
                                                                " (--name stores this one, and --reproduce writes it)"
                                                          : "none: it takes longer even without latency"}};
    text = absl::StrCat("Link latency: ", Micros(result.link_latency_us()), " over ", Counted(result.hops(), "hop"),
                        "\n\nThe ", collective.kind(), " of ", FormatBytes(collective.size_bytes()), " on ",
                        Counted(collective.world(), "rank"), "\n", Table("ll", rows));
  }
  if (result.has_local_memory_gb_per_s())
    absl::StrAppend(&text, text.empty() ? "" : "\n",
                    "Local memory bandwidth: ", Rate(true, result.local_memory_gb_per_s()), "\n");
  return text + Stored(result.calibration());
}

std::string Summary(const v1::CalibrateNetworkResult& result) {
  Rows rows = {
      {"collective", "ranks", "hosts", "rows", "latency", "for each step", "bus bandwidth", "held-out error", "log"}};
  for (const v1::BenchmarkTable& table : result.tables()) {
    rows.push_back({table.collective(), absl::StrCat(table.ranks()),
                    table.hosts() > 0 ? absl::StrCat(table.hosts()) : "-", absl::StrCat(table.rows()),
                    Micros(table.latency_us()), Micros(table.step_latency_us()),
                    Rate(table.has_bus_gb_per_s(), table.bus_gb_per_s()),
                    table.has_held_out_error() ? Percent(table.held_out_error()) : "-", table.file()});
  }
  v1::NetworkCalibration errors = result.calibration().network();
  errors.clear_curves();
  return absl::StrCat(Summary(errors), "\n", Table("lrrrrrrrl", rows), Stored(result.calibration()));
}

std::string Summary(const v1::CalibrateStepResult& result) {
  return absl::StrCat(Summary(result.calibration().step()), Diagnosis(result.simulation().prediction().findings()),
                      Stored(result.calibration()));
}

std::string Summary(const v1::ValidateResult& result) {
  const auto [fastest, slowest] = std::ranges::minmax(result.measured_steps_ms());
  Rows rows = {{"predicted", FormatMillis(result.predicted_step_ms())},
               {"measured", absl::StrCat(FormatMillis(result.measured_step_ms()), " at the median, from ",
                                         FormatMillis(fastest), " to ", FormatMillis(slowest))}};
  if (result.has_within_range()) {
    rows.push_back({"predicted range",
                    absl::StrCat(RangeText(result.prediction()),
                                 result.within_range() ? ", which holds the median" : ", which misses the median")});
  }
  return absl::StrCat("The prediction for ", Counted(result.world(), "rank"), " was ",
                      Percent(std::abs(result.error())), result.error() < 0 ? " too fast\n" : " too slow\n",
                      Table("ll", rows), Diagnosis(result.findings()));
}

const Printer<v1::TraceSummaryResult> kTraceSummaryPrinter(Summary);
const Printer<v1::TraceConvertResult> kTraceConvertPrinter(Summary);
const Printer<v1::CalibrateLinkResult> kCalibrateLinkPrinter(Summary);
const Printer<v1::CalibrateNetworkResult> kCalibrateNetworkPrinter(Summary);
const Printer<v1::CalibrateStepResult> kCalibrateStepPrinter(Summary);
const Printer<v1::ValidateResult> kValidatePrinter(Summary);

}  // namespace orrery::cli
