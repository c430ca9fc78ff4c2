#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/core/warnings.h"
#include "engine/spot/curve_fit.h"
#include "engine/spot/profile.h"
#include "engine/spot/spot.h"
#include "engine/spot/timing_model.h"
#include "engine/spot/trial/limits.h"

namespace orrery::spot {
namespace {

constexpr std::string_view kKeys[] = {"step_ms",  "global_prepare_ms",  "local_prepare_ms",
                                      "slowdown", "checkpoint_save_ms", "checkpoint_load_ms",
                                      "replan_ms"};
constexpr std::string_view kSizeColumns[] = {"pipelines", "instances"};
constexpr double kPoorError = 0.2;

// A time may be in seconds, under a heading that ends in "_s".
struct MeasuredColumn {
  std::string_view key;
  size_t index;
  double scale;
};

absl::StatusOr<std::vector<MeasuredColumn>> FindColumns(const TextTable& table, Warnings& warnings) {
  std::vector<MeasuredColumn> columns;
  for (const std::string_view key : kKeys) {
    const std::string in_seconds = absl::StrCat(absl::StripSuffix(key, "_ms"), "_s");
    if (table.Column(key) && table.Column(in_seconds)) return BadInput("has both ", key, " and ", in_seconds);
    if (const std::optional<size_t> index = table.Column(key)) columns.push_back({key, *index, 1});
    if (const std::optional<size_t> index = table.Column(in_seconds); index && key.ends_with("_ms"))
      columns.push_back({key, *index, 1000});
  }
  for (size_t i = 0; i < table.header().size(); ++i) {
    const std::string& heading = table.header()[i];
    const bool used = heading == "stages" || std::ranges::count(kSizeColumns, heading) > 0 ||
                      std::ranges::count(columns, i, &MeasuredColumn::index) > 0;
    if (!used && !heading.empty())
      warnings.Add("the column ", Quoted(heading), " is not used; the models are ", absl::StrJoin(kKeys, ", "));
  }
  if (columns.empty()) return BadInput("has none of the columns ", absl::StrJoin(kKeys, ", "));
  return columns;
}

absl::StatusOr<int> ReadCount(const TextTable& table, const TableRow& row, std::string_view key, int least) {
  ASSIGN_OR_RETURN(const int64_t count, table.Integer(row, *table.Column(key)));
  if (count < least || count > kMostInstances) {
    return BadInput(table.Place(row), ": ", key, " is ", count, ", but it must be from ", least, " to ",
                    kMostInstances);
  }
  return static_cast<int>(count);
}

// The cluster size of each row, with no value yet.
absl::StatusOr<std::vector<Measurement>> ReadSizes(const TextTable& table, const v1::SpotProfile& base) {
  std::vector<Measurement> sizes;
  for (const TableRow& row : table.rows()) {
    if (row.cells.size() > table.header().size()) {
      return BadInput(table.Place(row), ": has ", row.cells.size(), " cells, but the header has ",
                      table.header().size());
    }
    Measurement& size = sizes.emplace_back();
    size.stages = static_cast<int>(base.stages());
    if (table.Column("stages")) {
      ASSIGN_OR_RETURN(size.stages, ReadCount(table, row, "stages", 1));
    }
    const bool by_pipelines = table.Column("pipelines").has_value();
    if (!by_pipelines && size.stages == 0) {
      return BadInput(table.Place(row), ": instances need a stages column, or `settings` stages=N");
    }
    ASSIGN_OR_RETURN(size.pipelines, ReadCount(table, row, by_pipelines ? "pipelines" : "instances", 0));
    if (!by_pipelines) size.pipelines /= size.stages;
  }
  return sizes;
}

absl::StatusOr<std::vector<Measurement>> ReadColumn(const TextTable& table, const MeasuredColumn& column,
                                                    std::span<const Measurement> sizes) {
  const bool is_factor = column.key == "slowdown";
  const double least = is_factor ? 1 : column.key == "step_ms" ? 0.001 : 0;
  const double most = is_factor ? kLargestFactor : ToSeconds(kLongestDelay) * 1000;
  std::vector<Measurement> measurements;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const TableRow& row = table.rows()[i];
    const std::string key = ColumnKey(row.cell(column.index));
    if (key.empty() || key == "na" || key == "n_a" || key == "nan" || key == "null") continue;
    ASSIGN_OR_RETURN(const double number, table.Number(row, column.index));
    const double value = number * column.scale;
    if (value < least || value > most) {
      return BadInput(table.Place(row), ": ", column.key, " is ", value, ", but it must be from ", least, " to ", most);
    }
    if (sizes[i].pipelines == 0 && column.key != "global_prepare_ms") {
      return BadInput(table.Place(row), ": ", column.key, " needs at least one whole pipeline");
    }
    measurements.emplace_back(sizes[i]).value = value;
  }
  return measurements;
}

void AddFit(std::string_view key, std::span<const Measurement> measurements, v1::SpotCalibration& calibration,
            Warnings& warnings) {
  const Curve curve = FitCurve(measurements, key == "slowdown" ? 1 : 0, key == "global_prepare_ms");
  const auto [fewest, most] = std::ranges::minmax(measurements, {}, &Measurement::pipelines);
  v1::TimingFit& fit = *calibration.add_fits();
  fit.set_key(key);
  fit.set_formula(curve.formula);
  fit.set_measurements(measurements.size());
  fit.set_fewest_pipelines(fewest.pipelines);
  fit.set_most_pipelines(most.pipelines);
  fit.set_mean_error(curve.mean_error);
  fit.set_worst_error(curve.worst_error);
  if (curve.held_out_error) fit.set_held_out_error(*curve.held_out_error);
  if (!curve.held_out_error) {
    warnings.Add(key, " was measured at one size only, so it is taken as constant");
  } else if (const double error = std::max(*curve.held_out_error, curve.mean_error); error > kPoorError) {
    warnings.Add(
        absl::StrFormat("%s fits poorly (%.0f%% error); measure more sizes, or give it as a table", key, 100 * error));
  }

  v1::SpotProfile fitted;
  auto* model =
      v1::SpotProfile::GetReflection()->MutableMessage(&fitted, v1::SpotProfile::descriptor()->FindFieldByName(key));
  static_cast<v1::TimingModel*>(model)->set_formula(curve.formula);
  Overlay(fitted, *calibration.mutable_profile());
}

// The depth measured most often becomes the profile's, unless it has one that was measured. The others become choices.
void AdoptDepths(std::span<const Measurement> sizes, v1::SpotProfile& profile, Warnings& warnings) {
  std::multiset<int> depths;
  for (const Measurement& size : sizes) depths.insert(size.stages);
  if (!depths.contains(static_cast<int>(profile.stages()))) {
    int commonest = *depths.begin();
    for (auto depth = depths.begin(); depth != depths.end(); depth = depths.upper_bound(*depth)) {
      if (depths.count(*depth) > depths.count(commonest)) commonest = *depth;
    }
    if (profile.has_stages())
      warnings.Add("stages is now ", commonest, ", as nothing was measured with ", profile.stages());
    profile.set_stages(commonest);
  }
  if (!DependsOnStages(profile.step_ms()) || !profile.stage_choices().empty() || *depths.begin() == *depths.rbegin())
    return;
  for (auto depth = depths.begin(); depth != depths.end(); depth = depths.upper_bound(*depth))
    profile.add_stage_choices(*depth);
}

}  // namespace

absl::StatusOr<v1::SpotFitResult> Fit(const v1::SpotFitRequest& request, const JobContext& context) {
  if (!request.has_measurements()) return BadInput("a fit needs a CSV of measurements");
  const std::string& name = request.measurements().name();
  Warnings warnings;
  v1::SpotFitResult result;
  v1::SpotCalibration& calibration = *result.mutable_calibration()->mutable_spot();
  v1::SpotProfile& profile = *calibration.mutable_profile();
  ASSIGN_OR_RETURN(profile, ResolveProfile(request.base(), context.files));
  ASSIGN_OR_RETURN(const std::string text, ReadText(context.files, request.measurements()));
  ASSIGN_OR_RETURN(TextTable table, TextTable::Parse(name, text));
  RETURN_IF_ERROR(table.TakeHeader(kSizeColumns));
  ASSIGN_OR_RETURN(const std::vector<MeasuredColumn> columns, At(name, FindColumns(table, warnings)));
  std::vector<size_t> measured(columns.size());
  std::ranges::transform(columns, measured.begin(), &MeasuredColumn::index);
  warnings.AddAll(table.DropTotalsAndCutRow(measured));
  ASSIGN_OR_RETURN(const std::vector<Measurement> sizes, ReadSizes(table, profile));
  for (const MeasuredColumn& column : columns) {
    ASSIGN_OR_RETURN(const std::vector<Measurement> measurements, ReadColumn(table, column, sizes));
    if (measurements.empty()) {
      warnings.Add("the column for ", column.key, " is empty");
    } else {
      AddFit(column.key, measurements, calibration, warnings);
    }
  }
  if (calibration.fits().empty()) return BadInput(name, ": holds no measurements");
  if (table.Column("stages")) AdoptDepths(sizes, profile, warnings);
  if (const std::vector<std::string_view> missing = MissingKeys(profile); !missing.empty()) {
    warnings.Add("the profile still lacks ", absl::StrJoin(missing, ", "),
                 "; give them with `profile` or `settings`, now or when you use it");
  }
  profile.set_name(request.target().name());
  result.mutable_calibration()->set_name(request.target().name());
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::spot
