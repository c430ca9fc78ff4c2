#include "engine/trace/clocks.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/core/statistics.h"

namespace orrery::trace {

std::vector<Nanos> AlignClocks(const Run& run, Nanos origin, const std::vector<Exchange>& exchanges) {
  const auto at = [&](Exchange::Member member) -> const Communication& {
    return run.traces[member.trace].communications[member.communication];
  };
  std::vector<Nanos> shifts;
  shifts.reserve(run.traces.size());
  // Differences keep the numbers small enough for a double.
  for (const Trace& trace : run.traces) shifts.push_back(trace.base - run.traces[0].base - origin);
  std::vector<bool> aligned(shifts.size());
  aligned[0] = true;

  const auto spread = [&](bool by_sends) {
    std::map<uint32_t, std::vector<double>> lags;
    for (const Exchange& exchange : exchanges) {
      // A root does not wait for the others, and gloo's send ends when its caller asks.
      const Communication& first = at(exchange.members[0]);
      if (by_sends ? first.transfer == Transfer::kCollective || first.activity == kNone : HasRoot(exchange.kind))
        continue;
      const auto known =
          std::ranges::find_if(exchange.members, [&](Exchange::Member one) { return aligned[one.trace]; });
      if (known == exchange.members.end()) continue;
      const Nanos end = at(*known).end + shifts[known->trace];
      for (const Exchange::Member member : exchange.members) {
        if (!aligned[member.trace])
          lags[member.trace].push_back(static_cast<double>(at(member).end + shifts[member.trace] - end));
      }
    }
    for (const auto& [trace, list] : lags) {
      // A batch ends late on one side or the other, so only a lag that every send shows is the clock's.
      const auto [least, most] = std::ranges::minmax(list);
      shifts[trace] -= std::llround(by_sends ? std::clamp(0.0, least, most) : Median(list));
      aligned[trace] = true;
    }
    return !lags.empty();
  };
  while (spread(/*by_sends=*/false) || spread(/*by_sends=*/true)) continue;
  return shifts;
}

}  // namespace orrery::trace
