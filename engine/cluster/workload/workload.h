// What every rank runs: a few graphs, and for each rank a binding that picks one and fills its roles.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "engine/cluster/workload/graph.h"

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
};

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

  uint32_t world() const { return static_cast<uint32_t>(ranks.size()); }
};

}  // namespace orrery::cluster
