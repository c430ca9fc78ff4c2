// What every rank runs: a few graphs, and for each rank a binding that picks one and fills its roles.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "engine/cluster/workload/graph.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

using Rank = uint32_t;
using GroupId = uint32_t;

inline constexpr uint32_t kLargestWorld = 1 << 20;

inline absl::Status CheckWorld(uint64_t world) {
  if (world <= kLargestWorld) return absl::OkStatus();
  return OverLimit(world, " ranks are past the limit of ", kLargestWorld);
}

struct Group {
  std::string name;
  std::vector<Rank> members;  // distinct, in ring order
  std::string description;    // what its framework calls it, such as "TENSOR_MODEL_PARALLEL_GROUP"; may be empty
  // A sender, then its receiver. Each waits for the other, as with NCCL, so a send is a broadcast between the two.
  bool is_pair = false;
};

// The description of a group that is taken to be all ranks because nothing lists its members.
inline constexpr std::string_view kAllRanks = "all ranks";
// The same, where the job is known to have smaller groups that it could be.
inline constexpr std::string_view kUnknownRanks = "unknown ranks";

// The first group of every workload is named "world" and holds all ranks in order.
inline constexpr GroupId kWorldGroup = 0;

struct RankBinding {
  uint32_t graph = 0;
  std::vector<GroupId> groups;  // by role; the rank is a member of each
  std::vector<Rank> peers;      // by role; each is below the world size
};

struct Workload {
  std::vector<Graph> graphs;
  std::vector<Group> groups;
  std::vector<RankBinding> ranks;
  // For messages: rank r came from files[r mod size]. If there are none, its graph's source stands in.
  std::vector<std::string> files;
  // True of a generated model: a role means the same on every rank, a group's members share a graph, and a peer's
  // peer in the opposite role is the rank itself. Ranks that are alike can then be folded into one.
  bool symmetric = false;

  uint32_t world() const { return static_cast<uint32_t>(ranks.size()); }
};

Group WorldGroup(uint32_t world);

// One collective over all ranks. `size` is as in nccl-tests: the larger of one rank's input and output.
absl::StatusOr<Workload> SingleCollective(CollectiveKind kind, Bytes size, uint32_t world, Warnings& warnings);

}  // namespace orrery::cluster
