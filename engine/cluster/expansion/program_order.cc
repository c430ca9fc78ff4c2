#include "engine/cluster/expansion/program_order.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>
#include <ranges>

namespace orrery::cluster {
namespace {

// Generators give operations and no times. Only proportions matter.
double WeightOf(const Op& op) {
  if (op.kind != OpKind::kCompute || IsOptimizer(op)) return 0;
  return op.duration > 0 ? static_cast<double>(op.duration) : std::max(op.flops / 1e5, 1.0);
}

std::vector<OpIndex> Sorted(const Graph& graph) {
  std::vector<OpIndex> order;
  order.reserve(graph.ops().size());
  std::vector<uint32_t> awaited(graph.ops().size());
  std::priority_queue<OpIndex, std::vector<OpIndex>, std::greater<>> ready;
  for (OpIndex op = 0; op < awaited.size(); ++op) {
    awaited[op] = graph.predecessor_count(op);
    if (awaited[op] == 0) ready.push(op);
  }
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const OpIndex next : graph.successors(order.back())) {
      if (--awaited[next] == 0) ready.push(next);
    }
  }
  return order;
}

// A step's optimizer has many kernels, and gradients are zeroed by like ones. The update starts with the kernel that
// follows a long stretch of other compute.
void FindUpdates(const Graph& graph, double total, ProgramOrder& order) {
  const bool marks_steps = std::ranges::count(graph.ops(), StepMark::kEnd, &Op::mark) > 0;
  double longest = 0;
  double since = 0;
  for (const OpIndex index : order.ops) {
    const Op& op = graph.ops()[index];
    if (!IsOptimizer(op) && op.mark != StepMark::kEnd) continue;
    longest = std::max(longest, order.issued[index] - since);
    since = order.issued[index];
  }
  if (!marks_steps) longest = std::max(longest, total - since);
  since = 0;
  bool updated = false;
  for (size_t place = 0; place < order.ops.size(); ++place) {
    const Op& op = graph.ops()[order.ops[place]];
    const double now = order.issued[order.ops[place]];
    const bool ends = op.mark == StepMark::kEnd;
    if (ends ? !updated : IsOptimizer(op) && now - since > longest / 2 && !(marks_steps && updated)) {
      order.updates.push_back(place);
      updated = true;
      since = now;
    }
    if (!ends) continue;
    if (order.first_step_end == 0) order.first_step_end = place + 1;
    updated = false;
    since = now;
  }
  if (order.updates.empty()) order.updates.push_back(order.ops.size());
  order.step_compute = order.updates[0] < order.ops.size() ? order.issued[order.ops[order.updates[0]]] : total;
  if (marks_steps) return;
  const auto in_step = [&](OpIndex op) { return order.issued[op] <= 1.05 * order.step_compute; };
  order.first_step_end = std::ranges::partition_point(order.ops, in_step) - order.ops.begin();
}

}  // namespace

ProgramOrder OrderOf(const Graph& graph) {
  ProgramOrder order{.ops = Sorted(graph),
                     .issued = std::vector<double>(graph.ops().size()),
                     .needed = std::vector(graph.ops().size(), std::numeric_limits<double>::infinity())};
  double clock = 0;
  for (const OpIndex op : order.ops) {
    order.issued[op] = clock;
    clock += WeightOf(graph.ops()[op]);
  }
  for (const OpIndex op : std::views::reverse(order.ops)) {
    for (const OpIndex next : graph.successors(op)) {
      const bool computes = graph.ops()[next].kind == OpKind::kCompute;
      order.needed[op] = std::min(order.needed[op], computes ? order.issued[next] : order.needed[next]);
    }
  }
  FindUpdates(graph, clock, order);
  return order;
}

}  // namespace orrery::cluster
