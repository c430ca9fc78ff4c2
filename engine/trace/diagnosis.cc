#include "engine/trace/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/core/statistics.h"
#include "engine/trace/steps.h"
#include "engine/trace/timeline.h"

namespace orrery::trace {
namespace {

// Each check returns what it found, or nothing.

double Share(Nanos part, Nanos whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<Nanos>(whole, 1));
}

// The GPU is the host's fault only where it stands idle until a launch.
std::string HostBound(const Trace& trace) {
  constexpr double kLeastShare = 0.25;
  if (!trace.on_gpu()) return "";
  Nanos busy_until = trace.activities[0].start;
  Nanos starved = 0;
  for (const Activity& activity : trace.activities) {
    if (activity.launch != kNone) {
      starved += std::max<Nanos>(std::min(trace.calls[activity.launch].end, activity.start) - busy_until, 0);
    }
    busy_until = std::max(busy_until, activity.end);
  }
  const double share = Share(starved, busy_until - trace.activities[0].start);
  if (share < kLeastShare) return "";
  return absl::StrCat("the job is host-bound: the GPU waits for launches ", RoughPercent(share),
                      " of the time, so a faster ",
                      "GPU or network gains little. Profiling slows the host; check the step time without it");
}

std::string HostAhead(const Trace& trace) {
  const std::vector<std::optional<Nanos>> ends = DeviceEnds(trace, trace.steps);
  std::vector<double> leads;
  for (size_t i = 0; i < ends.size(); ++i) {
    if (ends[i]) leads.push_back(Share(*ends[i] - trace.steps[i].end, trace.steps[i].length()));
  }
  const double lead = Median(leads);
  if (lead < 0.25) return "";
  return absl::StrFormat(
      "the host runs %.1f steps ahead of the GPU, so ProfilerStep is not the step time; predictions use the GPU's "
      "period, device_step_ms",
      lead);
}

std::string EventsMissing(const Trace& trace) {
  if (trace.untimed_events > 0) {
    return absl::StrCat(Counted(trace.untimed_events, "event"), " without a time had to be left out; record again");
  }
  const std::vector<bool> ran = CallsWithActivity(trace);
  size_t launches = 0;
  size_t lost = 0;
  for (size_t i = 0; i < trace.calls.size(); ++i) {
    if (trace.calls[i].kind != CallKind::kLaunch) continue;
    ++launches;
    lost += ran[i] ? 0 : 1;
  }
  if (lost * 50 > launches) {
    return absl::StrCat(lost, " of ", launches, " launches have no kernel, as when the profiler's buffer fills or it ",
                        "stops before the GPU does; record fewer steps, and synchronize before the profiler stops");
  }
  if (!trace.on_gpu()) return "";
  if (launches == 0) return "no launch is recorded, so all gaps stay fixed; record with activities=[CPU, CUDA]";
  // PyTorch makes the communication stream wait before every asynchronous collective.
  const bool waits =
      std::ranges::any_of(trace.calls, [](const Call& call) { return call.kind == CallKind::kStreamWait; });
  const auto asked = std::ranges::count(trace.spans, Landmark::kAnnotation, &HostSpan::kind);
  if (asked > 0 && trace.communications.empty() && trace.world > 1) {
    return absl::StrCat(Counted(asked, "collective"), " on the host but no NCCL kernel; record again");
  }
  std::vector<bool> computes(trace.stream_count);
  for (const Activity& activity : trace.activities) {
    if (activity.kind == ActivityKind::kCompute) computes[activity.stream] = true;
  }
  const auto on_own_stream = [&](const Communication& one) { return one.issue && !computes[one.lane]; };
  if (waits || std::ranges::none_of(trace.communications, on_own_stream)) return "";
  return "collectives run on streams of their own, but no stream ever waits for another, so the trace has been "
         "thinned; pass it as the profiler wrote it";
}

std::string ForeignCommunication(const Trace& trace) {
  if (!trace.on_gpu()) return "";
  std::map<NameId, Nanos> times;
  Nanos total = 0;
  for (const Communication& one : trace.communications) {
    if (!one.is_custom || (one.facts.input_bytes && !one.facts.members.empty())) continue;
    times[trace.activities[one.activity].name] += one.length();
    total += one.length();
  }
  if (!times.empty()) {
    const NameId longest = std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; })->first;
    return absl::StrCat("kernels that are not NCCL's communicate for ", FormatNanos(static_cast<double>(total)),
                        ", most of all ", Quoted(trace.names[longest]),
                        "; the trace does not give their size and group, so they keep their time on any network");
  }
  const auto gloo = std::ranges::count(trace.spans, Landmark::kGloo, &HostSpan::kind);
  if (gloo == 0) return "";
  return absl::StrCat(Counted(gloo, "gloo collective"), " beside the GPU's work count as host time and do not ",
                      "respond to the network; record with the nccl back end");
}

std::string SizesMissing(const Trace& trace) {
  const auto unknown = std::ranges::count_if(trace.communications, [&](const Communication& one) {
    return !one.is_custom && (one.issue || trace.calls.empty()) &&
           (!one.facts.input_bytes || one.transfer == Transfer::kUnknown);
  });
  if (unknown == 0) return "";
  return absl::StrCat("the size or kind of ", Counted(unknown, "collective"),
                      " is not recorded, so they can be replayed ", "but not scaled; ", kHowToRecordSizes);
}

std::string NoSteps(const Trace& trace) {
  if (!trace.steps.empty()) return "";
  return "there is no ProfilerStep, so the whole trace counts as one step; give the profiler a schedule and call its "
         "step() after each";
}

}  // namespace

std::string RoughPercent(double fraction) {
  return absl::StrFormat("%.*f%%", std::abs(fraction) < 0.0995 ? 1 : 0, 100 * fraction);
}

std::vector<Finding> Diagnose(const Run& run) {
  constexpr std::pair<std::string_view, std::string (*)(const Trace&)> kChecks[] = {
      {kEventsMissing, EventsMissing}, {kHostBound, HostBound},
      {kHostAhead, HostAhead},         {kForeignCommunication, ForeignCommunication},
      {kSizesMissing, SizesMissing},   {kNoSteps, NoSteps}};
  std::vector<Finding> findings;
  for (const auto& [kind, check] : kChecks) {
    for (const Trace& trace : run.traces) {
      const std::string message = check(trace);
      if (message.empty()) continue;
      findings.push_back({kind, run.traces.size() > 1 ? absl::StrCat("rank ", *trace.rank, ": ", message) : message});
      break;
    }
  }
  if (!run.complete()) {
    findings.push_back(
        {kRanksMissing,
         absl::StrCat("only ", run.traces.size(), " of ", run.world, " ranks ", run.traces.size() == 1 ? "is" : "are",
                      " recorded: the others ", "mirror them, and transfer times are upper bounds; record all ranks")});
  }
  return findings;
}

}  // namespace orrery::trace
