#include "engine/formats/astra_log.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "engine/cluster/simulation/op_timing.h"

namespace orrery::cluster {
namespace {

// Means over the operations that the roofline times, weighted by their time.
std::vector<std::string> RooflineLines(const System& system, const Graph& graph) {
  double seconds = 0;
  double compute_bound_seconds = 0;
  double flops = 0;
  double bytes = 0;
  double intensity = 0;
  for (const Op& op : graph.ops()) {
    const double rate = RooflineRate(system, op);
    if (rate == 0) continue;
    seconds += op.flops / rate;
    compute_bound_seconds += rate == system.peak_flops ? op.flops / rate : 0;
    flops += op.flops;
    bytes += static_cast<double>(op.bytes);
    intensity += op.bytes > 0 ? op.flops / static_cast<double>(op.bytes) * op.flops / rate : 0;
  }
  if (seconds == 0) return {};
  return {absl::StrFormat("Compute bound percentage: %.3f%%", 100 * compute_bound_seconds / seconds),
          absl::StrFormat("Average compute utilization: %.3f%%", 100 * flops / system.peak_flops / seconds),
          absl::StrFormat("Average memory utilization: %.3f%%",
                          100 * bytes / system.local_memory_bytes_per_second / seconds),
          absl::StrFormat("Average operation intensity: %.3f", intensity / seconds)};
}

// A rank's lines, cut where its number goes.
std::vector<std::string> TextAroundRank(const RankOutcome& times, const std::vector<std::string>& roofline_lines) {
  const std::string stamp =
      absl::FormatTime("[%Y-%m-%d %H:%M:%E3S]", absl::FromUnixNanos(times.wall), absl::UTCTimeZone());
  std::vector<std::string> pieces = {absl::StrCat(stamp, " [workload] [info] sys["),
                                     absl::StrCat("] finished, ", times.wall, " cycles, exposed communication ",
                                                  times.wall - times.compute, " cycles.\n")};
  const auto add = [&](const auto&... line) {
    absl::StrAppend(&pieces.back(), stamp, " [statistics] [info] sys[");
    pieces.push_back(absl::StrCat("], ", line..., "\n"));
  };
  add("Wall time: ", times.wall);
  for (const auto& [label, time] :
       {std::pair("Comm time: ", times.communication), std::pair("GPU time: ", times.compute),
        std::pair("CPU time: ", times.host), std::pair("Remote mem time: ", times.memory),
        std::pair("Total compute-communication overlap: ", times.compute + times.communication - times.wall)}) {
    if (time > 0) add(label, time);
  }
  for (const std::string& line : roofline_lines) add(line);
  return pieces;
}

}  // namespace

absl::Status WriteAstraLog(const Scenario& scenario, const Outcome& outcome, ArtifactWriter& writer) {
  std::vector<std::vector<std::string>> roofline_lines;
  roofline_lines.reserve(scenario.workload.graphs.size());
  for (const Graph& graph : scenario.workload.graphs) roofline_lines.push_back(RooflineLines(scenario.system, graph));
  std::vector<Rank> by_finish(outcome.ranks.size());
  std::iota(by_finish.begin(), by_finish.end(), 0);
  std::ranges::stable_sort(by_finish, {}, [&](Rank rank) { return outcome.ranks[rank].wall; });

  std::string log;
  std::vector<std::string> pieces;
  for (size_t i = 0; i < by_finish.size(); ++i) {
    const Rank rank = by_finish[i];
    const auto kind_of = [&](Rank one) { return std::pair(outcome.ranks[one], scenario.workload.ranks[one].graph); };
    // Most ranks of a large run are like the one before.
    if (i == 0 || kind_of(rank) != kind_of(by_finish[i - 1])) {
      pieces = TextAroundRank(outcome.ranks[rank], roofline_lines[scenario.workload.ranks[rank].graph]);
    }
    const absl::AlphaNum number(rank);
    log += pieces[0];
    for (const std::string& piece : std::span(pieces).subspan(1)) absl::StrAppend(&log, number, piece);
    if (std::ssize(log) < kMiB / 4) continue;
    RETURN_IF_ERROR(writer.Append(log));
    log.clear();
  }
  RETURN_IF_ERROR(writer.Append(log));
  return writer.Close();
}

}  // namespace orrery::cluster
