#include "engine/trace/run.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/trace_name.h"
#include "engine/core/parallel.h"
#include "engine/trace/kineto_reader.h"
#include "engine/trace/timeline.h"
#include "orrery/v1/trace.pb.h"

namespace orrery::trace {
namespace {

// "a, b, c and 5 more".
std::string Listed(std::vector<std::string> names) {
  constexpr size_t kMostShown = 4;
  const size_t hidden = names.size() - std::min(names.size(), kMostShown);
  names.resize(names.size() - hidden);
  return absl::StrCat(absl::StrJoin(names, ", "), hidden > 0 ? absl::StrCat(" and ", hidden, " more") : "");
}

// Without its accelerator's events, a job would pass for one on CPUs whose operators are very quick.
absl::Status CheckRecording(const Trace& trace) {
  if (!trace.has_work()) {
    return BadInput(trace.file, ": holds no kernel, operator or collective among its ",
                    Counted(trace.event_count, "event"), "; record with activities=[CPU, CUDA], call ",
                    "profiler.step() after each step, and run more steps than the schedule waits");
  }
  const auto has = [&](Landmark kind) { return std::ranges::count(trace.spans, kind, &HostSpan::kind) > 0; };
  const bool needs_device = trace.backend.ends_with("ccl") && !absl::StrContains(trace.backend, ':');
  if (!trace.unknown_device.empty() || (needs_device && trace.backend != "nccl" && trace.backend != "ccl")) {
    return BadInput(trace.file, ": is from an accelerator whose events Orrery does not know (",
                    Quoted(trace.unknown_device.empty() ? trace.backend : trace.unknown_device),
                    "); it reads traces of CUDA, ROCm and CPUs");
  }
  const bool launches = std::ranges::count(trace.calls, CallKind::kLaunch, &Call::kind) > 0;
  if (trace.on_gpu() || !(launches || has(Landmark::kAnnotation) || (trace.backend == "nccl" && !has(Landmark::kGloo))))
    return absl::OkStatus();
  return BadInput(trace.file, ": is from a job on GPUs but holds no GPU event, so it shows only how long launching ",
                  "took; record with activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]");
}

// Without distributedInfo, the groups of its collectives still show how many ranks there are at least.
uint32_t LeastWorld(const Trace& trace) {
  uint32_t world = trace.rank.value_or(0) + 1;
  for (const Communication& one : trace.communications) {
    world = std::max({world, one.facts.group_size, one.facts.world_peer.value_or(0) + 1});
    for (const Rank member : one.facts.members) world = std::max(world, member + 1);
  }
  return world;
}

// The lowest rank that is in all of the trace's groups.
Rank RankOfGroups(const Trace& trace) {
  std::set<std::vector<Rank>> groups;
  for (const Communication& one : trace.communications) {
    if (!one.facts.members.empty()) groups.insert(one.facts.members);
  }
  if (groups.empty()) return 0;
  for (const Rank rank : std::ranges::min(groups, {}, &std::vector<Rank>::size)) {
    if (std::ranges::all_of(groups, [&](const auto& group) { return std::ranges::count(group, rank) > 0; }))
      return rank;
  }
  return 0;
}

absl::StatusOr<std::vector<Trace>> ReadFiles(const v1::KinetoTraces& request, const JobContext& context,
                                             Warnings& warnings) {
  const int count = request.files_size();
  if (count == 0) return BadInput("no trace files are given");
  std::vector<std::vector<Trace>> read(count);
  std::vector<Warnings> notes(count);
  ReadOptions options{.stop = context.stop};
  if (count == 1) options.progress = [&](double fraction) { context.progress("reading traces", fraction); };
  RETURN_IF_ERROR(ParallelFor(context, "reading traces", count, [&](int64_t i) -> absl::Status {
    const v1::InputFile& file = request.files(static_cast<int>(i));
    ASSIGN_OR_RETURN(const std::unique_ptr<FileContent> content, context.files.Open(file));
    ASSIGN_OR_RETURN(read[i], ReadKineto(file.name(), *content, options, notes[i]));
    return absl::OkStatus();
  }));

  std::vector<Trace> traces;
  std::vector<std::string> others;
  for (int i = 0; i < count; ++i) {
    for (const std::string& note : notes[i].list()) warnings.Add(note);
    if (read[i].empty()) others.push_back(request.files(i).name());
    for (Trace& trace : read[i]) {
      RETURN_IF_ERROR(CheckRecording(trace));
      traces.push_back(std::move(trace));
    }
  }
  if (traces.empty()) {
    return BadInput(Listed(others), ": no Kineto trace, which has the key \"traceEvents\"; pass what ",
                    "export_chrome_trace() or tensorboard_trace_handler() wrote, not the execution trace");
  }
  if (!others.empty()) warnings.Add("left out, because they are not Kineto traces: ", Listed(others));
  return traces;
}

Interval WallTime(const Trace& trace) {
  const Interval span = Timeline(trace).span();
  return {trace.base + span.start, trace.base + span.end};
}

// Keeps one file for each rank. Cycles are told apart by their first step, or else by their order in time.
absl::StatusOr<std::vector<Trace>> LatestCycle(std::map<Rank, std::vector<Trace>> by_rank, Warnings& warnings) {
  const auto first_step = [](const Trace& trace) { return trace.steps.empty() ? -1 : trace.steps[0].number; };
  std::map<int32_t, size_t> ranks_with;
  for (auto& [rank, files] : by_rank) {
    if (files.size() > 1) std::ranges::stable_sort(files, {}, [](const Trace& trace) { return WallTime(trace).start; });
    for (size_t i = 0; i < files.size(); ++i) {
      if (i > 0 && WallTime(files[i]).start < WallTime(files[i - 1]).end) {
        return BadInput(files[i - 1].file, " and ", files[i].file, " both hold rank ", rank, " at the same time; ",
                        "pass one of them, or name each rank's file device_<rank>.json if they state no rank");
      }
      if (i == 0 || first_step(files[i]) != first_step(files[i - 1])) ++ranks_with[first_step(files[i])];
    }
  }
  std::vector<Trace> chosen;
  std::vector<std::string> left_out;
  for (auto& [rank, files] : by_rank) {
    size_t pick = files.size() - 1;
    while (pick > 0 && ranks_with[first_step(files[pick])] < by_rank.size()) --pick;
    for (size_t i = 0; i < files.size(); ++i) {
      if (i != pick) left_out.push_back(files[i].file);
    }
    chosen.push_back(std::move(files[pick]));
  }
  if (!left_out.empty()) {
    warnings.Add("using the latest profiling cycle (", chosen[0].file, "), and leaving out ", Listed(left_out));
  }
  return chosen;
}

}  // namespace

absl::StatusOr<Run> ReadRun(const v1::KinetoTraces& request, const JobContext& context, Warnings& warnings) {
  ASSIGN_OR_RETURN(std::vector<Trace> traces, ReadFiles(request, context, warnings));
  std::map<Rank, std::vector<Trace>> by_rank;
  const bool alone = traces.size() == 1;
  for (Trace& trace : traces) {
    // A lone "worker3" may be anything; only among several files does a name have to tell them apart.
    if (!trace.rank && (!alone || trace.world > 0)) trace.rank = ParseTraceName(trace.file).rank;
    if (!trace.rank) trace.rank = RankOfGroups(trace);
    if (*trace.rank >= cluster::kLargestWorld)
      return OverLimit(trace.file, ": rank ", *trace.rank, " is past the limit");
    by_rank[*trace.rank].push_back(std::move(trace));
  }
  Run run;
  ASSIGN_OR_RETURN(run.traces, LatestCycle(std::move(by_rank), warnings));
  const Trace& stating = *std::ranges::max_element(run.traces, {}, &Trace::world);
  run.world = stating.world;
  for (const Trace& trace : run.traces) {
    if (stating.world == 0) run.world = std::max(run.world, LeastWorld(trace));
  }
  RETURN_IF_ERROR(cluster::CheckWorld(run.world));
  for (const Trace& trace : run.traces) {
    if ((trace.world == 0 || trace.world == run.world) && *trace.rank < run.world) continue;
    return BadInput(stating.file, " is from a run of ", Counted(run.world, "rank"), ", but ", trace.file, " is rank ",
                    *trace.rank, trace.world > 0 ? absl::StrCat(" of ", trace.world) : "",
                    "; pass the traces of one run");
  }
  return run;
}

}  // namespace orrery::trace
