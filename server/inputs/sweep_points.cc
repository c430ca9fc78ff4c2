#include "server/inputs/sweep_points.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/options/field_names.h"
#include "base/options/simulate_options.h"
#include "base/options/spot_options.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/planning_figures.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::server {
namespace {

// Declaring the options takes far longer than applying them, so all points share one declaration.
class PointReader {
 public:
  explicit PointReader(const v1::SweepRequest& sweep)
      : sweep_(sweep), is_spot_(sweep.command(0) == "spot"), command_("orrery " + sweep.command(0), "", "") {
    is_spot_ ? DeclareSpot(command_, spot_) : DeclareSimulation(command_, simulation_);
  }

  absl::Status Read(v1::SweepPoint& point) {
    const absl::Status status = ReadOptions(point);
    return {status.code(), options::WithKeywords(status.message())};
  }

 private:
  absl::Status ReadOptions(v1::SweepPoint& point) {
    std::vector<std::string> words(sweep_.command().begin() + 1, sweep_.command().end());
    for (int i = 0; i < point.values_size(); ++i) {
      const std::string placeholder = absl::StrCat("{", sweep_.axes(i), "}");
      int uses = 0;
      for (std::string& word : words) {
        const size_t most_added = point.values(i).size() * std::ranges::count(word, '{');
        if (most_added > kMiB) return OverLimit("the values make an option of more than 1 MiB");
        uses += absl::StrReplaceAll({{placeholder, point.values(i)}}, &word);
      }
      if (uses == 0) words.push_back(absl::StrCat("--", sweep_.axes(i), "=", point.values(i)));
    }
    is_spot_ ? void(spot_ = {}) : void(simulation_ = {});
    RETURN_IF_ERROR(options::ApplyByAnyName(command_, words));
    if (is_spot_) {
      ASSIGN_OR_RETURN(*point.mutable_spot(), RequestOf(spot_));
      const bool draws = point.spot().generate_graphs() || point.spot().generate_table();
      return draws ? BadInput("the points of a sweep write no graphs and no table") : absl::OkStatus();
    }
    RETURN_IF_ERROR(Finish(simulation_));
    if (!simulation_.notes.empty()) return BadInput(simulation_.notes[0]);
    *point.mutable_simulate() = std::move(simulation_.request);
    return absl::OkStatus();
  }

  const v1::SweepRequest& sweep_;
  const bool is_spot_;
  options::Simulation simulation_;
  options::Spot spot_;
  Command command_;
};

absl::StatusOr<size_t> AddAxes(v1::SweepRequest& sweep) {
  constexpr int kMostAxes = 64;
  if (!sweep.axes().empty() || !sweep.points().empty()) return BadInput("give `vary` or `points`, not both");
  const std::string kind = sweep.command().empty() ? "" : sweep.command(0);
  if (kind != "simulate" && kind != "spot") return BadInput("a sweep runs simulate or spot, not ", Quoted(kind));
  if (sweep.vary().empty()) return BadInput("say what to vary, such as `vary` tp=1,2,4");
  if (sweep.vary_size() > kMostAxes) return OverLimit("a sweep may have at most ", kMostAxes, " axes");
  size_t count = 1;
  for (const v1::SweepAxis& axis : sweep.vary()) {
    if (std::ranges::count(sweep.axes(), axis.name()) > 0) return BadInput(Quoted(axis.name()), " is varied twice");
    if (axis.values().empty()) return BadInput(Quoted(axis.name()), " has no values");
    sweep.add_axes(axis.name());
    count *= axis.values_size();
    if (count > kMostSweepPoints) return OverLimit("a sweep may have at most ", kMostSweepPoints, " points");
  }
  return count;
}

}  // namespace

absl::Status AddPoints(v1::SweepRequest& sweep, absl::FunctionRef<absl::Status(v1::SweepPoint&)> complete) {
  ASSIGN_OR_RETURN(const size_t count, AddAxes(sweep));
  PointReader reader(sweep);
  for (size_t index = 0; index < count; ++index) {
    v1::SweepPoint& point = *sweep.add_points();
    size_t stride = count;
    for (const v1::SweepAxis& axis : sweep.vary()) {
      stride /= axis.values_size();
      point.add_values(axis.values(static_cast<int>(index / stride % axis.values_size())));
    }
    if (const absl::Status read = reader.Read(point); !read.ok()) point.set_error(ToValidUtf8(read.message()));
    const absl::Status completed = complete(point);
    if (!absl::IsInvalidArgument(completed)) RETURN_IF_ERROR(completed);
    if (!completed.ok()) point.set_error(ToValidUtf8(completed.message()));
  }
  sweep.clear_vary();
  sweep.clear_command();
  return std::ranges::all_of(sweep.points(), &v1::SweepPoint::has_error) ? BadInput(sweep.points(0).error())
                                                                         : absl::OkStatus();
}

}  // namespace orrery::server
