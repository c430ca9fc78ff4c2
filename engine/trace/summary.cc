#include "engine/trace/summary.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/expansion/expand.h"
#include "engine/trace/bind.h"
#include "engine/trace/diagnosis.h"
#include "engine/trace/matching.h"
#include "engine/trace/timeline.h"

namespace orrery::trace {
namespace {

double Millis(Nanos time) { return static_cast<double>(time) / 1e6; }

void Describe(const Timeline& timeline, Interval window, v1::StepSummary& step) {
  const Breakdown parts = timeline.Within(window);
  step.set_step_ms(Millis(window.length()));
  step.set_compute_ms(Millis(parts.compute));
  step.set_comm_ms(Millis(parts.communication));
  step.set_exposed_comm_ms(Millis(parts.exposed_communication));
  step.set_exposed_memory_ms(Millis(parts.exposed_memory));
  step.set_idle_ms(Millis(parts.idle));
}

void Count(const Communication& one, v1::StepSummary& step) {
  auto& kinds = *step.mutable_collectives();
  const auto found = std::ranges::find(kinds, one.KindName(), &v1::CollectiveSummary::kind);
  v1::CollectiveSummary& entry = found != kinds.end() ? *found : *kinds.Add();
  entry.set_kind(one.KindName());
  entry.set_count(entry.count() + 1);
  entry.set_input_bytes(entry.input_bytes() + one.facts.input_bytes.value_or(0));
  entry.set_unknown_sizes(entry.unknown_sizes() + (one.facts.input_bytes ? 0 : 1));
  entry.set_time_ms(entry.time_ms() + Millis(one.length()));
}

void DescribeRank(const Trace& trace, v1::RankSummary& rank) {
  rank.set_rank(*trace.rank);
  rank.set_file(trace.file);
  rank.set_device(trace.device);
  rank.set_timeline(trace.on_gpu() ? "gpu" : "cpu");
  rank.set_events(trace.event_count);
  const Timeline timeline(trace);
  Describe(timeline, timeline.span(), *rank.mutable_whole());
  const std::vector<std::optional<Nanos>> ends = DeviceEnds(trace, trace.steps);
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    v1::StepSummary& step = *rank.add_steps();
    step.set_step(trace.steps[i].number);
    Describe(timeline, trace.steps[i], step);
    if (i > 0 && ends[i] && ends[i - 1]) step.set_device_step_ms(Millis(*ends[i] - *ends[i - 1]));
  }
  for (const Communication& one : trace.communications) {
    if (!one.issue && !trace.calls.empty()) continue;  // launched before the trace began
    Count(one, *rank.mutable_whole());
    const std::optional<size_t> step = StepAt(trace.steps, one.issue.value_or(one).start);
    if (step) Count(one, *rank.mutable_steps(static_cast<int>(*step)));
  }
}

absl::Status DescribeWaits(const Run& run, Warnings& warnings, v1::TraceSummaryResult& result) {
  Warnings of_steps;  // the summary itself shows every step
  ASSIGN_OR_RETURN(const WholeSteps steps, FindWholeSteps(run, of_steps));
  ASSIGN_OR_RETURN(const Matching matching, MatchCommunications(run, steps, warnings));
  for (const Exchange& exchange : matching.exchanges) {
    if (exchange.members.size() < 2) continue;
    Nanos all_waits = 0;
    uint32_t last = 0;
    for (const auto [trace, index] : exchange.members) {
      const Nanos wait =
          exchange.last_start - run.traces[trace].communications[index].start - matching.clock_shift[trace];
      v1::RankSummary& rank = *result.mutable_ranks(static_cast<int>(trace));
      rank.set_waited_ms(rank.waited_ms() + Millis(wait));
      all_waits += wait;
      if (wait == 0) last = trace;
    }
    v1::RankSummary& late = *result.mutable_ranks(static_cast<int>(last));
    late.set_last_arrivals(late.last_arrivals() + 1);
    late.set_kept_waiting_ms(late.kept_waiting_ms() +
                             Millis(all_waits) / static_cast<double>(exchange.members.size() - 1));
  }
  const v1::RankSummary& slowest = *std::ranges::max_element(result.ranks(), {}, &v1::RankSummary::kept_waiting_ms);
  if (slowest.kept_waiting_ms() > 0) result.set_slowest_rank(slowest.rank());
  return absl::OkStatus();
}

absl::Status FindLayout(Run run, const JobContext& context, v1::ParallelLayout& layout) {
  Warnings of_replay;  // they concern predictions
  ASSIGN_OR_RETURN(const Replay replay, ReplayOf(std::move(run), context, of_replay));
  ASSIGN_OR_RETURN(const cluster::Workload workload, Bind(replay));
  layout = DescribeLayout(workload);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::TraceSummaryResult> Summarise(const v1::TraceSummaryRequest& request, const JobContext& context) {
  Warnings warnings;
  ASSIGN_OR_RETURN(Run run, ReadRun(request.traces(), context, warnings));
  v1::TraceSummaryResult result;
  result.set_world(run.world);
  for (const Trace& trace : run.traces) DescribeRank(trace, *result.add_ranks());
  if (run.traces.size() > 1) {
    const absl::Status waits = DescribeWaits(run, warnings, result);
    if (!waits.ok()) warnings.Add("cannot tell who waits for whom, nor predict from these traces: ", waits.message());
  }
  CopyFindings(Diagnose(run), *result.mutable_findings());
  if (std::ranges::any_of(run.traces, [](const Trace& trace) { return !trace.communications.empty(); })) {
    absl::Status found = FindLayout(std::move(run), context, *result.mutable_layout());
    if (absl::IsCancelled(found)) return found;
    if (!found.ok()) result.mutable_layout()->set_obstacle(ToValidUtf8(found.message()));
  }
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::trace
