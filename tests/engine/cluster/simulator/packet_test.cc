// The packet network, against closed forms and its invariants.
#include <algorithm>
#include <deque>
#include <map>

#include "engine/cluster/network/packet/packet_queue.h"
#include "engine/cluster/network/packet_activity.h"
#include "engine/cluster/routing/ecmp_router.h"
#include "engine/core/random.h"
#include "tests/engine/cluster/simulator/packet_scenarios.h"
#include "tests/support/matchers.h"

namespace orrery::cluster {
namespace {

Scenario Incast(Bytes bytes) { return Moving("switch:5,bw=100Gbps,lat=5us", {{1, 0}, {2, 0}, {3, 0}, {4, 0}}, bytes); }

Scenario ChunksOnATorus(Backend backend) {
  Scenario scenario =
      OnFabric("torus:4x4x4,bw=50Gbps,lat=2us,host-bw=100Gbps,host-lat=1us", {Chain({AllReduce(4 * kMiB)})});
  scenario.backend = backend;
  scenario.conventions = Conventions::AstraSim();
  scenario.system.splits = scenario.system.active_chunks = 4;
  scenario.system.local_bandwidth_aware = true;
  scenario.system.local_memory_bytes_per_second = 1600e9;
  return scenario;
}

TEST(Packet, AnUnloadedMessageTakesItsClosedForm) {
  Scenario small = Moving("switch:2,bw=65Gbps,lat=14us", {{0, 1}}, 128);
  small.conventions = Conventions::AstraSim();
  EXPECT_EQ(WallTime(small), 56000 + 2 * 20 + 2 * 6);
  EXPECT_THAT(ActivityOf(small).messages,
              testing::ElementsAre(testing::FieldsAre(0, 1, 10000, 128, 0, 56052, 56000 + 2 * 123 + 20)));

  Scenario large = Moving("switch:2,bw=400Gbps,lat=1us", {{0, 1}}, 1'000'000);
  EXPECT_NEAR(WallTime(large), 4000 + 1001 * 20.72 + 2 * 0.96, 1);
  large.conventions = Conventions::AstraSim();
  EXPECT_EQ(WallTime(large), 4000 + 1001 * 21 + 2);
  EXPECT_EQ(WallTime(Moving("switch:2,bw=8Gbps,lat=0", {{0, 1}}, 0)), 2 * 36 + 2 * 48);
}

TEST(Packet, AnIncastKeepsItsBottleneckFullAndQueuesTheSpareWindows) {
  const Scenario scenario = Incast(4'000'000);
  EXPECT_NEAR(WallTime(scenario), 20'000 + 16'001 * 82.88 + 2 * 3.84, 1);
  const PacketActivity activity = ActivityOf(scenario);
  // Each window holds 252 packets, and the path 243.4.
  EXPECT_NEAR(activity.links.at(1).peak_queue, (4 * 252 - 243.4) * 1036, 2 * 1036);
  for (Rank source = 1; source <= 4; ++source) {
    EXPECT_NEAR(activity.queued_byte_ns.at({1, source, 0}) / activity.links.at(1).queued_byte_ns, 0.25, 0.001);
  }
  EXPECT_EQ(std::ranges::max(activity.queues.Samples(), {}, &QueueHistory::Sample::bytes).bytes,
            activity.links.at(1).peak_queue);
}

TEST(Packet, PfcHoldsEachPortToItsThreshold) {
  Scenario scenario = Incast(8'000'000);
  scenario.transport.windowed = false;
  scenario.transport.switching.buffer = 4 * kMiB;
  const double pool = 4.0 * kMiB - 5 * (187'500 + 4096);
  for (const bool dynamic : {true, false}) {
    scenario.transport.switching.dynamic_pfc = dynamic;
    const PacketActivity activity = ActivityOf(scenario);
    // Dynamic: t = (pool - 4t) / 8. Up to a round trip's bytes arrive after the pause.
    const double threshold = dynamic ? pool / 12 : pool / 5;
    EXPECT_GT(activity.links.at(1).peak_queue, 4 * threshold);
    EXPECT_LT(activity.links.at(1).peak_queue, 4 * (threshold + 4096 + 125'000));
    EXPECT_GT(Total(activity, &LinkCongestion::pauses), 0);
    EXPECT_EQ(activity.pauses.size(), 2 * Total(activity, &LinkCongestion::pauses));
    EXPECT_NEAR(WallTime(scenario), 20'000 + 32'001 * 82.88, 10);
  }
}

TEST(Packet, EcnMarksFollowTheCurve) {
  Scenario scenario = Incast(20'000'000);
  const auto marked_share = [&](double low, double high) {
    scenario.transport.switching.ecn_low = {{100e9, low}};
    scenario.transport.switching.ecn_high = {{100e9, high}};
    return static_cast<double>(Total(ActivityOf(scenario), &LinkCongestion::marks)) / 80'000;
  };
  // The queue stands at 792 kB.
  EXPECT_EQ(marked_share(800, 1600), 0);
  EXPECT_NEAR(marked_share(400, 1600), 0.2 * (792 - 400) / 1200, 0.004);
  EXPECT_NEAR(marked_share(1, 2), 1, 0.001);
}

TEST(Packet, CompetingFlowsGetFairShares) {
  for (const RateControl control : kControls) {
    SCOPED_TRACE(static_cast<int>(control));
    Scenario scenario = Moving("switch:5,bw=25Gbps,lat=2us", {{1, 0}, {2, 0}, {3, 0}, {4, 0}}, 30'000'000);
    scenario.transport.rate_control = control;
    scenario.transport.windowed = control != RateControl::kDcqcn && control != RateControl::kDctcp;
    scenario.transport.tuning.rise_interval_us = 55;
    const PacketActivity activity = ActivityOf(scenario);
    const auto [first, last] = std::ranges::minmax(activity.messages, {}, &MessageRecord::duration);
    EXPECT_GT(first.duration, 0.85 * last.duration);
    EXPECT_LT(last.duration, 1.3 * 120'000 * 331.52);
  }
}

TEST(Packet, ALateFlowConvergesToHalfOfTheLink) {
  for (const RateControl control : {RateControl::kNone, RateControl::kHpcc, RateControl::kDctcp}) {
    SCOPED_TRACE(static_cast<int>(control));
    Scenario scenario = OnFabric("switch:3,bw=25Gbps,lat=2us", {{{Receive(1, 60'000'000)}, {Receive(2, 20'000'000)}},
                                                                Chain({Send(0, 60'000'000)}),
                                                                Chain({Compute(1'000'000), Send(0, 20'000'000)})});
    scenario.backend = Backend::kPacket;
    scenario.transport.rate_control = control;
    EXPECT_NEAR(ActivityOf(scenario).messages.at(0).duration, 2 * 20'000 * 331.52, 0.15 * 2 * 20'000 * 331.52);
  }
}

TEST(Packet, HpccHoldsTheLinkAtItsTargetWithHardlyAQueue) {
  for (const RateControl control : {RateControl::kHpcc, RateControl::kHpccPint}) {
    for (const bool per_hop : {false, true}) {
      Scenario scenario = Incast(20'000'000);
      scenario.transport.rate_control = control;
      scenario.transport.tuning.target_utilization = 0.8;
      scenario.transport.tuning.rate_per_hop = per_hop;
      const auto wall = static_cast<double>(WallTime(scenario));
      EXPECT_NEAR(80'000 * (1000 + scenario.transport.header_bytes()) / 12.5 / wall, 0.8, 0.02);
      EXPECT_LT(ActivityOf(scenario).links.at(1).queued_byte_ns / wall, 10'000);
    }
  }
}

TEST(Packet, SprayingUsesEveryEqualPath) {
  // Two fast hosts, and four slow paths between them.
  Scenario scenario = Moving("switch:2", {{0, 1}}, 4'000'000);
  scenario.fabric = Fabric{.is_switch = {false, false, true, true, true, true, true, true},
                           .cables = {{0, 2, 32e9, 1000}, {1, 3, 32e9, 1000}}};
  for (NodeId middle = 4; middle < 8; ++middle) {
    for (const NodeId edge : {2, 3}) scenario.fabric->cables.push_back({edge, middle, 8e9, 100.0 * middle});
  }
  scenario.transport.windowed = false;
  EXPECT_NEAR(WallTime(scenario), 4000 * 1036, 12'000);
  scenario.transport.switching.sprays = true;
  EXPECT_NEAR(WallTime(scenario), 1000 * 1036, 12'000);
  // Packets that ask for an acknowledgement overtake those that do not.
  scenario.transport.ack_interval = 3000;
  for (size_t slow = 2; slow < scenario.fabric->cables.size(); slow += 2) {
    scenario.fabric->cables[slow].delay_ns += 2000;
    EXPECT_NEAR(WallTime(scenario), 1000 * 1036, 20'000);
  }
  EXPECT_EQ(ActivityOf(scenario).retransmissions, 0);
}

TEST(Packet, FewerAcknowledgementsFreeTheReturnPath) {
  Scenario scenario = Moving("switch:2,bw=8Gbps,lat=1us", {{0, 1}}, 1'000'000);
  scenario.transport.windowed = false;
  scenario.transport.ack_interval = 10'000;
  EXPECT_EQ(BytesOnLinks(scenario), 2 * (1000 * 1036 + 100 * 48));
}

TEST(Packet, GoBackNResendsAWindowForEachLoss) {
  Scenario scenario = Moving("switch:2,bw=100Gbps,lat=1us", {{0, 1}}, 200'000'000);
  scenario.fabric->cables[0].error_rate = 1e-3;
  const PacketActivity activity = ActivityOf(scenario);
  const auto losses = static_cast<double>(activity.links.at(0).drops);
  EXPECT_NEAR(losses, 1e-3 * activity.data_packets, 45);
  EXPECT_EQ(activity.data_packets - activity.retransmissions, 200'000);
  // A round trip is 51 packets, and some losses fall among those that are sent again anyway.
  EXPECT_NEAR(activity.retransmissions / losses, 50, 4);

  scenario.transport.rewind_chunk = 200'000;
  EXPECT_GT(ActivityOf(scenario).retransmissions, 2 * activity.retransmissions);
  scenario.fabric->cables[0].error_rate = 1;
  EXPECT_THAT(Simulated(scenario), IsBadInput("rank 0 gave up on a message to rank 1"));
}

TEST(Packet, TrafficGoesRoundALinkThatGoesDown) {
  Scenario scenario = Moving("ring:4,bw=8Gbps,lat=1us", {{0, 1}}, 1'000'000);
  scenario.transport.faults.link_down = {500'000, 4, 5};
  // After the timeout, 520 packets go the long way round, in windows of 9 that were sized for the short way.
  EXPECT_NEAR(WallTime(scenario), 500'000 + 1'000'000 + 520.0 / 9 * 5 * (2000 + 1036 + 48), 30'000);
  EXPECT_GT(Total(ActivityOf(scenario), &LinkCongestion::drops), 0);

  scenario.transport.faults.link_down = {0, 4, 5};
  EXPECT_EQ(Total(ActivityOf(scenario), &LinkCongestion::drops), 0);
  scenario.transport.faults.link_down = {500'000, 1, 5};
  EXPECT_THAT(Simulated(scenario), IsBadInput("after LINK_DOWN cuts link 1-5"));
}

TEST(Packet, ALongQueueIsNotTakenForALinkThatIsStillUp) {
  Scenario scenario = Moving("switch:5,bw=1Gbps,lat=1us", {{1, 0}, {2, 0}, {3, 0}, {4, 0}}, 2'000'000);
  scenario.transport.windowed = false;
  scenario.transport.faults.link_down = {3'000'000'000, 0, 5};
  Warnings warnings;
  ASSERT_OK_AND_ASSIGN(const Outcome outcome, RunSimulation(scenario, {}, warnings));
  EXPECT_EQ(outcome.packets->retransmissions, 0);
  EXPECT_THAT(warnings.list(), testing::ElementsAre(testing::HasSubstr("LINK_DOWN had no effect")));
}

TEST(Packet, AStalledNicPausesItsSwitch) {
  Scenario scenario = Moving("switch:2,bw=8Gbps,lat=1us", {{0, 1}}, 5'000'000);
  const Nanos undisturbed = WallTime(scenario);
  scenario.transport.faults.nic_stalls = 3;
  EXPECT_EQ(ActivityOf(scenario).links.at(3).paused_ns, 3 * 10'000);
  EXPECT_NEAR(WallTime(scenario), undisturbed + 3 * 10'000, 3 * 1036);
}

TEST(Packet, ADeadlockNamesItsCycle) {
  Scenario scenario = Moving("ring:5,bw=100Gbps,lat=1us", {{0, 2}, {1, 3}, {2, 4}, {3, 0}, {4, 1}}, 100'000'000);
  scenario.transport.windowed = false;
  scenario.transport.switching.buffer = kMiB;
  scenario.slow_links = {{5, 6, 4}};
  EXPECT_THAT(Simulated(scenario), IsBadInput("switch 5 -> 6 -> 7 -> 8 -> 9 -> 5"));
  scenario.transport.windowed = true;
  EXPECT_THAT(Simulated(scenario), IsOk());
}

// Alone on its path the delay stays low, however long the message lasts. ns-3 measures it from the start of the
// simulation, and slows to the least rate.
TEST(Packet, TimelyMeasuresTheRoundTrip) {
  Scenario scenario = Moving("switch:2,bw=100Gbps,lat=5us", {{0, 1}}, 20'000'000);
  scenario.transport.rate_control = RateControl::kTimely;
  EXPECT_NEAR(WallTime(scenario), 20'000 + 20'001 * 83.52, 10);
}

TEST(Packet, ANicKeepsTheOrderOfItsTurns) {
  // ns-3 gives 1,427,034 ns. Sending a queue pair that has waited to the end of the line gives 4% less.
  EXPECT_EQ(WallTime(ChunksOnATorus(Backend::kPacket)), 1'427'034);
}

TEST(FlowAgainstPackets, ChunksDriftApartOnATorus) {
  const Nanos packets = WallTime(ChunksOnATorus(Backend::kPacket));
  EXPECT_NEAR(WallTime(ChunksOnATorus(Backend::kFlow)), packets, 0.06 * packets);
}

TEST(FlowAgainstPackets, ASymmetricLoadStaysSymmetric) {
  for (const Backend backend : {Backend::kFlow, Backend::kPacket}) {
    Scenario scenario = ChunksOnATorus(backend);
    scenario.workload = MakeWorkload(64, {Chain({AllReduce(4 * kMiB), AllReduce(6 * kMiB), AllReduce(5 * kMiB)})});
    ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
    EXPECT_THAT(outcome.ranks, testing::Each(testing::Field(&RankOutcome::wall, outcome.ranks[0].wall)));
  }
}

std::vector<std::string> WarningsOfFlow(Scenario scenario) {
  scenario.backend = Backend::kFlow;
  Warnings warnings;
  EXPECT_THAT(RunSimulation(scenario, {}, warnings), IsOk());
  return warnings.list();
}

TEST(FlowAgainstPackets, WindowsStallWhenBothDirectionsQueue) {
  for (const double host_rate : {30e9, 40e9, 65e9, 400e9}) {
    SCOPED_TRACE(host_rate);
    Scenario scenario = Moving("switch:2", {{0, 1}, {1, 0}}, 8'000'000);
    scenario.fabric = Fabric{.is_switch = {false, false, true, true},
                             .cables = {{0, 2, host_rate, 14'000}, {1, 3, host_rate, 14'000}, {2, 3, 25e9, 5000}}};
    const Nanos packets = WallTime(scenario);
    scenario.backend = Backend::kFlow;
    EXPECT_NEAR(WallTime(scenario), packets, 0.1 * packets);
    EXPECT_THAT(WarningsOfFlow(scenario), testing::ElementsAre(testing::HasSubstr("queues in both directions")));
  }
}

TEST(FlowAgainstPackets, WarnsWhereQueuesWouldBringPauses) {
  Scenario scenario = Incast(4'000'000);
  EXPECT_THAT(WarningsOfFlow(scenario), testing::IsEmpty());
  EXPECT_EQ(Total(ActivityOf(scenario), &LinkCongestion::pauses), 0);
  scenario.transport.switching.buffer = 2 * kMiB;
  EXPECT_THAT(WarningsOfFlow(scenario), testing::ElementsAre(testing::HasSubstr("would queue for link 5-0")));
  EXPECT_GT(Total(ActivityOf(scenario), &LinkCongestion::pauses), 0);
}

TEST(FlowAgainstPackets, KnowsWhenItCannotFollow) {
  const auto is_unstable = [](AlgorithmKind algorithm, Nanos skew) {
    std::vector<Program> programs(16, Chain({Compute(1), AllReduce(4 * kMiB)}));
    programs[3] = Chain({Compute(1 + skew), AllReduce(4 * kMiB)});
    Scenario scenario = OnFabric("switch:16,bw=100Gbps", programs);
    UseEverywhere(algorithm, scenario.system);
    return Simulated(scenario)->unstable_rank.has_value();
  };
  EXPECT_TRUE(is_unstable(AlgorithmKind::kRing, 500'000));
  EXPECT_FALSE(is_unstable(AlgorithmKind::kRing, 0));
  EXPECT_FALSE(is_unstable(AlgorithmKind::kHalvingDoubling, 500'000));
}

TEST(PacketQueue, AgreesWithADequeWhileSharingItsBlocks) {
  Random random(1);
  packet::BlockPool pool;
  std::vector<packet::PacketQueue> queues(3, packet::PacketQueue(pool));
  std::vector<std::deque<uint32_t>> plain(3);
  for (uint32_t i = 0; i < 20'000; ++i) {
    const int64_t which = random.Below(3);
    if (plain[which].empty() || random.Chance(i % 1000 < 500 ? 0.7 : 0.3)) {
      packet::Packet packet;
      packet.sequence = plain[which].emplace_back(i);
      queues[which].Push(packet);
    } else {
      ASSERT_EQ(queues[which].Pop().sequence, plain[which].front());
      plain[which].pop_front();
    }
    std::deque<uint32_t> held;
    queues[which].ForEach([&](const packet::Packet& packet) { held.push_back(packet.sequence); });
    ASSERT_EQ(held, plain[which]);
    ASSERT_EQ(queues[which].empty(), held.empty());
  }
}

TEST(QueueHistory, KeepsEachPeakWithinItsSize) {
  QueueHistory history;
  history.Add({{{0, 499'999'999, 7, 2000}, {123'456'000, 123'456'000, 7, 9000}}});
  const std::vector<QueueHistory::Sample> samples = history.Samples();
  EXPECT_LE(samples.size(), QueueHistory::kMostSamples);
  EXPECT_EQ(samples.size(), 500'000'000 / history.interval());
  EXPECT_EQ(samples[123'456'000 / history.interval()].bytes, 9000);
  EXPECT_EQ(history.interval(), 4000);

  // Samples that fall into intervals that it has already make it no coarser.
  QueueHistory fine;
  fine.Add({{{0, 99'999'999, 7, 3000}}});
  for (int i = 0; i < 5; ++i) history.Append(fine, 0);
  EXPECT_EQ(history.interval(), 4000);
}

TEST(PacketProperties, BytesAreConservedNothingIsDroppedAndNoLinkPassesItsRate) {
  uint64_t pauses = 0;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const Scenario scenario = RandomTransfers(seed);
    ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
    EXPECT_EQ(Total(*outcome.packets, &LinkCongestion::drops), 0);
    pauses += Total(*outcome.packets, &LinkCongestion::pauses);

    // What a node takes in less what it sends, PFC frames aside.
    std::map<NodeId, double> surplus;
    for (const LinkOutcome& used : outcome.links) {
      EXPECT_LE(used.bytes / used.link.bytes_per_ns, outcome.critical_path.end());
      surplus[used.link.to] += used.bytes;
      surplus[used.link.from] -= used.bytes;
    }
    const EcmpRouter router(*scenario.fabric);
    for (const PauseRecord& frame : outcome.packets->pauses) {
      surplus[router.links()[frame.link].to] += 64;
      surplus[router.links()[frame.link].from] -= 64;
    }
    const Transport& transport = scenario.transport;
    for (const MessageRecord& message : outcome.packets->messages) {
      const Bytes packets = (message.bytes + transport.payload - 1) / transport.payload;
      const auto net =
          static_cast<double>(message.bytes + packets * transport.header_bytes() - packets * transport.ack_bytes());
      surplus[message.destination] -= net;
      surplus[message.source] += net;
    }
    EXPECT_THAT(surplus, testing::Each(testing::Pair(testing::_, 0)));
  }
  EXPECT_GT(pauses, 1000);
}

TEST(PacketProperties, EveryMessageSurvivesLoss) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Scenario scenario = RandomTransfers(seed);
    scenario.transport.ack_interval = seed % 2 == 0 ? 1 : 20'000;
    const uint64_t packets = ActivityOf(scenario).data_packets;
    scenario.transport.faults = {.loss = 0.01, .nic_stalls = seed % 3};
    if (seed % 5 == 0) scenario.transport.rewind_chunk = 40'000;
    const PacketActivity activity = ActivityOf(scenario);
    EXPECT_EQ(activity.data_packets - activity.retransmissions, packets);
  }
}

}  // namespace
}  // namespace orrery::cluster
