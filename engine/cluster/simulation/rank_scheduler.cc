#include "engine/cluster/simulation/rank_scheduler.h"

#include "absl/log/absl_check.h"

namespace orrery::cluster {

GraphIndex::GraphIndex(const Graph& indexed) : graph(indexed), counter_of(indexed.ops().size()) {
  for (OpIndex op = 0; op < graph.ops().size(); ++op) {
    if (graph.predecessor_count(op) == 0) roots.push_back(op);
    if (graph.predecessor_count(op) > 1) counter_of[op] = counter_count++;
    if (const StreamId stream = graph.ops()[op].stream; stream != kNoStream)
      stream_count = std::max(stream_count, stream + 1U);
  }
}

RankScheduler::RankScheduler(const GraphIndex& index)
    : index_(&index),
      streams_(index.stream_count + 1),
      predecessors_done_(index.counter_count),
      ops_left_(index.graph.ops().size()) {
  for (const OpIndex op : index.roots) MakeReady(op);
}

void RankScheduler::Finish(OpIndex op) {
  ABSL_CHECK(ops_left_ > 0 && StreamOf(op).running > 0);
  --StreamOf(op).running;
  --ops_left_;
  for (const OpIndex next : graph().successors(op)) {
    const uint32_t needed = graph().predecessor_count(next);
    if (needed == 1 || ++predecessors_done_[index_->counter_of[next]] == needed) MakeReady(next);
  }
}

void RankScheduler::MakeReady(OpIndex op) {
  Stream& stream = StreamOf(op);
  stream.ready.push_back(op);
  std::ranges::push_heap(stream.ready, std::greater());
}

std::vector<OpIndex> RankScheduler::ReadyOps() const {
  std::vector<OpIndex> ops;
  for (const Stream& stream : streams_) ops.insert(ops.end(), stream.ready.begin(), stream.ready.end());
  std::ranges::sort(ops);
  return ops;
}

void RankScheduler::Overtake(OpIndex op) {
  Stream& stream = StreamOf(op);
  stream.ready.erase(std::ranges::find(stream.ready, op));
  std::ranges::make_heap(stream.ready, std::greater());
  ++stream.running;
}

}  // namespace orrery::cluster
