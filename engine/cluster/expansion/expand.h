// Takes a recorded workload to more ranks, as its job would grow. Profiler traces, Chakra files and generated files
// all come through here. docs/expansion.md describes it for users.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/cluster/workload/workload.h"
#include "engine/core/warnings.h"
#include "orrery/v1/measurement.pb.h"

namespace orrery::cluster {

// One collective on one group.
struct Traffic {
  CollectiveKind kind = CollectiveKind::kAllReduce;
  uint32_t members = 0;
  uint32_t span = 0;  // from the lowest member to the highest
  Bytes size = 0;     // as nccl-tests counts it

  bool operator==(const Traffic&) const = default;
};

Traffic TrafficOf(const Op& op, const Group& group);

// Gives a changed collective its `duration`, from the recorded one. For an added one, `before` has no members.
using Retiming = std::function<absl::StatusOr<Nanos>(Nanos recorded, const Traffic& before, const Traffic& after)>;

struct ExpandOptions {
  uint32_t world = 0;  // 0 for the recorded one
  std::string grow;    // the group that grows; empty for the data-parallel one
  std::optional<Bytes> gradients;
  double comm_scale = 1;
  bool strong_scaling = false;  // the replicas share the recorded batch

  // Repeats the whole world and changes no size, for a caller that knows the groups of the larger one.
  bool plain_copies = false;

  // ASTRA-sim takes every group of all ranks for the world. Otherwise only one is, so each keeps its own order.
  bool one_world_group = false;

  Retiming time;  // may be empty
};

struct Expanded {
  Workload workload;
  std::optional<v1::ParallelLayout> layout;  // if there are more ranks
};

// No rank of `recorded` may use the world group yet: a group of all ranks is the world only once it has grown.
absl::StatusOr<Expanded> Expand(Workload recorded, const ExpandOptions& options, Warnings& warnings);

// What Expand() would find and do by default.
v1::ParallelLayout DescribeLayout(const Workload& recorded);

}  // namespace orrery::cluster
