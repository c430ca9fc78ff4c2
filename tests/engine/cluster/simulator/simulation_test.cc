// Ranks and their operations: overlap, figures, stalls, and properties of random workloads.
#include <numeric>

#include "tests/engine/cluster/simulator/scenarios.h"
#include "tests/support/matchers.h"

namespace orrery::cluster {
namespace {

using testing::Contains;
using testing::HasSubstr;

// A message of m bytes takes 100 + m ns.
Scenario Small(uint32_t ranks, const std::vector<Program>& programs,
               const std::vector<std::vector<Rank>>& groups = {}) {
  Scenario scenario = OnGrid({{Wiring::kFullyConnected, ranks, 1, 100}}, programs, groups);
  scenario.system.endpoint_delay = 0;
  scenario.system.local_memory_bytes_per_second = 1e30;
  return scenario;
}

Nanos OnPath(const Outcome& outcome, const Op& op) { return outcome.critical_path.time_in(CriticalPath::KindOf(op)); }

TEST(Simulation, CommunicationOverlapsCompute) {
  const Scenario scenario =
      Small(2, {{{Compute(1000)}, {AllReduce(2000), {0}}, {Compute(1500), {0}}, {Compute(50), {1, 2}}}});
  ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
  EXPECT_EQ(outcome.ranks[1].wall, 1000 + 2200 + 50);
  EXPECT_EQ(outcome.ranks[1].compute, 2550);
  EXPECT_EQ(outcome.ranks[1].communication, 2200);
  EXPECT_EQ(OnPath(outcome, Compute(0)), 1050);
  EXPECT_EQ(OnPath(outcome, AllReduce(0)), 2200);
}

TEST(Simulation, AStreamTakesItsLowestReadyOperationFirst) {
  EXPECT_EQ(WallTime(Small(2, {{{Compute(1000)}, {Compute(10)}, {Send(1, 5000), {1}}}, {{Receive(0, 5000)}}})),
            1010 + 5100);
}

TEST(Simulation, TheCriticalPathCrossesToTheStragglerAndTheSender) {
  Scenario scenario = Small(3, {Chain({Compute(1000), AllReduce(0), Send(2, 400)}),
                                Chain({Compute(1000), AllReduce(0)}),
                                {{AllReduce(0)}, {Receive(0, 400)}, {Compute(7), {1}}}});
  scenario.rank_slowdown = {1, 9, 1};
  ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
  EXPECT_EQ(OnPath(outcome, Compute(0)), 9007);
  EXPECT_EQ(OnPath(outcome, Send(0, 0)), 500);
  EXPECT_EQ(outcome.collectives[0].last_start - outcome.collectives[0].first_start, 9000);
}

TEST(Simulation, RendezvousMakesASendWaitForItsReceive) {
  Scenario scenario = Small(2, {Chain({Send(1, 400)}), Chain({Compute(1000), Receive(0, 400)})});
  EXPECT_EQ(WallTime(scenario), 1000);
  scenario.system.rendezvous = true;
  EXPECT_EQ(WallTime(scenario), 1000 + 8292 + 500);
}

TEST(Simulation, RooflineTakesTheSlowerOfComputeAndMemory) {
  const auto time_of = [](double flops, Bytes bytes) {
    Op op = Compute(77);
    op.flops = flops;
    op.bytes = bytes;
    Scenario scenario = Small(2, {Chain({op, Compute(1)})});
    scenario.system.roofline = true;
    scenario.system.peak_flops = 0x1p40;
    scenario.system.local_memory_bytes_per_second = 0x1p30;
    return WallTime(scenario) - 1;
  };
  EXPECT_EQ(time_of(0x1p40, kMiB), 1'000'000'000);
  EXPECT_EQ(time_of(0x1p40, 4 * kGiB), 4'000'000'000);
  EXPECT_EQ(time_of(0x1p40, 0), 1'000'000'000);
  EXPECT_EQ(time_of(0, 0), 77);
}

TEST(Simulation, MarkersPassTheirDependenciesOnAtOnce) {
  EXPECT_EQ(WallTime(Small(2, {Chain({Op(), Compute(5), Op(), Op(), Compute(0)})})), 6);
}

TEST(Simulation, RemoteMemoryQueuesByItsSharing) {
  Scenario scenario = Small(4, {Chain({{.bytes = 900, .kind = OpKind::kMemory, .stream = kCommStream}})});
  using enum RemoteMemory::Sharing;
  for (const auto& [sharing, accesses] : {std::pair(kPerRank, 1), std::pair(kPerNode, 2), std::pair(kPool, 4)}) {
    scenario.remote_memory = {sharing, 2, 100, 1};
    EXPECT_EQ(WallTime(scenario), accesses * 1000);
  }
}

TEST(Simulation, ReplayKeepsRecordedTimesAndSendsNothing) {
  Op broadcast = Collective(CollectiveKind::kBroadcast, 1000);
  broadcast.duration = 42;
  Scenario scenario = Small(2, {Chain({broadcast, AllReduce(2000)})});
  EXPECT_EQ(WallTime(scenario), 1100 + 2200);
  scenario.conventions = Conventions::AstraSim();
  EXPECT_EQ(WallTime(scenario), 42 + 2200);
  scenario.system.replay_only = true;
  EXPECT_EQ(WallTime(scenario), 42 + 1);
  EXPECT_EQ(BytesOnLinks(scenario), 0);
}

TEST(Stalls, NameRanksThatDisagree) {
  const Program usual = Chain({AllReduce(64), AllReduce(1024)});
  EXPECT_THAT(
      Simulated(Small(4, {usual, usual, Chain({AllReduce(64), Compute(9), AllReduce(2048)}), usual})),
      IsBadInput("ranks disagree about collective 2 of group 'world': ranks 0-1, 3 started all_reduce of 1024 bytes"));
  EXPECT_THAT(Simulated(Small(2, {usual, Chain({Collective(CollectiveKind::kAllGather, 64)})})),
              IsBadInput("but rank 1 would start all_gather of 64 bytes (w.1.et: node 0)"));
  EXPECT_THAT(Simulated(Small(2, {usual, Chain({AllReduce(64)})})),
              IsBadInput("(w.0.et: node 1), but rank 1 finished without it"));
  EXPECT_THAT(Simulated(Small(2, {Chain({Collective(CollectiveKind::kBroadcast, 64)}), {}})),
              IsBadInput("rank 1 finished without it"));
}

TEST(Stalls, NameUnmatchedMessages) {
  EXPECT_THAT(Simulated(Small(2, {Chain({Send(1, 64, 7)}), {}})),
              IsBadInput("rank 0 sends 64 bytes with tag 7 to rank 1 (w.0.et: node 0), but rank 1 finished without a "
                         "matching receive"));
  EXPECT_THAT(Simulated(Small(2, {Chain({Send(1, 64, 7)}), Chain({Receive(0, 64, 8)})})),
              IsBadInput("rank 1 waits to receive 64 bytes with tag 8 from rank 0"));
  EXPECT_THAT(Simulated(Small(2, {Chain({Receive(1, 8), Send(1, 8)}), Chain({Receive(0, 8), Send(0, 8)})})),
              IsBadInput("rank 1 never reaches a matching send"));
}

TEST(Stalls, NameGroupsThatWaitForEachOther) {
  EXPECT_THAT(
      Simulated(Small(2, {Chain({AllReduce(8, 1), AllReduce(8, 2)}), Chain({AllReduce(8, 2), AllReduce(8, 1)})},
                      {{0, 1}, {0, 1}})),
      IsBadInput("group '1': rank 0 started all_reduce of 8 bytes (w.0.et: node 0), but rank 1 cannot reach it"));
}

std::vector<std::string> WarningsOf(const Scenario& scenario) {
  Warnings warnings;
  EXPECT_THAT(RunSimulation(scenario, {}, warnings), IsOk());
  return warnings.list();
}

TEST(Rescues, IndependentCollectivesMayBecomeReadyInAnyOrder) {
  const auto crossed = [](const Op& a, const Op& b) {
    return Small(2, {{{a}, {Compute(50)}, {b, {1}}}, {{b}, {Compute(50)}, {a, {1}}}}, {{0, 1}});
  };
  EXPECT_EQ(WallTime(crossed(AllReduce(200), AllReduce(400))), 400 + 600 + 50);
  EXPECT_THAT(WarningsOf(crossed(AllReduce(200), AllReduce(400))), Contains(HasSubstr("different orders")));
  EXPECT_THAT(WarningsOf(crossed(AllReduce(200), AllReduce(400, 1))), Contains(HasSubstr("ran two at once")));
}

TEST(Rescues, ChunksAdmittedInDifferentOrdersStillFinish) {
  const NetworkDimension ring{Wiring::kRing, 2, 50, 500};
  std::vector<Program> stragglers;
  for (const Nanos micros : {400, 1, 250, 30, 120, 333, 75, 5})
    stragglers.push_back(Chain({Compute(1000 * micros), AllReduce(16 * kMiB)}));
  Scenario scenario = OnGrid({ring, ring, ring}, stragglers);
  scenario.conventions = Conventions::AstraSim();
  scenario.system.splits = 4;
  const Nanos unlimited = WallTime(scenario);
  scenario.system.active_chunks = 1;
  EXPECT_THAT(WarningsOf(scenario), Contains(HasSubstr("all chunks active")));
  EXPECT_GT(WallTime(scenario), unlimited);
  EXPECT_LT(WallTime(scenario), 400'000 + 4 * (unlimited - 400'000));
}

TEST(Limits, EndARunPromptly) {
  Warnings warnings;
  const Scenario scenario = Small(64, {Chain({AllReduce(kMiB)})});
  EXPECT_THAT(RunSimulation(scenario, {.max_events = 1000}, warnings), IsOverLimit("send at least 8064 messages"));
  EXPECT_THAT(RunSimulation(scenario, {.max_events = 9000}, warnings), IsOverLimit("more than 9000 events"));
  EXPECT_THAT(Simulated(Small(4096, {Chain({Collective(CollectiveKind::kAllToAll, kGiB)})})), IsOverLimit("in flight"));
  EXPECT_THAT(Simulated(OnGrid({{Wiring::kRing, 2, 1e-9, 0}}, {Chain({AllReduce(kLargestOpBytes)})})),
              IsOverLimit("36 years"));

  const std::stop_source source;
  source.request_stop();
  EXPECT_THAT(RunSimulation(scenario, {.stop = source.get_token()}, warnings),
              FailsWith(absl::StatusCode::kCancelled, ""));
}

std::vector<double> Figures(const Outcome& outcome) {
  std::vector<double> figures;
  for (const RankOutcome& rank : outcome.ranks)
    figures.insert(figures.end(), {1.0 * rank.wall, 1.0 * rank.communication});
  for (const CollectiveOutcome& collective : outcome.collectives) figures.push_back(1.0 * collective.end);
  for (const LinkOutcome& link : outcome.links) figures.push_back(link.bytes);
  for (int kind = 0; kind < CriticalPath::kKindCount; ++kind)
    figures.push_back(1.0 * outcome.critical_path.time_in(kind));
  return figures;
}

TEST(Properties, ValidWorkloadsFinishAndShortcutsChangeNothing) {
  int runs_with_reuse = 0;
  for (uint32_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Scenario scenario = RandomScenario(seed);
    ASSERT_OK_AND_ASSIGN(const Outcome quick, Simulated(scenario));
    scenario.shortcuts = false;
    ASSERT_OK_AND_ASSIGN(const Outcome plain, Simulated(scenario));
    ASSERT_EQ(Figures(quick), Figures(plain));
    EXPECT_EQ(plain.reused_bursts, 0);
    runs_with_reuse += quick.reused_bursts > 0 ? 1 : 0;

    const bool shares_links = scenario.backend == Backend::kFlow
                                  ? !scenario.conventions.whole_ns_packets
                                  : !scenario.conventions.free_bandwidth && !scenario.congestion_aware;
    for (const LinkOutcome& used : plain.links) {
      EXPECT_TRUE(!shares_links || used.bytes <= 1.01 * used.link.bytes_per_ns * plain.critical_path.end());
    }
  }
  EXPECT_GT(runs_with_reuse, 100);
}

}  // namespace
}  // namespace orrery::cluster
