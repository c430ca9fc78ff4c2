#include "engine/gnn/infer/plan.h"

#include <algorithm>

namespace orrery::gnn {
namespace {

// Large enough that the disk runs at its full rate.
constexpr Bytes kLargestTransfer = 16 * kMiB;

// Of the spare memory, a streaming pass gives these parts to each buffer. The rest is for the round.
constexpr int64_t kTransferOneIn = 48;
constexpr int64_t kPieceOneIn = 24;

// Sources stay in memory only if they leave this part of their size for slabs and batches.
constexpr int64_t kLeftOverOneIn = 16;

// Room for a read that starts anywhere, and for a prefetch that looks past its end.
Bytes Unaligned(Bytes size) { return RoundUp(size, kBlockBytes) + 2 * kBlockBytes; }

// The most slots, in whole tiles and up to `most`, that `fit`; but at least a tile.
template <typename Fit>
int64_t LongestRun(int64_t most, Fit fit) {
  int64_t low = 1;
  for (int64_t high = most / kTileRows; low < high;) {
    const int64_t middle = (low + high + 1) / 2;
    if (fit(middle * kTileRows)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low * kTileRows;
}

class PassPlanner {
 public:
  PassPlanner(const GraphShape& graph, const PassShape& shape)
      : graph_(graph), layout_(graph.layout), shape_(shape), pass_(shape.pass) {
    int64_t largest_halo = 0;
    for (const Part& part : layout_.parts) {
      largest_halo = std::max(largest_halo, part.halo_rows);
      largest_part_ = std::max(largest_part_, part.slots());
    }
    slot_map_ = RoundUp(largest_halo * Bytes{sizeof(uint32_t)}, kBlockBytes);
    for (int64_t slot = 0; slot < layout_.slots; slot += kTileRows) {
      if (graph.EdgesOf(slot, kTileRows) > graph.EdgesOf(largest_tile_, kTileRows)) largest_tile_ = slot;
    }
  }

  Bytes Smallest() const {
    if (pass_.layer == nullptr) return SmallestTransfers(false);
    return SmallestTransfers(true) + 2 * kTileRows * shape_.source_row() + RoundBytes(largest_tile_, kTileRows) +
           slot_map_;
  }

  std::optional<Plan> Make(Method method, Bytes bytes) const {
    Plan plan = {.method = method, .rounds = Ranges(method)};
    if (method == Method::kMemory || method == Method::kScans) plan.slot_map_bytes = slot_map_;
    for (const Round& round : plan.rounds) {
      plan.piece_rows = std::max(plan.piece_rows, RoundUp(round.SourceRows(layout_), kTileRows));
    }
    if (method == Method::kNone) plan.piece_rows = 0;
    plan.piece_bytes = plan.piece_rows * shape_.source_row();
    const Bytes left_over = bytes - plan.total_bytes() - SmallestTransfers(false);
    if (method != Method::kScans && left_over >= plan.pieces_bytes() / kLeftOverOneIn) {
      SizeTransfers(left_over / 4, plan);
    } else if (method == Method::kMemory) {
      return std::nullopt;
    } else {
      Stream(bytes - Smallest(), plan);
    }
    CountReads(plan);
    return plan;
  }

 private:
  Bytes OutputRow() const { return shape_.output_row() + shape_.output_kept_row(); }
  Bytes RoundBytes(int64_t first_slot, int64_t slots) const {
    return RoundOffsets(graph_, pass_, first_slot, slots).end;
  }
  Bytes SlabBytes(bool streams, int64_t first_slot, int64_t slots) const {
    return SlabOffsets(graph_, shape_, streams, first_slot, slots).end;
  }
  Bytes SmallestTransfers(bool streams) const {
    return 2 * (SlabBytes(streams, largest_tile_, kTileRows) + kTileRows * OutputRow());
  }

  // The longest runs of targets that share their sources.
  std::vector<Round> Ranges(Method method) const {
    std::vector<Round> ranges;
    for (int index = 0; index < std::ssize(layout_.parts); ++index) {
      const Part& part = layout_.parts[index];
      if (method == Method::kHalos && !part.reads_all) {
        ranges.push_back({part.first_slot, part.slots(), index});
      } else if (ranges.empty() || ranges.back().part) {
        ranges.push_back({part.first_slot, part.slots()});
      } else {
        ranges.back().slots += part.slots();
      }
    }
    return ranges;
  }

  std::vector<Round> CutRounds(const std::vector<Round>& ranges, Bytes most) const {
    std::vector<Round> rounds;
    for (const Round& range : ranges) {
      const int64_t end = range.first_slot + range.slots;
      for (int64_t slot = range.first_slot; slot < end; slot += rounds.back().slots) {
        const auto fit = [&](int64_t slots) { return RoundBytes(slot, slots) <= most; };
        rounds.push_back({slot, LongestRun(end - slot, fit), range.part});
      }
    }
    return rounds;
  }

  // Takes as few rounds as `spare` allows. They are then made even, and what that frees goes to the pieces, since each
  // piece costs a walk over the round's states.
  void Stream(Bytes spare, Plan& plan) const {
    const Bytes transfer = std::min(spare / kTransferOneIn, kLargestTransfer);
    const Bytes least = RoundBytes(largest_tile_, kTileRows);
    const Bytes shared = least + spare - 4 * transfer;
    Bytes most = shared - 2 * (spare / kPieceOneIn);
    for (const Part& part : layout_.parts) plan.split_parts += RoundBytes(part.first_slot, part.slots()) > most ? 1 : 0;
    const size_t fewest = CutRounds(plan.rounds, most).size();
    for (Bytes low = least; most - low > most / 64;) {
      const Bytes middle = (low + most) / 2;
      (CutRounds(plan.rounds, middle).size() > fewest ? low : most) = middle;
    }
    plan.streams = true;
    plan.rounds = CutRounds(plan.rounds, most);
    plan.round_bytes = RoundDown(most, kBlockBytes);
    const int64_t more_rows = (shared - plan.round_bytes) / 2 / shape_.source_row();
    plan.piece_rows = std::min(plan.piece_rows, kTileRows + RoundDown(more_rows, kTileRows));
    plan.piece_bytes = plan.piece_rows * shape_.source_row();
    SizeTransfers(transfer, plan);
  }

  // Each buffer of slabs or batches has a tile, and up to `more` bytes.
  void SizeTransfers(Bytes more, Plan& plan) const {
    more = std::min(more, kLargestTransfer);
    plan.batch_rows = std::min(largest_part_, kTileRows + RoundDown(more / OutputRow(), kTileRows));
    plan.batch_bytes = plan.batch_rows * OutputRow();
    const Bytes most = SlabBytes(plan.streams, largest_tile_, kTileRows) + more;
    int index = 0;
    const auto end_of_part = [&] { return layout_.parts[index].first_slot + layout_.parts[index].slots(); };
    for (Round& round : plan.rounds) {
      const int64_t end = round.first_slot + round.slots;
      for (int64_t slot = round.first_slot; slot < end; slot += round.slabs.back().slots) {
        while (slot >= end_of_part()) ++index;
        const auto fit = [&](int64_t slots) { return SlabBytes(plan.streams, slot, slots) <= most; };
        round.slabs.push_back({slot, LongestRun(std::min(end, end_of_part()) - slot, fit), index});
        plan.slab_bytes = std::max(plan.slab_bytes, SlabBytes(plan.streams, slot, round.slabs.back().slots));
      }
    }
  }

  void CountReads(Plan& plan) const {
    const Bytes edge = (pass_.layer != nullptr ? sizeof(uint32_t) : 0) + (pass_.reads_weights ? sizeof(float) : 0);
    Bytes slot = Bytes{sizeof(Degree)} + (pass_.reads_weights ? Bytes{sizeof(LoopWeights)} : 0) + shape_.kept_row();
    if (plan.streams || pass_.layer == nullptr) slot += shape_.source_row();
    if (plan.streams && pass_.targets.width > 0) {
      slot += pass_.targets.area == Place::Area::kOwn ? shape_.source_row() : shape_.kept_row();
    }
    plan.read_bytes = layout_.slots * slot + graph_.FirstEdge(layout_.slots) * edge;
    if (pass_.layer == nullptr) return;
    for (const Round& round : plan.rounds) {
      plan.read_bytes += round.SourceRows(layout_) * shape_.source_row();
      plan.scans += round.part ? 0 : 1;
    }
  }

  const GraphShape& graph_;
  const Layout& layout_;
  const PassShape& shape_;
  const Pass& pass_;
  int64_t largest_part_ = 0;  // In slots.
  int64_t largest_tile_ = 0;  // Its first slot.
  Bytes slot_map_ = 0;
};

}  // namespace

TopologyOffsets::TopologyOffsets(const GraphShape& graph, const Pass& pass, int64_t first_slot, int64_t slots) {
  const int64_t edge_count = graph.EdgesOf(first_slot, slots);
  edges = Unaligned(slots * Bytes{sizeof(Degree)});
  weights = edges + (pass.layer != nullptr ? Unaligned(edge_count * Bytes{sizeof(uint32_t)}) : 0);
  loop_weights = weights + (pass.reads_weights ? Unaligned(edge_count * Bytes{sizeof(float)}) : 0);
  end = loop_weights + (pass.reads_weights ? Unaligned(slots * Bytes{sizeof(LoopWeights)}) : 0);
}

RoundOffsets::RoundOffsets(const GraphShape& graph, const Pass& pass, int64_t first_slot, int64_t slots)
    : states(TopologyOffsets(graph, pass, first_slot, slots).end),
      targets(states + slots * RowBytes(pass.state_width)),
      cursors(targets + slots * RowBytes(pass.targets.width)),
      end(cursors + RoundUp(slots * Bytes{sizeof(EdgeCursor)}, kBlockBytes)) {}

SlabOffsets::SlabOffsets(const GraphShape& graph, const PassShape& shape, bool streams, int64_t first_slot,
                         int64_t slots)
    : own(slots * shape.kept_row()),
      topology(own + (streams || shape.pass.layer == nullptr ? slots * shape.source_row() : 0)),
      end(topology + (streams ? 0 : TopologyOffsets(graph, shape.pass, first_slot, slots).end)) {}

Bytes SmallestPlan(const GraphShape& graph, const PassShape& shape) { return PassPlanner(graph, shape).Smallest(); }

std::optional<Plan> MakePlan(const GraphShape& graph, const PassShape& shape, Method method, Bytes bytes) {
  return PassPlanner(graph, shape).Make(method, bytes);
}

}  // namespace orrery::gnn
