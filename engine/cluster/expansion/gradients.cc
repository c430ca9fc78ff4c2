#include "engine/cluster/expansion/gradients.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/cluster/expansion/program_order.h"

namespace orrery::cluster {
namespace {

bool MarksGradients(const Op& op) { return op.kind == OpKind::kMarker && op.subject == Subject::kParameters; }

Bytes MarkedInFirstUpdate(const Graph& graph, const ProgramOrder& order) {
  Bytes sum = 0;
  for (const OpIndex index : std::span(order.ops).first(order.updates[0])) {
    const Op& op = graph.ops()[index];
    if (MarksGradients(op)) sum = std::min(sum + op.bytes, kLargestOpBytes);
  }
  return sum;
}

}  // namespace

Bytes MarkedGradients(const Graph& graph) {
  return std::ranges::any_of(graph.ops(), MarksGradients) ? MarkedInFirstUpdate(graph, OrderOf(graph)) : 0;
}

absl::StatusOr<Graph> WithGradientExchange(const Graph& graph, Bytes bytes, uint32_t role) {
  const ProgramOrder order = OrderOf(graph);
  const Bytes marked = MarkedInFirstUpdate(graph, order);
  std::vector<Op> ops(graph.ops().begin(), graph.ops().end());
  std::vector<std::string> names = graph.names();
  names.emplace_back("gradients");
  std::vector<Dependency> edges = graph.dependencies();
  uint64_t id = 0;
  for (const Op& op : ops) id = std::max(id, op.id);

  std::optional<OpIndex> last;  // the exchanges run in order
  const auto exchange = [&](Bytes size, std::optional<OpIndex> after) {
    const auto index = static_cast<OpIndex>(ops.size());
    ops.push_back({.id = ++id,
                   .bytes = size,
                   .name = static_cast<uint32_t>(names.size() - 1),
                   .role = role,
                   .kind = OpKind::kCollective,
                   .subject = Subject::kParameters});
    for (const std::optional<OpIndex> before : {after, last}) {
      if (before) edges.push_back({*before, index});
    }
    last = index;
  };
  auto update = order.updates.begin();
  std::optional<OpIndex> last_kernel;
  std::optional<OpIndex> last_reduction;  // of the gradients that the recorded ranks share
  bool awaited = true;
  for (size_t place = 0; place <= order.ops.size(); ++place) {
    if (update != order.updates.end() && *update == place) {
      ++update;
      if (marked == 0) {
        exchange(bytes, last_kernel);
        if (last_reduction) edges.push_back({*last_reduction, *last});
      }
      awaited = !last;
    }
    if (place == order.ops.size()) break;
    const OpIndex index = order.ops[place];
    const Op& op = graph.ops()[index];
    if (MarksGradients(op) && marked > 0) {
      const double size = static_cast<double>(op.bytes) / static_cast<double>(marked) * static_cast<double>(bytes);
      exchange(std::llround(std::min(size, static_cast<double>(kLargestOpBytes))), index);
      // DDP's backward pass ends only with its last bucket, so a stage's send waits for that too.
      const auto rest = std::span(order.ops).first(update == order.updates.end() ? order.ops.size() : *update);
      awaited = std::ranges::any_of(rest.subspan(place + 1),
                                    [&](OpIndex later) { return MarksGradients(graph.ops()[later]); });
    }
    if (!awaited && (op.kind == OpKind::kCompute || op.is_exchange() || op.mark == StepMark::kEnd))
      edges.push_back({*last, index});
    if (op.kind == OpKind::kCollective && !Gathers(op.collective)) last_reduction = index;
    if (op.kind != OpKind::kCompute) continue;
    last_kernel = index;
    awaited = true;
  }
  return Graph::Create(graph.source(), std::move(ops), std::move(names), edges);
}

}  // namespace orrery::cluster
