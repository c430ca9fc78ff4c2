#include "engine/calibration/bandwidth_table.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/core/statistics.h"
#include "engine/document/scalars.h"

namespace orrery::calibration {
namespace {

using LineWords = std::vector<std::string_view>;

LineWords WordsOf(std::string_view line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t,;|\""), absl::SkipEmpty());
}

}  // namespace

absl::StatusOr<double> ReadLocalBandwidth(std::string_view file, std::string_view text) {
  // The tool also prints tables of access rights, distances and two-way copies. One without a title is taken as it is.
  bool wanted = !absl::StrContainsIgnoreCase(text, "directional") && !absl::StrContainsIgnoreCase(text, "Inter-Device");
  std::set<std::string_view> processors;
  LineWords devices;
  std::vector<double> diagonal;
  LineWords written_diagonal;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const LineWords words = WordsOf(line);
    if (words.empty()) continue;
    const auto says = [&](std::string_view word) { return absl::StrContainsIgnoreCase(line, word); };
    if (absl::EqualsIgnoreCase(words[0], "Device:") && words.size() > 1 && !says("GPU-") &&
        (says("Processor") || says("CPU") || says("Intel"))) {
      processors.insert(words[1]);
    } else if (says("directional") || says("Inter-Device")) {
      wanted = says("Unidirectional") && !says("average");
      devices.clear();
    } else if (wanted && absl::EqualsIgnoreCase(words[0], "D/D")) {
      devices = words;
    } else if (const auto own = std::ranges::find(devices, words[0]); own != devices.end()) {
      const std::string place = absl::StrCat(file, ":", number);
      if (words.size() != devices.size()) {
        return BadInput(place, ": the row has ", Counted(words.size() - 1, "figure"), " for ",
                        Counted(devices.size() - 1, "device"));
      }
      const std::string_view cell = words[own - devices.begin()];
      if (absl::EqualsIgnoreCase(cell, "N/A") || processors.contains(words[0])) continue;
      if (cell.end() == text.end() && LooksCutShort(cell, written_diagonal)) {
        return BadInput(place, ": the file seems to be cut short within ", Quoted(cell), "; if not, end the line");
      }
      written_diagonal.push_back(cell);
      ASSIGN_OR_RETURN(diagonal.emplace_back(), At(place, ParseNumber(cell, 0.001, 1e6)));
    }
  }
  if (diagonal.empty()) {
    return BadInput(file,
                    ": has no table \"Unidirectional copy peak bandwidth\" with a figure on its diagonal; pass the ",
                    "output of rocm-bandwidth-test -a");
  }
  return Mean(diagonal);
}

}  // namespace orrery::calibration
