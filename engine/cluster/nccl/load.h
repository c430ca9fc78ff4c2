// What an algorithm asks of the links, for each byte of a collective.
#pragma once

#include <array>
#include <cstdint>

namespace orrery::cluster::nccl {

enum Tier : uint8_t {
  kLocal,  // a GPU's links inside its domain
  kNic,    // its link to the network
  kSpine,  // the links between switches
  kTierCount,
};
using ByTier = std::array<double, kTierCount>;

struct Load {
  // The time of the busiest link of each tier, under the traffic of all groups that run together.
  ByTier healthy_ns{};
  ByTier ns{};  // with the slow links
  // The latency of a stream's path.
  double local_path_ns = 0;
  double mean_network_path_ns = 0;
  double longest_path_ns = 0;
  // For one member, on average.
  double local_share = 0;
  double network_share = 0;
  double local_streams = 0;
  double network_streams = 0;

  auto operator<=>(const Load&) const = default;
};

}  // namespace orrery::cluster::nccl
