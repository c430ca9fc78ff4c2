#pragma once

#include <array>
#include <span>

#include "absl/status/statusor.h"
#include "engine/cluster/nccl/choice.h"
#include "engine/cluster/nccl/load.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::cluster {

// What an exchange needs of one tier of a member's links.
struct PortUse {
  double busy_ns = 0;
  double streams = 0;  // its weight when it has to share
};

// A GPU has one for each tier. On a mesh, a group of neighbours and a strided group use different cables.
inline constexpr uint32_t kStridedMeshPort = nccl::kTierCount;
inline constexpr uint32_t kPortCount = kStridedMeshPort + 1;

// Of a collective or a send, if it meets no other kind of exchange.
struct Cost {
  Nanos time = 0;
  Nanos tail = 0;                         // the last part of that, in which it moves nothing
  std::array<PortUse, kPortCount> ports;  // all 0 if the model does not know them
  // What a member sends, on average.
  double local_bytes = 0;
  double network_bytes = 0;
  nccl::Choice choice;
};

// The operations of one graph that cost the same.
struct ExchangeKey {
  ExchangeKey() = default;
  explicit ExchangeKey(const Op& op) : role(op.role), bytes(op.bytes), kind(op.kind), collective(op.collective) {}

  auto operator<=>(const ExchangeKey&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const ExchangeKey& exchange) {
    return H::combine(std::move(state), exchange.role, exchange.bytes, exchange.kind, exchange.collective);
  }

  uint32_t role = 0;
  Bytes bytes = 0;
  OpKind kind = OpKind::kCollective;  // or a send
  CollectiveKind collective = CollectiveKind::kAllReduce;
};

// Says how long communication takes, so that no message has to be simulated: by a closed form, by a simulation of each
// distinct exchange, by measured curves or by the recorded times. A collective then starts when its last member is
// ready and ends for all at once, and a send does not wait for its receive.
class CollectiveModel {
 public:
  virtual ~CollectiveModel() = default;

  // `members` are those of `group` that exchange data with each other.
  virtual absl::StatusOr<Cost> CollectiveCost(const Op& op, GroupId group, std::span<const Rank> members) const = 0;
  virtual absl::StatusOr<Cost> SendCost(const Op& op, Rank from, Rank to) const = 0;
};

// Each operation takes its `duration`.
class RecordedModel final : public CollectiveModel {
 public:
  absl::StatusOr<Cost> CollectiveCost(const Op& op, GroupId, std::span<const Rank>) const override {
    return Cost{.time = op.duration};
  }
  absl::StatusOr<Cost> SendCost(const Op& op, Rank, Rank) const override { return Cost{.time = op.duration}; }
};

}  // namespace orrery::cluster
