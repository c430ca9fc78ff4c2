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

// The best figure that a plan has for a layout.
inline double StepMs(const v1::PlannedLayout& layout) {
  return layout.has_flow_step_ms() ? layout.flow_step_ms() : layout.analytical_step_ms();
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
