#include "engine/cluster/workload/graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/log/absl_check.h"
#include "base/status.h"

namespace orrery::cluster {
namespace {

// For each operation, how many predecessors can never finish. All zero unless there is a cycle.
std::vector<uint32_t> BlockedPredecessors(const Graph& graph) {
  std::vector<uint32_t> blocked(graph.ops().size());
  std::vector<OpIndex> ready;
  for (OpIndex op = 0; op < blocked.size(); ++op) {
    blocked[op] = graph.predecessor_count(op);
    if (blocked[op] == 0) ready.push_back(op);
  }
  while (!ready.empty()) {
    const OpIndex op = ready.back();
    ready.pop_back();
    for (const OpIndex next : graph.successors(op)) {
      if (--blocked[next] == 0) ready.push_back(next);
    }
  }
  return blocked;
}

absl::Status CheckAcyclic(const Graph& graph, std::span<const Dependency> dependencies) {
  const std::vector<uint32_t> blocked = BlockedPredecessors(graph);
  const auto first_blocked = std::ranges::find_if(blocked, [](uint32_t count) { return count > 0; });
  if (first_blocked == blocked.end()) return absl::OkStatus();

  // Every blocked operation has a blocked predecessor, so a long enough walk back ends on a cycle.
  std::vector<OpIndex> waits_for(blocked.size());
  for (const Dependency& dependency : dependencies) {
    if (blocked[dependency.before] > 0) waits_for[dependency.after] = dependency.before;
  }
  auto start = static_cast<OpIndex>(first_blocked - blocked.begin());
  for (size_t i = 0; i < blocked.size(); ++i) start = waits_for[start];

  constexpr int kMostShown = 12;
  std::string chain = absl::StrCat("node ", graph.ops()[start].id);
  OpIndex op = start;
  int shown = 0;
  do {
    op = waits_for[op];
    absl::StrAppend(&chain, shown == 0 ? "" : ", which", " waits for node ", graph.ops()[op].id);
  } while (op != start && ++shown < kMostShown);
  return BadInput(graph.source(), ": the dependencies form a cycle: ", chain, op == start ? "" : ", and so on");
}

}  // namespace

absl::StatusOr<Graph> Graph::Create(std::string source, std::vector<Op> ops, std::vector<std::string> names,
                                    std::span<const Dependency> dependencies) {
  std::vector<Dependency> edges(dependencies.begin(), dependencies.end());
  const auto key = [](const Dependency& edge) { return uint64_t{edge.before} << 32 | edge.after; };
  std::ranges::sort(edges, {}, key);
  edges.erase(std::ranges::unique(edges, {}, key).begin(), edges.end());

  Work work{.ops = std::move(ops), .names = std::move(names)};
  if (work.names.empty()) work.names.emplace_back();
  work.first_successor.resize(work.ops.size() + 1);
  work.predecessor_count.resize(work.ops.size());
  work.successors.reserve(edges.size());
  for (const Dependency& edge : edges) {
    ABSL_CHECK(edge.before < work.ops.size() && edge.after < work.ops.size());
    ++work.first_successor[edge.before + 1];
    ++work.predecessor_count[edge.after];
    work.successors.push_back(edge.after);
  }
  std::partial_sum(work.first_successor.begin(), work.first_successor.end(), work.first_successor.begin());
  Graph graph(std::move(source), std::move(work));
  RETURN_IF_ERROR(CheckAcyclic(graph, edges));
  return graph;
}

std::vector<Dependency> Graph::dependencies() const {
  std::vector<Dependency> edges;
  edges.reserve(work_->successors.size());
  for (OpIndex op = 0; op < ops().size(); ++op) {
    for (const OpIndex next : successors(op)) edges.push_back({op, next});
  }
  return edges;
}

absl::StatusOr<Bytes> ScaleMessage(double bytes, double comm_scale) {
  const double scaled = bytes * comm_scale;
  if (scaled > kLargestOpBytes) {
    return OverLimit("a size of ", FormatBytes(scaled), " is past the limit of ", FormatBytes(kLargestOpBytes));
  }
  return std::max<Bytes>(bytes > 0 ? 1 : 0, std::llround(scaled));
}

}  // namespace orrery::cluster
