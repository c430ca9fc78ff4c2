// The packet network's shortcuts and threads, against moving every packet on one thread.
#include <algorithm>
#include <map>
#include <random>

#include "absl/strings/str_format.h"
#include "tests/engine/cluster/simulator/packet_scenarios.h"
#include "tests/support/matchers.h"

namespace orrery::cluster {
namespace {

struct Transfer {
  Rank from;
  Rank to;
  Bytes bytes;
  Nanos start = 0;
};

Scenario Scheduled(const std::string& spec, const std::vector<Transfer>& transfers) {
  std::vector<Program> programs(OnFabric(spec, {{}}).workload.world());
  int32_t tag = 0;
  for (const Transfer& transfer : transfers) {
    Program& sender = programs[transfer.from];
    ++tag;
    sender.push_back({Compute(transfer.start + 1)});
    // On no stream, so that none waits for another.
    sender.back().op.stream = kNoStream;
    sender.push_back({Send(transfer.to, transfer.bytes, tag), {static_cast<OpIndex>(sender.size() - 1)}});
    sender.back().op.stream = kNoStream;
    programs[transfer.to].push_back({Receive(transfer.from, transfer.bytes, tag)});
  }
  Scenario scenario = OnFabric(spec, programs);
  scenario.backend = Backend::kPacket;
  return scenario;
}

Scenario Plain(Scenario scenario) {
  scenario.shortcuts = false;
  return scenario;
}

double SkippedShare(const Outcome& outcome) {
  return static_cast<double>(outcome.skipped_packets) / static_cast<double>(outcome.packets->data_packets);
}

// Every time and count but that of marks, by name.
std::map<std::string, double> FiguresOf(const Outcome& outcome) {
  const PacketActivity& activity = *outcome.packets;
  std::map<std::string, double> figures = {{"wall", outcome.critical_path.end()},
                                           {"packets", activity.data_packets},
                                           {"pauses", Total(activity, &LinkCongestion::pauses)},
                                           {"paused", Total(activity, &LinkCongestion::paused_ns)},
                                           {"frames", activity.pauses.size()}};
  for (const MessageRecord& message : activity.messages) {
    figures[absl::StrFormat("%d bytes from %d to %d", message.bytes, message.source, message.destination)] +=
        static_cast<double>(message.duration);
  }
  for (const LinkOutcome& used : outcome.links)
    figures[absl::StrFormat("bytes on %d-%d", used.link.from, used.link.to)] = used.bytes;
  return figures;
}

double MarksOf(const Outcome& outcome) { return static_cast<double>(Total(*outcome.packets, &LinkCongestion::marks)); }

// Marks are drawn one by one, and a jump counts their expected number.
double MarkNoise(const Outcome& outcome) { return 4 * std::sqrt(MarksOf(outcome) + 1); }

void ExpectIdentical(const Outcome& a, const Outcome& b) {
  EXPECT_EQ(MarksOf(a), MarksOf(b));
  EXPECT_EQ(FiguresOf(a), FiguresOf(b));
  EXPECT_EQ(a.ranks, b.ranks);
  EXPECT_EQ(a.packets->queued_byte_ns, b.packets->queued_byte_ns);
  EXPECT_EQ(Total(*a.packets, &LinkCongestion::peak_queue), Total(*b.packets, &LinkCongestion::peak_queue));
}

// Each figure is within 1% of the plain loop's, or of the range that this has when latencies move by a nanosecond.
void ExpectLikePlain(const Scenario& scenario, const Outcome& quick) {
  constexpr uint32_t kMostDraws = 64;
  const auto figures = [](const Outcome& outcome) {
    std::map<std::string, double> all = FiguresOf(outcome);
    all["marks"] = MarksOf(outcome);
    return all;
  };
  std::vector<std::map<std::string, double>> draws = {figures(*Simulated(Plain(scenario)))};
  for (const auto& [name, value] : figures(quick)) {
    if (name == "marks" && std::fabs(value - draws[0].at(name)) < MarkNoise(quick)) continue;
    double least = draws[0].at(name);
    double most = least;
    for (uint32_t draw = 1; draw < kMostDraws && (value < 0.99 * least || value > 1.01 * most); ++draw) {
      if (draw == draws.size()) {
        Scenario nudged = Redrawn(Plain(scenario), draw);
        nudged.seed = 0;
        draws.push_back(figures(*Simulated(nudged)));
      }
      least = std::min(least, draws[draw].at(name));
      most = std::max(most, draws[draw].at(name));
    }
    EXPECT_THAT(value, testing::AllOf(testing::Ge(0.99 * least), testing::Le(1.01 * most))) << name;
  }
}

TEST(SteadyStates, ALongMessageTakesItsClosedFormInFewEvents) {
  const Scenario scenario = Moving("switch:2,bw=400Gbps,lat=1us", {{0, 1}}, 10'000'000'000);
  ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
  EXPECT_NEAR(outcome.critical_path.end(), 4000 + 10'000'001 * 20.72, 100);
  EXPECT_EQ(outcome.packets->data_packets, 10'000'000);
  EXPECT_EQ(BytesOnLinks(scenario), 2e7 * (1036 + 48));
  EXPECT_LT(outcome.events, 400'000);
}

TEST(SteadyStates, AreSkippedUnderEveryRateControl) {
  for (const RateControl control : kControls) {
    SCOPED_TRACE(static_cast<int>(control));
    Scenario scenario = Moving("switch:3,bw=100Gbps,lat=500ns", {{0, 1}, {1, 2}, {2, 0}}, 300'000'000);
    scenario.transport.rate_control = control;
    ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
    EXPECT_GT(SkippedShare(outcome), control == RateControl::kHpccPint ? 0 : 0.8);
    ExpectLikePlain(scenario, outcome);
  }
}

TEST(SteadyStates, CarryMarksPausesAndQueuesForward) {
  Scenario scenario = Moving("switch:4,bw=100Gbps,lat=200ns", {{1, 0}, {2, 0}, {3, 0}}, 800'000'000);
  scenario.transport.windowed = false;
  scenario.transport.switching.buffer = 256 * kKiB;
  scenario.transport.switching.ecn_low = {{100e9, 10}};
  scenario.transport.switching.ecn_high = {{100e9, 100}};
  ASSERT_OK_AND_ASSIGN(const Outcome quick, Simulated(scenario));
  EXPECT_GT(SkippedShare(quick), 0.7);
  const PacketActivity plain = ActivityOf(Plain(scenario));
  for (const auto count : {&LinkCongestion::marks, &LinkCongestion::pauses}) {
    EXPECT_GT(Total(plain, count), 10'000);
    EXPECT_NEAR(Total(*quick.packets, count), Total(plain, count), 0.01 * Total(plain, count));
  }
  const LinkCongestion& link = plain.links.at(1);
  EXPECT_NEAR(quick.packets->links.at(1).queued_byte_ns, link.queued_byte_ns, 0.01 * link.queued_byte_ns);
  EXPECT_NEAR(quick.packets->queues.Samples().size(), plain.queues.Samples().size(), 100);

  // In the log, each link's pauses and their ends still alternate.
  std::vector<PauseRecord> log = quick.packets->pauses;
  std::ranges::stable_sort(log, {}, &PauseRecord::time);
  std::map<LinkId, bool> paused;
  for (const PauseRecord& frame : log) ASSERT_NE(std::exchange(paused[frame.link], frame.paused), frame.paused);
}

TEST(SteadyStates, AMessageThatJoinsEndsTheJump) {
  // The first is alone for 20 ms, and the second then has half of the link.
  const Scenario scenario =
      Scheduled("switch:3,bw=100Gbps,lat=1us", {{1, 0, 900'000'000}, {2, 0, 100'000'000, 20'000'000}});
  ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
  EXPECT_GT(SkippedShare(outcome), 0.8);
  EXPECT_NEAR(outcome.packets->messages.at(0).duration, 2 * 100'000 * 82.88, 10'000);
  EXPECT_NEAR(outcome.critical_path.end(), 1'000'000 * 82.88, 10'000);
}

TEST(SteadyStates, GroupsComeApartAsFlowsEnd) {
  // The third joins the other two for a moment. Short messages then keep disturbing the second, but not the first.
  std::vector<Transfer> transfers = {{0, 1, 500'000'000}, {2, 3, 500'000'000}, {0, 3, 10'000}};
  for (Nanos start = 0; start < 40'000'000; start += 20'000) transfers.push_back({4, 3, 1000, start});
  const Scenario scenario = Scheduled("switch:5,bw=100Gbps,lat=1us", transfers);
  ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
  EXPECT_NEAR(SkippedShare(outcome), 0.5, 0.03);
  ExpectLikePlain(scenario, outcome);
}

TEST(SteadyStates, ARateThatWaitsForItsTimerIsNotSettled) {
  Scenario scenario = Scheduled("switch:3,bw=100Gbps,lat=200ns", {{1, 0, 400'000'000}, {2, 0, 2'000'000}});
  scenario.transport.rate_control = RateControl::kDcqcn;
  scenario.transport.windowed = false;
  scenario.transport.tuning.rise_interval_us = 3000;
  ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
  EXPECT_GT(Total(*outcome.packets, &LinkCongestion::marks), 0);
  EXPECT_NEAR(outcome.critical_path.end(), WallTime(Plain(scenario)), 0.002 * outcome.critical_path.end());
}

TEST(SteadyStates, DctcpForgetsOldMarksDuringAJump) {
  Scenario scenario = Scheduled("switch:3,bw=25Gbps,lat=500ns", {{1, 0, 200'000'000}, {2, 0, 2'000'000, 50'000'000}});
  scenario.transport.rate_control = RateControl::kDctcp;
  scenario.transport.windowed = false;
  ASSERT_OK_AND_ASSIGN(const Outcome quick, Simulated(scenario));
  EXPECT_GT(SkippedShare(quick), 0.8);
  // An alpha that is still high would cut sooner, and keep the queue lower.
  const Bytes peak = ActivityOf(Plain(scenario)).links.at(1).peak_queue;
  EXPECT_NEAR(quick.packets->links.at(1).peak_queue, peak, 0.02 * peak);
}

// A few long messages that come and go, under the settings of RandomTransfers().
Scenario RandomLongTransfers(uint32_t seed) {
  std::mt19937 dice(seed);
  const char* const specs[] = {"switch:6,bw=25Gbps,lat=500ns", "fattree:12,radix=4,bw=25Gbps,lat=200ns",
                               "mesh:6,bw=10Gbps,lat=300ns,host-bw=25Gbps"};
  Transport transport = RandomTransfers(seed).transport;
  transport.payload = 1000;
  transport.windowed = dice() % 4 != 0;
  transport.ack_interval = dice() % 5 == 0 ? 3000 : 1;
  std::vector<Transfer> transfers(2 + dice() % 3);
  for (Transfer& transfer : transfers) {
    const Rank from = dice() % 6;
    transfer = {from, static_cast<Rank>((from + 1 + dice() % 5) % 6),
                static_cast<Bytes>(20'000'000 + dice() % 80'000'000),
                static_cast<Nanos>(dice() % 2 == 0 ? 0 : dice() % 10'000'000)};
  }
  Scenario scenario = Scheduled(specs[dice() % std::size(specs)], transfers);
  scenario.transport = transport;
  return scenario;
}

TEST(ShortcutProperties, LongFlowsStayWithinOnePerCentOrTheSpread) {
  constexpr uint32_t kCases = 48;
  double skipped = 0;
  for (uint32_t seed = 0; seed < kCases; ++seed) {
    SCOPED_TRACE(seed);
    const Scenario scenario = RandomLongTransfers(seed);
    ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
    ExpectLikePlain(scenario, outcome);
    skipped += SkippedShare(outcome) / kCases;
  }
  EXPECT_GT(skipped, 0.5);
}

// Long chunks by dimension, whose result turns on a nanosecond.
TEST(ShortcutProperties, JumpsOfWholePeriodsChangeNoTime) {
  const char* const specs[] = {"torus:2x2,bw=25Gbps,lat=300ns,host-bw=50Gbps", "fattree:8,radix=4,bw=25Gbps,lat=200ns",
                               "twisted-torus:4x2,bw=10Gbps,lat=500ns,host-bw=25Gbps", "switch:4,bw=25Gbps,lat=500ns"};
  constexpr uint32_t kRuns = 24;
  double skipped = 0;
  for (uint32_t seed = 0; seed < kRuns; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 dice(seed);
    const auto bytes = static_cast<Bytes>(10'000'000 + dice() % 10'000'000);
    const auto skew = static_cast<Nanos>(dice() % 2 == 0 ? 0 : dice() % 3'000'000);
    Scenario scenario = OnFabric(specs[seed % std::size(specs)],
                                 {Chain({Compute(1), AllReduce(bytes)}), Chain({Compute(1 + skew), AllReduce(bytes)})});
    scenario.backend = Backend::kPacket;
    scenario.system.splits = scenario.system.active_chunks = 1 + dice() % 3;
    if (dice() % 2 == 0) scenario.conventions = Conventions::AstraSim();
    if (dice() % 2 == 0) UseEverywhere(AlgorithmKind::kHalvingDoubling, scenario.system);
    scenario.transport.rate_control = dice() % 3 == 0 ? RateControl::kDcqcn : RateControl::kNone;
    scenario.transport.ack_interval = dice() % 4 == 0 ? 2000 : 1;
    Warnings warnings;
    ASSERT_OK_AND_ASSIGN(const Outcome quick, RunSimulation(scenario, {.threads = 2}, warnings));
    ASSERT_OK_AND_ASSIGN(const Outcome plain, Simulated(Plain(scenario)));
    EXPECT_EQ(FiguresOf(quick), FiguresOf(plain));
    EXPECT_NEAR(MarksOf(quick), MarksOf(plain), MarkNoise(plain));
    EXPECT_EQ(quick.events, Simulated(scenario)->events);
    skipped += SkippedShare(quick) / kRuns;
  }
  EXPECT_GT(skipped, 0.4);
}

TEST(Transients, StepsOfARingAreSimulatedOnce) {
  Scenario scenario = OnFabric("switch:8,bw=100Gbps,lat=1us", {Chain({AllReduce(4 * kMiB)})});
  scenario.backend = Backend::kPacket;
  ASSERT_OK_AND_ASSIGN(const Outcome outcome, Simulated(scenario));
  EXPECT_EQ(outcome.reused_transients, 2 * 7 - 1);
  ExpectIdentical(outcome, *Simulated(Plain(scenario)));
}

TEST(Transients, EqualGroupsElsewhereFollowTheFirstUntilTheyAreDisturbed) {
  std::vector<Transfer> transfers;
  for (Rank first = 0; first < 12; first += 3) {
    for (const Rank from : {first + 1, first + 2}) transfers.push_back({from, first, 1'000'000, 500 * first});
  }
  const auto reused = [&](std::vector<Transfer> more) {
    more.insert(more.begin(), transfers.begin(), transfers.end());
    const Scenario scenario = Scheduled("switch:13,bw=100Gbps,lat=1us", more);
    const Outcome outcome = *Simulated(scenario);
    ExpectIdentical(outcome, *Simulated(Plain(scenario)));
    return outcome.reused_transients;
  };
  EXPECT_EQ(reused({}), 3);
  EXPECT_EQ(reused({{12, 6, 5000, 90'000}}), 2);
  EXPECT_EQ(reused({{12, 0, 5000, 90'000}}), 0);
}

TEST(ShortcutProperties, ReplayedBurstsAndTransientsChangeNothing) {
  uint64_t bursts = 0;
  uint64_t transients = 0;
  for (uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    Scenario scenario = RandomScenario(seed);
    if (!scenario.fabric) continue;
    scenario.backend = Backend::kPacket;
    scenario.transport.rate_control = kControls[seed % std::size(kControls)];
    ASSERT_OK_AND_ASSIGN(const Outcome quick, Simulated(scenario));
    ExpectIdentical(quick, *Simulated(Plain(scenario)));
    bursts += quick.reused_bursts;
    transients += quick.reused_transients;
  }
  EXPECT_GT(bursts, 10);
  EXPECT_GT(transients, 100);
}

// Few kinds of message at few times, so that equal groups form, overlap and are disturbed.
TEST(ShortcutProperties, DisturbedTransientsChangeNothing) {
  uint64_t transients = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 dice(seed);
    std::vector<Transfer> transfers;
    for (int group = 0; group < 10; ++group) {
      const Rank to = dice() % 22;
      const auto start = static_cast<Nanos>(dice() % 8 * 9001);
      for (Rank from = to + 1 + dice() % 2; from > to; --from)
        transfers.push_back({from, to, 100'000 << (from - to), start});
    }
    Scenario scenario =
        Scheduled(seed % 2 == 0 ? "switch:24,bw=100Gbps,lat=1us" : "fattree:24,radix=8,lat=300ns", transfers);
    scenario.transport = RandomTransfers(seed).transport;
    scenario.transport.switching.buffer *= seed % 3 == 0 ? 4 : 64;
    ASSERT_OK_AND_ASSIGN(const Outcome quick, Simulated(scenario));
    ExpectIdentical(quick, *Simulated(Plain(scenario)));
    transients += quick.reused_transients;
  }
  EXPECT_GT(transients, 100);
}

TEST(ShortcutProperties, ThreadsChangeNothing) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Scenario scenario = OnFabric(seed % 2 == 0 ? "fattree:32,radix=8,oversub=2,lat=3us" : "fattree:32,radix=16,lat=2us",
                                 {Chain({Collective(CollectiveKind::kAllToAll, kMiB), AllReduce(2 * kMiB)})});
    UseEverywhere(AlgorithmKind::kDirect, scenario.system);
    if (seed % 3 == 0) scenario = RandomLongTransfers(seed);
    scenario.backend = Backend::kPacket;
    if (seed % 3 != 0) scenario.transport = RandomTransfers(seed).transport;
    if (seed % 3 == 1) scenario.transport.switching.ecn_low = {{400e9, 5}};
    if (seed % 6 == 2) scenario.transport.faults = {.loss = 1e-4, .nic_stalls = 1};
    ASSERT_OK_AND_ASSIGN(const Outcome one, Simulated(scenario));
    Warnings warnings;
    ASSERT_OK_AND_ASSIGN(const Outcome many,
                         RunSimulation(scenario, {.threads = 2 + static_cast<int>(seed % 5)}, warnings));
    ExpectIdentical(one, many);
    EXPECT_EQ(one.events, many.events);
    const auto logs = [](const PacketActivity& activity) {
      std::vector<int64_t> numbers;
      for (const MessageRecord& m : activity.messages)
        numbers.insert(numbers.end(), {m.source, m.destination, m.start});
      for (const PauseRecord& pause : activity.pauses) numbers.insert(numbers.end(), {pause.time, pause.link});
      for (const auto& peak : activity.queues.Samples())
        numbers.insert(numbers.end(), {peak.time, peak.link, peak.bytes});
      return numbers;
    };
    EXPECT_TRUE(logs(*one.packets) == logs(*many.packets));
  }
}

}  // namespace
}  // namespace orrery::cluster
