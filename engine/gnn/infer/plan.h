// Divides a memory budget among the buffers of one pass over the graph, and counts what the pass will read.
//
// Targets are taken in rounds. The sources of a round are one partition's own rows and its halo, or else all rows.
// If they fit in memory they are one piece, and each tile of targets is done in one go. Otherwise the pass streams:
// it holds a round's edges, and a running state for each of its nodes, while the sources go by in pieces.
// Either way, targets are finished in slabs, and output leaves in batches. There are two buffers each for pieces, slabs
// and batches, one in use and one in transit.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/gnn/infer/stored_graph.h"
#include "engine/gnn/model/model.h"

namespace orrery::gnn {

// How a pass gets its sources' rows.
enum class Method : uint8_t {
  kNone,    // It needs none.
  kMemory,  // All fit, and are read once.
  kHalos,   // Each partition reads its own and its halo.
  kScans,   // All are read for each round, which is as large as the budget holds.
};

// A pass, with the precisions of its input and its output.
struct PassShape {
  Bytes source_row() const { return RowBytes(pass.source_width, input); }
  Bytes kept_row() const { return RowBytes(pass.kept_width, input); }
  Bytes output_row() const { return RowBytes(pass.output_width, output); }
  Bytes output_kept_row() const { return RowBytes(pass.output_kept_width, output); }

  const Pass& pass;
  Precision input;
  Precision output;
};

// A run of one partition's tiles.
struct Slab {
  int64_t first_slot = 0;
  int64_t slots = 0;
  int part = 0;
};

struct Round {
  int64_t SourceRows(const Layout& layout) const {
    return part ? layout.SourceRows(layout.parts[*part]) : layout.slots;
  }

  int64_t first_slot = 0;
  int64_t slots = 0;
  std::optional<int> part;  // Whose own rows and halo are the sources. Without it, they are all the slots.
  std::vector<Slab> slabs;
};

// How far a streaming pass has come with a node's edges.
struct EdgeCursor {
  uint32_t next_source = 0;
  uint32_t seen = 0;
};

// Where the edges of a run of tiles go in a buffer. The degrees are first.
struct TopologyOffsets {
  TopologyOffsets(const GraphShape& graph, const Pass& pass, int64_t first_slot, int64_t slots);

  Bytes edges = 0;
  Bytes weights = 0;
  Bytes loop_weights = 0;
  Bytes end = 0;
};

// What a streaming pass holds for a round. The topology is first.
struct RoundOffsets {
  RoundOffsets(const GraphShape& graph, const Pass& pass, int64_t first_slot, int64_t slots);

  Bytes states = 0;
  Bytes targets = 0;
  Bytes cursors = 0;
  Bytes end = 0;
};

// A slab's buffer starts with its kept rows.
struct SlabOffsets {
  SlabOffsets(const GraphShape& graph, const PassShape& shape, bool streams, int64_t first_slot, int64_t slots);

  Bytes own = 0;       // Its own rows come with it, unless they are in the one piece.
  Bytes topology = 0;  // This comes with it, unless it came with the round.
  Bytes end = 0;
};

struct Plan {
  Bytes pieces_bytes() const { return method == Method::kMemory ? piece_bytes : 2 * piece_bytes; }
  Bytes total_bytes() const { return 2 * (slab_bytes + batch_bytes) + pieces_bytes() + round_bytes + slot_map_bytes; }

  Method method = Method::kNone;
  bool streams = false;
  std::vector<Round> rounds;
  int scans = 0;        // The rounds that read all rows.
  int split_parts = 0;  // Those that are too large for a round.
  Bytes read_bytes = 0;
  int64_t piece_rows = 0;
  int64_t batch_rows = 0;

  // Whole blocks.
  Bytes slab_bytes = 0;
  Bytes piece_bytes = 0;
  Bytes batch_bytes = 0;
  Bytes round_bytes = 0;
  Bytes slot_map_bytes = 0;  // For the slot of each row of one halo.
};

// What a plan needs at the least: a tile of everything.
Bytes SmallestPlan(const GraphShape& graph, const PassShape& shape);

// A plan whose total is within `bytes`, which is at least the smallest. Only kMemory can fail.
std::optional<Plan> MakePlan(const GraphShape& graph, const PassShape& shape, Method method, Bytes bytes);

}  // namespace orrery::gnn
