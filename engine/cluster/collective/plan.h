// Says how each collective runs: as NCCL's streams, or cut into chunks, and each chunk's way through the logical
// dimensions into phases.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "engine/cluster/collective/algorithm.h"
#include "engine/cluster/collective/group_layout.h"
#include "engine/cluster/collective/nccl_model.h"
#include "engine/cluster/config/scenario.h"

namespace orrery::cluster {

struct Phase {
  const Algorithm* algorithm = nullptr;
  GroupAxis axis;
  uint32_t queue = 0;  // on each rank, across all dimensions
  // Only the lines through the root take part: those whose members' indices are multiples of this.
  uint32_t root_spacing = 1;
};

// Immutable. Collectives that would run alike get the same object.
struct Plan {
  std::span<const Rank> members;
  const CustomAlgorithm* custom = nullptr;  // if set, it stands in for the chunks

  std::optional<NcclPlan> nccl;  // likewise
  uint32_t chunk_count = 0;
  uint32_t phases_per_chunk = 0;
  std::vector<Phase> phases;  // chunk by chunk
  Nanos endpoint_delay = 0;
  uint64_t message_count = 0;
  uint64_t most_in_flight = 0;
  std::vector<std::unique_ptr<Algorithm>> algorithms;

  std::span<const Phase> PhasesOf(uint32_t chunk) const {
    return std::span(phases).subspan(size_t{chunk} * phases_per_chunk, phases_per_chunk);
  }
};

// Not thread-safe.
class Planner {
 public:
  // `scenario` and `nccl`, which is null for collectives by dimension, must outlive the planner, and the planner its
  // plans.
  Planner(const Scenario& scenario, const NcclModel* nccl);

  // The members of a group in the order that its plans use.
  std::span<const Rank> Members(GroupId group) const;

  // The custom algorithm that runs `op`, if any.
  const CustomAlgorithm* CustomFor(const Op& op) const;

  // Call it once for each collective, in each group's own order: queues and trees take turns from one to the next.
  absl::StatusOr<const Plan*> PlanNext(GroupId group, const Op& op);

  // Null unless the send is NCCL's.
  absl::StatusOr<const Plan*> PlanSend(Rank from, const Op& op);

 private:
  // Whose turn it is in one dimension: of all queues, of their lower half, of their upper half, and of the trees.
  using Turns = std::array<uint8_t, 4>;
  using Key = std::tuple<GroupId, CollectiveKind, Bytes, DimensionMask, const CustomAlgorithm*, std::vector<Turns>>;
  struct Planned {
    std::unique_ptr<Plan> plan;
    std::vector<Turns> turns_after;
  };
  class Builder;

  const Scenario& scenario_;
  const NcclModel* nccl_;
  std::vector<std::vector<Turns>> turns_;  // by group, then dimension
  absl::flat_hash_map<Key, Planned> plans_;
  absl::flat_hash_map<std::tuple<Rank, uint32_t, Bytes>, std::unique_ptr<Plan>> sends_;
};

}  // namespace orrery::cluster
