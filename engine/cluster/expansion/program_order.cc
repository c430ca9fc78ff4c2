#include "engine/cluster/expansion/program_order.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <limits>
#include <queue>
#include <ranges>
#include <utility>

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

// An optimizer has many kernels, and gradients are zeroed by like ones. An update starts with the kernel that follows
// a long stretch of other compute. A step may have several, or none if it is one micro-batch.
std::vector<size_t> Updates(const Graph& graph, const ProgramOrder& order, double total) {
  std::vector<std::pair<size_t, double>> stretches;  // by the place of the kernel that ends each
  std::vector<size_t> step_ends;
  double longest = 0;
  double since = 0;
  for (size_t place = 0; place < order.ops.size(); ++place) {
    const Op& op = graph.ops()[order.ops[place]];
    if (!IsOptimizer(op) && op.mark != StepMark::kEnd) continue;
    const double now = order.issued[order.ops[place]];
    const double stretch = now - std::exchange(since, now);
    longest = std::max(longest, stretch);
    if (IsOptimizer(op)) stretches.emplace_back(place, stretch);
    if (op.mark == StepMark::kEnd) step_ends.push_back(place);
  }
  if (step_ends.empty()) {
    longest = std::max(longest, total - since);
    step_ends.push_back(order.ops.size());
  }
  std::vector<size_t> updates;
  for (const auto& [place, stretch] : stretches) {
    if (stretch > longest / 3) updates.push_back(place);
  }
  return updates.empty() ? step_ends : updates;
}

void FindFirstUpdatingStep(const Graph& graph, double total, ProgramOrder& order) {
  const auto ends_step = [&](OpIndex op) { return graph.ops()[op].mark == StepMark::kEnd; };
  const auto update = order.ops.begin() + static_cast<ptrdiff_t>(order.updates[0]);
  const auto begin = std::find_if(std::reverse_iterator(update), order.ops.rend(), ends_step).base();
  auto end = std::find_if(update, order.ops.end(), ends_step);
  order.step_start = begin == order.ops.end() ? total : order.issued[*begin];
  order.step_compute = (update == order.ops.end() ? total : order.issued[*update]) - order.step_start;
  if (end == order.ops.end()) {
    end = std::partition_point(
        begin, end, [&](OpIndex op) { return order.issued[op] <= order.step_start + 1.05 * order.step_compute; });
  }
  order.step.assign(begin, end);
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
  order.updates = Updates(graph, order, clock);
  FindFirstUpdatingStep(graph, clock, order);
  return order;
}

}  // namespace orrery::cluster
