#include "engine/trace/replay.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/core/parallel.h"
#include "engine/core/statistics.h"
#include "engine/trace/timeline.h"

namespace orrery::trace {
namespace {

// The union of a rank's communication within the steps, without the time that a finished send waits to be asked.
Nanos CommunicationTime(const RankInput& input) {
  std::vector<Interval> times;
  for (uint32_t i = 0; i < input.trace.communications.size(); ++i) {
    const Communication& one = input.trace.communications[i];
    if ((!one.issue && !input.trace.calls.empty()) || !StepOf(input.steps, one.issue.value_or(one).start)) continue;
    Interval& time = times.emplace_back(one);
    if (const Exchange* exchange = input.ExchangeOf(i); exchange != nullptr && one.on_calling_thread) {
      time.end = exchange->last_start + exchange->shortest - input.matching.clock_shift[input.index];
    }
  }
  std::ranges::sort(times, {}, &Interval::start);
  Coverage coverage;
  for (const Interval& time : times) coverage.Add(time);
  return coverage.Within({INT64_MIN, INT64_MAX});
}

Measurement Measure(const std::vector<RankInput>& inputs, const std::vector<RankGraph>& graphs) {
  const size_t count = inputs[0].steps.size();
  Measurement measured{.step_count = static_cast<uint32_t>(count)};
  Nanos start = INT64_MAX;
  std::vector<Nanos> latest_ends(count, INT64_MIN);
  for (const RankInput& input : inputs) {
    const Nanos shift = input.matching.clock_shift[input.index];
    const std::vector<Nanos> ends = StepEnds(input.trace, input.steps);
    const Timeline timeline(input.trace);
    const Nanos own_start = graphs[input.index].start;
    start = std::min(start, own_start + shift);
    std::vector<double> computes;
    for (size_t i = 0; i < count; ++i) {
      latest_ends[i] = std::max(latest_ends[i], ends[i] + shift);
      if (i == 0 && count > 1) continue;
      const Interval window{i == 0 ? own_start : ends[i - 1], ends[i]};
      const Breakdown parts = timeline.Within(window);
      computes.push_back(static_cast<double>(parts.compute));
      measured.own_times.push_back(static_cast<double>(window.length() - parts.exposed_communication));
    }
    measured.compute = std::max(measured.compute, Median(computes));
    measured.communication =
        std::max(measured.communication, static_cast<double>(CommunicationTime(input)) / measured.step_count);
  }
  if (count == 1) measured.steps.push_back(static_cast<double>(latest_ends[0] - start));
  for (size_t i = 1; i < count; ++i) measured.steps.push_back(static_cast<double>(latest_ends[i] - latest_ends[i - 1]));
  return measured;
}

void NoteUnscalable(const RankInput& input, Replay& replay) {
  for (uint32_t i = 0; i < input.trace.communications.size(); ++i) {
    const Communication& one = input.trace.communications[i];
    if (!one.issue && !input.trace.calls.empty()) continue;
    const std::optional<uint32_t> step = StepOf(input.steps, one.issue.value_or(one).start);
    if (!step) continue;
    const Exchange* exchange = input.ExchangeOf(i);
    if (one.is_custom) {
      replay.custom_kernels += exchange == nullptr ? 1 : 0;
      continue;
    }
    const bool point_to_point = one.transfer == Transfer::kSend || one.transfer == Transfer::kReceive;
    if (exchange == nullptr && point_to_point) ++replay.unpaired_transfers;
    if (replay.first_unknown.empty() && (exchange != nullptr ? !exchange->size : one.transfer == Transfer::kUnknown)) {
      replay.first_unknown = absl::StrCat(input.trace.file, ": collective ", i + 1, " (", one.KindName(), ", in step ",
                                          input.steps[*step].number, ")");
    }
  }
}

// Ranks that were not recorded copy a recorded one. In sub-groups, all must copy the same, or they would disagree.
void KeepOneRankOfSubgroups(Run& run, Warnings& warnings) {
  const auto in_subgroup = [&](const Communication& one) {
    const size_t members = one.facts.members.empty() ? one.facts.group_size : one.facts.members.size();
    return members > 1 && members < run.world;
  };
  const auto has_subgroups = [&](const Trace& trace) { return std::ranges::any_of(trace.communications, in_subgroup); };
  if (run.complete() || run.traces.size() == 1 || std::ranges::none_of(run.traces, has_subgroups)) return;
  run.traces.resize(1);
  warnings.Add("the run has sub-groups and not all ranks are recorded, so only ", run.traces[0].file, " is used");
}

}  // namespace

absl::StatusOr<Replay> ReadReplay(const v1::KinetoTraces& request, const JobContext& context, Warnings& warnings) {
  ASSIGN_OR_RETURN(Run run, ReadRun(request, context, warnings));
  return ReplayOf(std::move(run), context, warnings);
}

absl::StatusOr<Replay> ReplayOf(Run run, const JobContext& context, Warnings& warnings) {
  KeepOneRankOfSubgroups(run, warnings);
  ASSIGN_OR_RETURN(const WholeSteps steps, FindWholeSteps(run, warnings));
  ASSIGN_OR_RETURN(Matching matching, MatchCommunications(run, steps, warnings));
  const auto count = static_cast<uint32_t>(run.traces.size());
  const auto start_of = [&](uint32_t i) { return steps[i][0].start + matching.clock_shift[i]; };
  Nanos start = start_of(0);
  for (uint32_t i = 0; i < count; ++i) start = std::min(start, start_of(i));
  std::vector<RankInput> inputs;
  inputs.reserve(count);
  for (uint32_t i = 0; i < count; ++i) inputs.push_back({run.traces[i], steps[i], matching, i, start_of(i) - start});

  Replay replay{.world = run.world, .ranks = std::vector<RankGraph>(count), .findings = Diagnose(run)};
  RETURN_IF_ERROR(ParallelFor(context, "building graphs", count, [&](int64_t i) {
    replay.ranks[i] = run.traces[i].on_gpu() ? BuildGpuGraph(inputs[i]) : BuildCpuGraph(inputs[i]);
    return absl::OkStatus();
  }));
  replay.measured = Measure(inputs, replay.ranks);
  for (const RankInput& input : inputs) {
    NoteUnscalable(input, replay);
    const Nanos length = std::max<Nanos>(StepEnds(input.trace, input.steps).back() - input.steps[0].start, 1);
    const double share = static_cast<double>(replay.ranks[input.index].unexplained) / static_cast<double>(length);
    replay.unexplained_share += std::min(share, 1.0) / count;
  }
  if (constexpr double kLargeShare = 0.1; replay.unexplained_share > kLargeShare) {
    replay.findings.push_back(
        {kUnexplainedTime, absl::StrCat("no event explains ", RoughPercent(replay.unexplained_share),
                                        " of the time; it stays as fixed delays, which respond to no change")});
  }
  replay.groups = std::move(matching.groups);
  replay.exchanges = std::move(matching.exchanges);
  return replay;
}

absl::Status RequireSizes(const Replay& replay, std::string_view need, Warnings& warnings) {
  if (replay.unpaired_transfers > 0) {
    warnings.Add(Counted(replay.unpaired_transfers, "send or receive", "sends and receives"),
                 " keep their recorded time ", "whatever the network, because ",
                 replay.complete() ? "the trace names no peer; record with record_shapes=True"
                                   : "their peers were not recorded; pass the traces of all ranks");
  }
  if (replay.custom_kernels > 0) {
    warnings.Add(Counted(replay.custom_kernels, "kernel"), " of communication other than NCCL's keep their recorded ",
                 "time whatever the network, because the trace does not give their size and group");
  }
  if (replay.first_unknown.empty()) return absl::OkStatus();
  return BadInput(replay.first_unknown, " has no recorded size, which ", need, " needs; ", kHowToRecordSizes);
}

}  // namespace orrery::trace
