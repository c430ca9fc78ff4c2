// Loads the incoming edges of runs of tiles.
#pragma once

#include <cstdint>
#include <span>

#include "engine/gnn/infer/plan.h"

namespace orrery::gnn {

struct Topology {
  int64_t first_slot = 0;
  const Degree* degrees = nullptr;
  uint32_t* edges = nullptr;  // If the pass has a layer.
  float* weights = nullptr;   // If it reads weights.
  const LoopWeights* loop_weights = nullptr;
};

// Not thread-safe. All that it is given must outlive it.
class TopologyLoader {
 public:
  // `slot_map` has the plan's slot_map_bytes.
  TopologyLoader(const StoredGraph& graph, const Pass& pass, const Plan& plan, char* slot_map)
      : graph_(graph), pass_(pass), plan_(plan), slot_of_halo_row_(reinterpret_cast<uint32_t*>(slot_map)) {}

  // Of consecutive slabs, into a buffer laid out by TopologyOffsets. The edges name the rows of the plan's sources, and
  // if it streams, each node's are in ascending order.
  absl::StatusOr<Topology> Load(std::span<const Slab> slabs, char* buffer);

 private:
  absl::Status LoadWeights(int64_t slots, char* buffer, char* loop_buffer, Topology& topology) const;
  absl::Status RenameToSlots(const Slab& slab, const Topology& topology);

  const StoredGraph& graph_;
  const Pass& pass_;
  const Plan& plan_;
  uint32_t* const slot_of_halo_row_;
  int mapped_part_ = -1;
};

}  // namespace orrery::gnn
