#include "engine/gnn/infer/plan.h"

#include <algorithm>

namespace orrery::gnn {
namespace {

// Large enough that the disk runs at its full rate; more would only take memory from the slabs.
constexpr Bytes kLargestBatch = 32 * kMiB;
constexpr Bytes kLargestSplitPiece = 32 * kMiB;
constexpr Bytes kLargestWholeSlab = 32 * kMiB;

// Room for a read that starts anywhere, and for a prefetch that looks past its end.
Bytes Unaligned(Bytes size) { return RoundUp(size, kBlockBytes) + 2 * kBlockBytes; }

// With the count of the edges that each node has seen.
Bytes StateBytes(const Pass& pass, int64_t rows) {
  return rows * RowBytes(pass.state_width) + RoundUp(rows * Bytes{sizeof(uint32_t)}, kBlockBytes);
}

Bytes OutputRowBytes(const Pass& pass) { return RowBytes(pass.output_width) + RowBytes(pass.output_kept_width); }

Bytes LargestTile(const StoredGraph& graph, const Pass& pass) {
  Bytes largest = 0;
  for (int64_t slot = 0; slot < graph.layout.slots; slot += kTileRows) {
    largest = std::max(largest, SlabOffsets(graph, pass, {0, slot, kTileRows, true}).end);
  }
  return largest;
}

// The whole tiles beyond the first that fit in `spare`, which shrinks by their size.
int64_t TakeRows(Bytes& spare, Bytes most, Bytes row_bytes) {
  const int64_t rows = RoundDown(std::min(spare, most) / row_bytes, kTileRows);
  spare -= rows * row_bytes;
  return kTileRows + rows;
}

void CutSlabs(const StoredGraph& graph, const Pass& pass, Bytes most_bytes, int64_t most_split_rows, Plan& plan) {
  for (int index = 0; index < std::ssize(graph.layout.parts); ++index) {
    const Part& part = graph.layout.parts[index];
    const bool split = plan.reads_halos && graph.SourceRows(part) > plan.piece_rows;
    plan.split_parts += split ? 1 : 0;
    const int64_t end = part.first_slot + part.slots();
    for (int64_t slot = part.first_slot; slot < end; slot += plan.slabs.back().slots) {
      Slab slab = {index, slot, kTileRows, split};
      while (slot + slab.slots < end && (!split || slab.slots < most_split_rows) &&
             SlabOffsets(graph, pass, {index, slot, slab.slots + kTileRows, split}).end <= most_bytes) {
        slab.slots += kTileRows;
      }
      plan.slabs.push_back(slab);
      plan.slab_bytes = std::max(plan.slab_bytes, SlabOffsets(graph, pass, slab).end);
      if (split) plan.state_rows = std::max(plan.state_rows, slab.slots);
    }
  }
}

}  // namespace

SlabOffsets::SlabOffsets(const StoredGraph& graph, const Pass& pass, const Slab& slab) {
  const int64_t edge_count = graph.FirstEdge(slab.first_slot + slab.slots) - graph.FirstEdge(slab.first_slot);
  edges = Unaligned(slab.slots * Bytes{sizeof(Degree)});
  weights = edges + (pass.layer != nullptr ? Unaligned(edge_count * Bytes{sizeof(uint32_t)}) : 0);
  loop_weights = weights + (pass.reads_weights ? Unaligned(edge_count * Bytes{sizeof(float)}) : 0);
  kept = loop_weights + (pass.reads_weights ? Unaligned(slab.slots * Bytes{sizeof(LoopWeights)}) : 0);
  own = kept + slab.slots * RowBytes(pass.kept_width);
  end = own + (slab.split || pass.layer == nullptr ? slab.slots * RowBytes(pass.source_width) : 0);
}

Bytes SmallestPlan(const StoredGraph& graph, const Pass& pass) {
  return 2 * (LargestTile(graph, pass) + kTileRows * (RowBytes(pass.source_width) + OutputRowBytes(pass))) +
         StateBytes(pass, kTileRows);
}

Plan MakePlan(const StoredGraph& graph, const Pass& pass, Bytes bytes) {
  const Bytes source_row = RowBytes(pass.source_width);
  int64_t most_sources = 0;
  int64_t most_slots = 0;
  for (const Part& part : graph.layout.parts) {
    most_sources = std::max(most_sources, graph.SourceRows(part));
    most_slots = std::max(most_slots, part.slots());
  }

  // Each buffer has its first tile already. What is left is counted for one of each pair.
  Bytes spare = (bytes - SmallestPlan(graph, pass)) / 2;
  Plan plan;
  plan.batch_rows = std::min(most_slots, TakeRows(spare, std::min(spare / 10, kLargestBatch), OutputRowBytes(pass)));
  int64_t most_split_rows = 0;
  const Bytes slot_map = RoundUp(most_sources * Bytes{sizeof(uint32_t)}, kBlockBytes);
  if (const Bytes half_of_all = (graph.layout.slots * source_row + slot_map) / 2;
      pass.layer != nullptr && half_of_all <= spare * 15 / 16) {
    plan.holds_all = true;
    plan.piece_rows = graph.layout.slots;
    plan.slot_map_bytes = slot_map;
    spare = std::min(spare - half_of_all, kLargestWholeSlab);
  } else if (const Bytes whole = pass.layer != nullptr ? (most_sources - kTileRows) * source_row : 0;
             whole <= spare * 15 / 16) {
    plan.piece_rows = pass.layer != nullptr ? most_sources : 0;
    spare = std::min(spare - whole, kLargestWholeSlab);
  } else {
    plan.piece_rows = TakeRows(spare, std::min(spare / 8, kLargestSplitPiece), source_row);
    const Bytes loaded_row = SlabOffsets(graph, pass, {0, 0, graph.layout.slots, true}).end / graph.layout.slots;
    const Bytes half_state_row = StateBytes(pass, kTileRows) / kTileRows / 2;
    most_split_rows = TakeRows(spare, spare / (loaded_row + half_state_row) * half_state_row, half_state_row);
  }
  plan.reads_halos = pass.layer != nullptr && !plan.holds_all;
  CutSlabs(graph, pass, LargestTile(graph, pass) + spare, most_split_rows, plan);
  plan.piece_bytes = plan.piece_rows * source_row;
  plan.state_bytes = StateBytes(pass, plan.state_rows);
  plan.batch_bytes = plan.batch_rows * OutputRowBytes(pass);
  return plan;
}

}  // namespace orrery::gnn
