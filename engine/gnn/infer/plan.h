// Divides a memory budget among the buffers of one pass over the graph.
//
// Targets come in slabs, which are runs of one partition's tiles, with their edges. Sources come in pieces. If each
// partition's sources fit in one piece, that stays in memory while its slabs go by, and a tile is done in one go.
// Otherwise the partition is split: a slab keeps a running state for each node while all pieces go by, so slabs are
// made large and pieces small. Output leaves in batches. There are two of each buffer, one in use and one in transit.
//
// Best of all, narrow rows may fit for the whole graph. They are then one piece, read once, and need no halos.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/gnn/infer/stored_graph.h"
#include "engine/gnn/model/model.h"

namespace orrery::gnn {

struct Slab {
  int part = 0;
  int64_t first_slot = 0;
  int64_t slots = 0;
  bool split = false;
};

// Where a slab's inputs go in its buffer. Its degrees are first.
struct SlabOffsets {
  SlabOffsets(const StoredGraph& graph, const Pass& pass, const Slab& slab);

  Bytes edges = 0;
  Bytes weights = 0;
  Bytes loop_weights = 0;
  Bytes kept = 0;
  Bytes own = 0;  // Its own rows come with it, unless they are in the one piece.
  Bytes end = 0;
};

struct Plan {
  Bytes total_bytes() const { return 2 * (slab_bytes + batch_bytes) + pieces_bytes() + state_bytes + slot_map_bytes; }
  int64_t InputRows(const Layout& layout) const { return reads_halos ? layout.rows : layout.slots; }
  Bytes pieces_bytes() const { return holds_all ? piece_bytes : 2 * piece_bytes; }

  std::vector<Slab> slabs;
  bool holds_all = false;
  bool reads_halos = false;
  int split_parts = 0;
  int64_t piece_rows = 0;
  int64_t state_rows = 0;
  int64_t batch_rows = 0;

  // Whole blocks.
  Bytes slab_bytes = 0;
  Bytes piece_bytes = 0;
  Bytes state_bytes = 0;
  Bytes batch_bytes = 0;
  Bytes slot_map_bytes = 0;  // If it holds all: the slot of each row that one partition's edges can name.
};

// What a plan needs at the least: a tile of everything.
Bytes SmallestPlan(const StoredGraph& graph, const Pass& pass);

// A plan whose total is within `bytes`, which is at least the smallest.
Plan MakePlan(const StoredGraph& graph, const Pass& pass, Bytes bytes);

}  // namespace orrery::gnn
