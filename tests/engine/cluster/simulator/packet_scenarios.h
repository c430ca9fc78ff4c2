// Scenarios on the packet network, and its counts.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "engine/cluster/network/packet_activity.h"
#include "tests/engine/cluster/simulator/scenarios.h"

namespace orrery::cluster {

using Pairs = std::vector<std::pair<Rank, Rank>>;

inline constexpr RateControl kControls[] = {RateControl::kNone,   RateControl::kDcqcn, RateControl::kHpcc,
                                            RateControl::kTimely, RateControl::kDctcp, RateControl::kHpccPint};

// Each pair moves `bytes` at time 0.
Scenario Moving(const std::string& spec, const Pairs& pairs, Bytes bytes);

// Random transfers under random settings, on fabrics without a cycle that could deadlock.
Scenario RandomTransfers(uint32_t seed);

// Fails the test if the simulation does.
PacketActivity ActivityOf(const Scenario& scenario);

template <typename T>
T Total(const PacketActivity& activity, T LinkCongestion::* figure) {
  T total = 0;
  for (const auto& [link, congestion] : activity.links) total += congestion.*figure;
  return total;
}

}  // namespace orrery::cluster
