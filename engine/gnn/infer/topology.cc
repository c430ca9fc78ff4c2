#include "engine/gnn/infer/topology.h"

#include <algorithm>

namespace orrery::gnn {

absl::StatusOr<Topology> TopologyLoader::Load(std::span<const Slab> slabs, char* buffer) {
  const int64_t first_slot = slabs.front().first_slot;
  const int64_t slots = slabs.back().first_slot + slabs.back().slots - first_slot;
  const TopologyOffsets at(graph_, pass_, first_slot, slots);
  constexpr Bytes kDegreeBytes = sizeof(Degree);
  ASSIGN_OR_RETURN(const char* degrees,
                   graph_.degrees.ReadAround(first_slot * kDegreeBytes, buffer, slots * kDegreeBytes));
  Topology topology = {first_slot, reinterpret_cast<const Degree*>(degrees)};
  if (pass_.reads_weights) RETURN_IF_ERROR(LoadWeights(slots, buffer + at.weights, buffer + at.loop_weights, topology));
  if (pass_.layer == nullptr) return topology;
  constexpr Bytes kEdgeBytes = sizeof(uint32_t);
  ASSIGN_OR_RETURN(char* const edges,
                   graph_.edges.ReadAround(graph_.FirstEdge(first_slot) * kEdgeBytes, buffer + at.edges,
                                           graph_.EdgesOf(first_slot, slots) * kEdgeBytes));
  topology.edges = reinterpret_cast<uint32_t*>(edges);
  if (plan_.method == Method::kHalos) return topology;
  for (const Slab& slab : slabs) RETURN_IF_ERROR(RenameToSlots(slab, topology));
  return topology;
}

absl::Status TopologyLoader::LoadWeights(int64_t slots, char* buffer, char* loop_buffer, Topology& topology) const {
  const int64_t first_slot = topology.first_slot;
  constexpr Bytes kWeightBytes = sizeof(float);
  ASSIGN_OR_RETURN(char* const weights, graph_.weights->ReadAround(graph_.FirstEdge(first_slot) * kWeightBytes, buffer,
                                                                   graph_.EdgesOf(first_slot, slots) * kWeightBytes));
  constexpr Bytes kLoopBytes = sizeof(LoopWeights);
  ASSIGN_OR_RETURN(const char* loops,
                   graph_.loop_weights->ReadAround(first_slot * kLoopBytes, loop_buffer, slots * kLoopBytes));
  topology.weights = reinterpret_cast<float*>(weights);
  topology.loop_weights = reinterpret_cast<const LoopWeights*>(loops);
  if (pass_.layer != nullptr && pass_.layer->needs_each_loop_weight() &&
      !std::equal(topology.degrees, topology.degrees + slots, topology.loop_weights, TellsEachWeight)) {
    return BadInput(
        "the model's attention takes each self-loop's weight, but a node has more than 3 self-loops that differ in "
        "weight, of which a graph keeps only the sum and the extremes; merge them and import the graph again");
  }
  return absl::OkStatus();
}

// As stored, a node's edges name its partition's own rows, and then those of the halo. Both are in the order of slots.
absl::Status TopologyLoader::RenameToSlots(const Slab& slab, const Topology& topology) {
  const Part& part = graph_.layout.parts[slab.part];
  if (part.reads_all) return absl::OkStatus();
  if (std::exchange(mapped_part_, slab.part) != slab.part) {
    RETURN_IF_ERROR(ReadHalo(graph_.halo.get(), part, 0, std::span(slot_of_halo_row_, part.halo_rows)));
  }
  const auto own_rows = static_cast<uint32_t>(part.slots());
  const auto first_own = static_cast<uint32_t>(part.first_slot);
  int64_t first = graph_.FirstEdge(slab.first_slot) - graph_.FirstEdge(topology.first_slot);
  for (const Degree degree : std::span(topology.degrees + (slab.first_slot - topology.first_slot), slab.slots)) {
    uint32_t* const list = topology.edges + first;
    uint32_t own = 0;
    for (; own < degree.neighbours && list[own] < own_rows; ++own) list[own] += first_own;
    uint32_t earlier = own;
    for (uint32_t edge = own; edge < degree.neighbours; ++edge) {
      list[edge] = slot_of_halo_row_[list[edge] - own_rows];
      earlier += list[edge] < first_own ? 1 : 0;
    }
    if (plan_.streams) std::rotate(list, list + own, list + earlier);
    if (plan_.streams && topology.weights != nullptr) {
      float* const weights = topology.weights + first;
      std::rotate(weights, weights + own, weights + earlier);
    }
    first += degree.neighbours;
  }
  return absl::OkStatus();
}

}  // namespace orrery::gnn
