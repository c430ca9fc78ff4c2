#include "engine/trace/convert.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/expansion/expand.h"
#include "engine/formats/chakra/writer.h"
#include "engine/trace/bind.h"

namespace orrery::trace {
namespace {

using cluster::OpKind;

absl::Status Check(const v1::TraceConvertRequest& request) {
  constexpr size_t kLongestTag = 128;
  const std::string& tag = request.traces().tag();
  const auto is_safe = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; };
  if (tag.size() > kLongestTag || !std::ranges::all_of(tag, is_safe)) {
    return BadInput("the tag ", Quoted(tag), " goes into file names, so it may hold only up to ", kLongestTag,
                    " letters, digits, dots, hyphens and underscores");
  }
  if (request.force_avg_kernel_ns() >= 0 && request.force_avg_kernel_ns() <= cluster::kLongestOp)
    return absl::OkStatus();
  return BadInput("`force_avg_kernel_ns` must lie between 1 and ", cluster::kLongestOp);
}

// Gives all compute one duration, and removes the host's work and the delays, whose dependencies pass on.
void ForceDuration(Nanos duration, RankGraph& graph) {
  std::vector<Op> kept;
  std::vector<cluster::Dependency> edges;
  std::vector<std::vector<OpIndex>> stands_for(graph.ops.size());
  auto edge = graph.dependencies.begin();
  for (OpIndex index = 0; index < graph.ops.size(); ++index) {
    // A stream is a chain, so its latest operation implies the others.
    std::map<uint64_t, OpIndex> latest;
    for (; edge != graph.dependencies.end() && edge->after == index; ++edge) {
      for (const OpIndex before : stands_for[edge->before]) {
        const StreamId stream = kept[before].stream;
        OpIndex& slot = latest[stream == cluster::kNoStream ? uint64_t{stream} + before : stream];
        slot = std::max(slot, before);
      }
    }
    Op op = graph.ops[index];
    const bool keep = op.kind == OpKind::kCompute || op.kind == OpKind::kCollective ||
                      op.mark != cluster::StepMark::kNone || op.bytes > 0;
    op.id = kept.size();
    for (const auto& [stream, before] : latest) {
      if (keep) edges.push_back({before, static_cast<OpIndex>(op.id)});
      if (!keep) stands_for[index].push_back(before);
    }
    if (!keep) continue;
    if (op.kind == OpKind::kCompute) op.duration = duration;
    stands_for[index] = {static_cast<OpIndex>(op.id)};
    kept.push_back(op);
  }
  graph.ops = std::move(kept);
  graph.dependencies = std::move(edges);
}

}  // namespace

absl::StatusOr<v1::TraceConvertResult> Convert(const v1::TraceConvertRequest& request, const JobContext& context) {
  RETURN_IF_ERROR(Check(request));
  Warnings warnings;
  ASSIGN_OR_RETURN(Replay replay, ReadReplay(request.traces(), context, warnings));
  RETURN_IF_ERROR(RequireSizes(replay, "a Chakra file", warnings));
  if (replay.world > kMostConvertedRanks) {
    return OverLimit("a run of ", replay.world, " ranks is past the limit of ", kMostConvertedRanks,
                     " files; `orrery simulate --workload` takes the traces as they are");
  }
  v1::TraceConvertResult result;
  for (RankGraph& graph : replay.ranks) {
    result.add_sources(graph.file);
    if (request.force_avg_kernel_ns() > 0) ForceDuration(request.force_avg_kernel_ns(), graph);
  }
  ASSIGN_OR_RETURN(cluster::Workload traced, Bind(replay));
  ASSIGN_OR_RETURN(cluster::Expanded bound, Expand(std::move(traced), {}, warnings));
  cluster::Workload& workload = bound.workload;
  const std::string groups = NumberGroups(workload);
  const std::string tag = request.traces().tag().empty() ? "trace" : request.traces().tag();
  for (Rank rank = 0; rank < workload.world(); ++rank) {
    if (context.stop.stop_requested()) return absl::CancelledError("cancelled");
    context.progress("writing", static_cast<double>(rank) / workload.world());
    result.add_files(absl::StrCat("et.", tag, ".", rank, ".et"));
    RETURN_IF_ERROR(context.artifacts.Write(*result.files().rbegin(), WriteRecordedChakra(workload, rank)));
  }
  if (std::ranges::count(workload.groups, false, &cluster::Group::is_pair) > 1) {
    result.add_files(absl::StrCat("comm_groups.", tag, ".json"));
    RETURN_IF_ERROR(context.artifacts.Write(*result.files().rbegin(), groups));
  }
  result.set_world(replay.world);
  result.set_steps(replay.measured.step_count);
  for (const Op& op : workload.graphs[workload.ranks[0].graph].ops()) {
    if (op.kind == OpKind::kCompute)
      result.set_compute_ms(result.compute_ms() + static_cast<double>(op.duration) / 1e6);
  }
  CopyFindings(replay.findings, *result.mutable_findings());
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::trace
