#include <algorithm>
#include <set>
#include <tuple>

#include "base/status.h"
#include "base/text.h"
#include "engine/formats/system_file.h"
#include "engine/simulate/resolve_steps.h"

namespace orrery::simulate {
namespace {

// Leaves room in 64 bits for communication on top.
constexpr double kLongestRankNs = 0x1p60;

// Collectives of one graph that are alike in all that is checked here.
struct CollectiveUse {
  uint32_t role;
  const Op* first;
  const CustomAlgorithm* custom;
};

// One pass over each graph, so that the checks for each rank are short.
struct GraphSummary {
  std::vector<CollectiveUse> collectives;
  const Op* memory_op = nullptr;
  uint64_t device_nodes = 0;
  uint64_t untimed_device_nodes = 0;
  uint64_t host_nodes = 0;
  bool has_compute_time = false;
  bool exchanges = false;
  double total_ns = 0;
};

GraphSummary Summarise(const Graph& graph, const System& system, std::set<uint64_t>& unused_custom_ids) {
  GraphSummary summary;
  std::set<std::tuple<uint32_t, CollectiveKind, DimensionMask, const CustomAlgorithm*>> seen;
  for (const Op& op : graph.ops()) {
    summary.total_ns += static_cast<double>(op.duration);
    summary.exchanges |= op.is_exchange();
    if (op.kind == OpKind::kCompute) {
      const bool by_roofline = system.roofline && !system.replay_only && op.flops > 0;
      const bool timed = op.duration > 0 || by_roofline;
      if (by_roofline) {
        summary.total_ns += 1e9 * std::max(op.flops / system.peak_flops,
                                           static_cast<double>(op.bytes) / system.local_memory_bytes_per_second);
      }
      ++summary.device_nodes;
      summary.untimed_device_nodes += timed ? 0 : 1;
      summary.has_compute_time |= timed;
    } else if (op.kind == OpKind::kHostCompute) {
      ++summary.host_nodes;
      summary.has_compute_time |= op.duration > 0;
    } else if (op.kind == OpKind::kMemory && summary.memory_op == nullptr) {
      summary.memory_op = &op;
    } else if (op.kind == OpKind::kCollective) {
      const CustomAlgorithm* custom = system.policy(op.collective).custom.get();
      if (const auto by_id = system.custom_by_node_id.find(op.id); by_id != system.custom_by_node_id.end()) {
        custom = by_id->second.get();
        unused_custom_ids.erase(op.id);
      }
      if (seen.emplace(op.role, op.collective, op.dimensions, custom).second) {
        summary.collectives.push_back({op.role, &op, custom});
      }
    }
  }
  return summary;
}

// True if a collective over all ranks has phases in several dimensions, one of them past the end of its list.
bool OutrunsList(const Op& op, const Scenario& scenario) {
  const std::vector<AlgorithmChoice>& list = scenario.system.policy(op.collective).algorithms;
  if (list.empty() || list[0].flat) return false;
  int phases = 0;
  size_t last = 0;
  for (size_t d = 0; d < scenario.logical_dimensions.size(); ++d) {
    if (scenario.logical_dimensions[d] == 1 || (op.dimensions >> d & 1) == 0) continue;
    ++phases;
    last = d;
  }
  return phases > 1 && last >= list.size();
}

absl::Status CheckCollectives(const std::vector<GraphSummary>& summaries, Resolved& out) {
  const Scenario& scenario = out.scenario;
  const Workload& workload = scenario.workload;
  std::set<CollectiveKind> outrun;
  for (const RankBinding& binding : workload.ranks) {
    for (const CollectiveUse& use : summaries[binding.graph].collectives) {
      const size_t members = workload.groups[binding.groups[use.role]].members.size();
      if (use.custom == nullptr) {
        if (members == workload.world() && OutrunsList(*use.first, scenario)) outrun.insert(use.first->collective);
      } else if (members != use.custom->steps.world()) {
        return BadInput(workload.graphs[binding.graph].source(), ": node ", use.first->id, " runs over ",
                        Counted(members, "rank"), ", but the custom algorithm '", use.custom->prefix,
                        "' has files for ", use.custom->steps.world());
      }
    }
  }
  for (const CollectiveKind kind : outrun) {
    const std::vector<AlgorithmChoice>& list = scenario.system.policy(kind).algorithms;
    out.warnings.Add(out.request.policy.file, ": ", ImplementationKey(kind), " lists ",
                     Counted(list.size(), "algorithm"), " for ", scenario.logical_dimensions.size(), " dimensions, so ",
                     AlgorithmName(list.back()), " repeats; ASTRA-sim would skip the further dimensions");
  }
  return absl::OkStatus();
}

void WarnOfCompute(const std::vector<GraphSummary>& summaries, Resolved& out) {
  const Workload& workload = out.scenario.workload;
  GraphSummary all;
  const uint32_t recorded = out.request.workload.Is<ChakraInput>() ? out.recorded_world : 1;
  for (Rank rank = 0; rank < std::min(workload.world(), recorded); ++rank) {
    const GraphSummary& summary = summaries[workload.ranks[rank].graph];
    all.device_nodes += summary.device_nodes;
    all.untimed_device_nodes += summary.untimed_device_nodes;
    all.host_nodes += summary.host_nodes;
    all.has_compute_time |= summary.has_compute_time;
  }
  const uint64_t nodes = all.device_nodes + all.host_nodes;
  if (nodes > 0 && !all.has_compute_time) {
    out.warnings.Add("the workload has ", Counted(nodes, "compute node"), " but no compute time at all, in ",
                     "duration_micros or in cycles, so each takes 1 ns and the result shows communication only");
  } else if (all.untimed_device_nodes > 0) {
    out.warnings.Add("no time is given, in duration_micros or in cycles, on ", all.untimed_device_nodes, " of ",
                     all.device_nodes, " GPU compute nodes; each of those takes 1 ns");
  }
  if (all.device_nodes == 0 && out.request.workload.compute_scale != 1) {
    out.warnings.Add("`compute_scale` has no effect: the workload has no GPU compute");
  }
  if (nodes == 0 && !out.request.slow_ranks.empty()) {
    out.warnings.Add("slow ranks have no effect: they slow compute, and the workload has none");
  }
}

}  // namespace

absl::Status CheckOperations(Resolved& out) {
  const Scenario& scenario = out.scenario;
  double stretch = std::max(scenario.compute_scale, 1.0);
  if (!scenario.rank_slowdown.empty()) stretch *= std::max(std::ranges::max(scenario.rank_slowdown), 1.0);
  std::set<uint64_t> unused_custom_ids;
  for (const auto& entry : scenario.system.custom_by_node_id) unused_custom_ids.insert(entry.first);

  std::vector<GraphSummary> summaries;
  for (const Graph& graph : scenario.workload.graphs) {
    const GraphSummary& summary = summaries.emplace_back(Summarise(graph, scenario.system, unused_custom_ids));
    if (summary.total_ns * stretch > kLongestRankNs) {
      return OverLimit(graph.source(), ": its operations, as scaled, take more than ", FormatNanos(kLongestRankNs));
    }
    if (summary.memory_op != nullptr && scenario.remote_memory.sharing == RemoteMemory::Sharing::kAbsent) {
      return BadInput(graph.source(), ": node ", summary.memory_op->id, " accesses remote memory, but there is none; ",
                      "give `remote_memory` a file whose memory-type is not NO_MEMORY_EXPANSION");
    }
  }
  if (!unused_custom_ids.empty()) {
    out.warnings.Add("per-node-custom-implementation names node ", *unused_custom_ids.begin(),
                     ", which is not a collective of the workload");
  }
  const bool uses_network = out.request.network.kind != NetworkKind::kOwnTrace || out.request.workload.comm_scale != 1;
  if (uses_network && scenario.workload.world() > 1 && std::ranges::none_of(summaries, &GraphSummary::exchanges))
    out.warnings.Add("the workload has no collective and no send, so no network or message size can change its time");
  WarnOfCompute(summaries, out);
  return CheckCollectives(summaries, out);
}

}  // namespace orrery::simulate
