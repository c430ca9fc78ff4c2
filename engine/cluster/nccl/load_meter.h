#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/nccl/load.h"
#include "engine/cluster/nccl/streams.h"
#include "engine/cluster/routing/router.h"

namespace orrery::cluster::nccl {

// Routes streams as the networks would, and sums them on each link. The busiest link then gives a collective's time in
// closed form, on any fabric. Not thread-safe.
class LoadMeter final : private StreamVisitor {
 public:
  // `router` is that of `fabric`, which knows its domains. Both must outlive the meter.
  LoadMeter(const Fabric& fabric, Router& router);

  Domain domain() const { return fabric_.domain; }

  // The load of each of `groups` when all run at once. They share no rank.
  absl::StatusOr<std::vector<Load>> Measure(std::span<const Communicator* const> groups, Function function,
                                            Algorithm algorithm);

  // Adds what each link carries for one group. Measure() must have succeeded for it.
  void AddBytes(const Communicator& group, Function function, Algorithm algorithm, double size,
                std::vector<double>& bytes_by_link);

 private:
  struct LinkState {
    double share = 0;
    uint32_t last_user = 0;
    Tier tier = kSpine;
  };

  // Leaves the group's links at the end of `used_`.
  Load Add(const Communicator& group, Function function, Algorithm algorithm);
  void Stream(Rank source, Rank destination, double share) override;
  void TwoWayStream(Rank a, Rank b, double share) override;
  void AllPairs(std::span<const LaneEnd> ends) override;
  bool Route(Rank source, Rank destination);
  void AddPath(Rank source, Rank destination, double share, bool both_ways);
  Tier NetworkTier(size_t hop) const;
  void Use(LinkId link, Tier tier, double share);
  void CountPath(bool local, double streams, double share);
  void SpreadOverTwins();
  void Clear();

  const Fabric& fabric_;
  Router& router_;
  bool has_equal_paths_;
  std::vector<LinkState> links_;
  std::vector<LinkId> used_;
  std::vector<LinkId> path_;
  uint32_t user_ = 0;
  Load load_;                // of the present group, with sums in place of means
  uint64_t pairs_left_ = 0;  // that may still be routed one by one
  uint64_t leaf_pairs_ = 0;
  absl::Status status_;
};

}  // namespace orrery::cluster::nccl
