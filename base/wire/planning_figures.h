// What the engines, the server and the CLI must say alike about plans and sweeps.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/units.h"
#include "orrery/v1/planning.pb.h"

namespace orrery {

inline constexpr int kMostSweepPoints = 100'000;
inline constexpr int kMostReportedJobs = 32;

// Of each cluster, in the plan's order.
inline std::vector<const v1::PlannedLayout*> BestOfEachCluster(const v1::PlanResult& plan) {
  std::vector<const v1::PlannedLayout*> best;
  for (const v1::PlannedLayout& planned : plan.layouts()) {
    const auto same = [&](const auto* other) { return other->training().cluster() == planned.training().cluster(); };
    if (std::ranges::none_of(best, same)) best.push_back(&planned);
  }
  return best;
}

inline std::string RangeText(const v1::Prediction& prediction) {
  return FormatMillis(prediction.low_ms()) + " to " + FormatMillis(prediction.high_ms());
}

// "$812.50", "$3,413" or "$2,400,000".
inline std::string DollarText(double dollars) {
  if (dollars < 1000) return absl::StrFormat("$%.2f", dollars);
  std::string text = absl::StrFormat("%.0f", dollars);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return "$" + text;
}

// In hours if it is short.
inline std::string DayText(double days) {
  return days < 2 ? FormatNanos(days * 86400e9) : absl::StrFormat("%.1f days", days);
}

// Column headings for the axes. One with a figure's name, such as "world", gets a suffix.
inline std::vector<std::string> AxisHeadings(const v1::SweepResult& sweep) {
  std::vector<std::string> headings(sweep.axes().begin(), sweep.axes().end());
  for (std::string& axis : headings) {
    const auto has_figure = [&](const v1::SweepRow& row) {
      return std::ranges::count(row.figures(), axis, &v1::Figure::name) > 0;
    };
    if (std::ranges::any_of(sweep.rows(), has_figure)) axis += "_given";
  }
  return headings;
}

// Four significant digits, or all of a larger number's whole ones.
inline std::string ShortNumber(double value) {
  return std::fabs(value) >= 1e3 ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.4g", value);
}

// A figure of a sweep's row, for people.
inline std::string FigureText(const v1::Figure& figure) {
  if (figure.name() == "fits") return figure.value() != 0 ? "yes" : "no";
  return figure.name().ends_with("_bytes") ? FormatBytes(figure.value()) : ShortNumber(figure.value());
}

}  // namespace orrery
