#include "tests/engine/cluster/simulator/packet_scenarios.h"

#include <random>

#include "gtest/gtest.h"

namespace orrery::cluster {

Scenario Moving(const std::string& spec, const Pairs& pairs, Bytes bytes) {
  Scenario scenario = OnFabric(spec, Transfers(OnFabric(spec, {{}}).workload.world(), pairs, bytes));
  scenario.backend = Backend::kPacket;
  return scenario;
}

Scenario RandomTransfers(uint32_t seed) {
  std::mt19937 dice(seed);
  const char* const specs[] = {"switch:6,bw=100Gbps,lat=0", "switch:6,bw=25Gbps,lat=3us",
                               "fattree:12,radix=4,bw=400Gbps,lat=200ns", "mesh:6,bw=50Gbps,lat=1us"};
  Pairs pairs;
  for (Rank from = 0; from < 6; ++from) {
    for (const Rank to : {0U, static_cast<Rank>(dice() % 6)}) {
      if (to != from) pairs.emplace_back(from, to);
    }
  }
  Scenario scenario = Moving(specs[dice() % std::size(specs)], pairs, static_cast<Bytes>(1 + dice() % 1'000'000));
  Transport& transport = scenario.transport;
  transport.payload = static_cast<Bytes>(200 + dice() % 8000);
  transport.rate_control = kControls[dice() % std::size(kControls)];
  transport.windowed = dice() % 3 == 0;
  transport.one_window_for_all = dice() % 2 == 0;
  transport.switching.buffer = static_cast<Bytes>(1 + dice() % 4) * kMiB / 8;
  transport.switching.dynamic_pfc = dice() % 2 == 0;
  transport.switching.acks_first = dice() % 4 == 0;
  transport.switching.sprays = transport.rate_control != RateControl::kHpcc && dice() % 3 == 0;
  return scenario;
}

PacketActivity ActivityOf(const Scenario& scenario) {
  const absl::StatusOr<Outcome> outcome = Simulated(scenario);
  EXPECT_TRUE(outcome.ok()) << outcome.status();
  return outcome.ok() ? *outcome->packets : PacketActivity();
}

}  // namespace orrery::cluster
