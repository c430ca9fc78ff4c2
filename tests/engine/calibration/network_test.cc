#include <cmath>

#include "absl/strings/ascii.h"
#include "engine/calibration/bandwidth_table.h"
#include "engine/calibration/calibration.h"
#include "engine/calibration/doubt.h"
#include "engine/simulate/simulate.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery::calibration {
namespace {

using testing::Contains;
using testing::DoubleNear;
using testing::HasSubstr;

absl::StatusOr<v1::CalibrateNetworkResult> Fit(const std::string& log, const std::string& collective = "",
                                               const std::vector<uint32_t>& worlds = {}) {
  v1::CalibrateNetworkRequest request;
  *request.add_logs() = InlineFile("log.txt", log);
  request.set_collective(collective);
  request.mutable_worlds()->Assign(worlds.begin(), worlds.end());
  MemoryJob job;
  return CalibrateNetwork(request, job.context());
}

// Each holds 1 KiB in 21.5 us and 64 MiB in 1000 us, on 4 ranks.
TEST(BenchmarkLog, ReadsEveryLayout) {
  const std::string ranks =
      "#  Rank  0 Group  0 Pid 1 on a device  0 [0x1] X\n#  Rank  1 Group  0 Pid 2 on a device  1 [0x2] X\n"
      "#  Rank  2 Group  0 Pid 3 on b device  0 [0x1] X\n#  Rank  3 Group  0 Pid 4 on b device  1 [0x2] X\n";
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): a log has several lines.
  const std::string logs[] = {
      "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 1\n" + ranks +
          "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
          "1024 256 float sum -1 21.50 0.05 0.07 0 30.0 0.03 0.05 0\n"
          "67108864 16777216 float sum -1 1000 67.11 100.66 0 999.0 67.18 100.76 0 2026-01-01 10:00:00\n",
      "[1,0]<stdout>: 1024 256 float sum 21.50 0.05 0.07 2e-07 30.0 0.03 0.05 2e-07\r\n"
      "[1,1]<stdout>:a:1:1 [0] NCCL INFO 12 coll channels\r\n"
      "[1,0]<stdout>:67108864 16777216 float sum 1000 67.11 100.66 2e-07 999.0 67.18 100.76 2e-07\r\n",
      " 0: 1024 256 float sum -1a:1:1 [0] NCCL INFO Launch mode Parallel\n 0:   21.50 0.05 0.07 N/A 30.0 0.03 0.05 "
      "N/A\n"
      " 0: 67108864 16777216 float 1000 67.11 100.66 N/A 999.0 67.18 100.76 N/A\n",
      "1024 256 float sum 0.0215 0.05 0.07 0e+00\n67108864 16777216 float sum 1.000 67.11 100.66 0e+00\n",
      "size,count,type,time,algbw,busbw,#wrong,time\n1024,256,float,21.5,0.05,0.07,0,30\n67108864,1,float,1000,67.11,"
      "100.66,0,9\n",
      "count,#wrong,in-place time,out-of-place time,busbw,size\n1,0,30,21.5,0.07,1024\n1,0,999,1000,100.66,67108864\n",
      "Run 7\n\nSize (KiB);Time (ms);BusBW (GB/s)\n1;0,0215;0,07\n65536;1,0;100,66\n",
      "size(B)\tcount\ttype\ttime(ns)\tbusbw(GB/s)\ttime(ns)\tbusbw(GB/"
      "s)\n1024\t256\tfloat\t21500\t0.07\t9\t0.1\n67108864\t1\tfloat\t1000000\t100.66\t9\t0.1\n",
      "numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong\n"
      "0,AllReduce,2,4,2,1,1024,float,sum,0,21.5,0.05,0.07,0\n0,AllReduce,2,4,2,1,1024,float,sum,1,30,0.03,0.05,0\n"
      "0,AllReduce,2,4,2,1,67108864,float,sum,0,1000,67.11,100.66,0\n",
      R"({"name": "AllReduce", "gpus": 4, "size": 1024, "inPlace": 0, "time": 21.5}
         {"name": "AllReduce", "gpus": 4, "size": 67108864, "inPlace": 0, "time": 1000})",
      R"({"args": ["./build/all_reduce_perf"], "config": {"ngpus": 2, "devices": [{"hostname": "a"}, {"hostname": "b"}]},
          "results": [{"size": 1024, "out_of_place": {"time": 21.5}, "in_place": {"time": 30}},
                      {"size": 67108864, "out_of_place": null, "in_place": {"time": 1000, "alg_bw": 67.11}}]})"};
  // NOLINTEND(bugprone-suspicious-missing-comma)
  for (const std::string& log : logs) {
    SCOPED_TRACE(log);
    ASSERT_OK_AND_ASSIGN(const v1::CalibrateNetworkResult result, Fit(log));
    ASSERT_EQ(result.tables_size(), 1);
    const v1::CollectiveCurve& curve = result.calibration().network().curves(0);
    EXPECT_EQ(curve.collective(), "all_reduce");
    EXPECT_EQ(curve.ranks(), 4);
    ASSERT_EQ(curve.points_size(), 2);
    EXPECT_EQ(curve.points(0).size_bytes(), 1024);
    EXPECT_DOUBLE_EQ(curve.points(0).time_us(), 21.5);
    EXPECT_DOUBLE_EQ(curve.points(1).time_us(), 1000);
    if (log.starts_with('{')) continue;
    ASSERT_OK_AND_ASSIGN(const v1::CalibrateNetworkResult upper, Fit(absl::AsciiStrToUpper(log)));
    EXPECT_EQ(upper.calibration().network().DebugString(), result.calibration().network().DebugString());
  }
}

TEST(BenchmarkLog, AsksForWhatItCannotKnow) {
  const std::string rows = "0 0 float 1.5 0.00 0.00 N/A\n1024 32 float 21.50 0.05 0.05 N/A\n";
  EXPECT_THAT(Fit(rows), IsBadInput("log.txt:1: the log does not name its collective; pass `collective`"));
  EXPECT_THAT(Fit(rows, "all_gather"), IsBadInput("pass `worlds`"));
  ASSERT_OK_AND_ASSIGN(const v1::CalibrateNetworkResult two,
                       Fit(rows + rows + "2048 64 float 22.", "all_gather", {8, 16}));
  EXPECT_EQ(two.tables(1).ranks(), 16);
  EXPECT_EQ(two.tables(1).rows(), 2);
  EXPECT_EQ(two.calibration().network().curves(0).points_size(), 1);
  EXPECT_THAT(two.warnings(), Contains(HasSubstr("log.txt:5: this row is incomplete")));
  EXPECT_THAT(Fit("67108864 1 float 1000 67.11 100.66 0\n", "all_gather", {4})->warnings(),
              Contains(HasSubstr("check `collective`")));
  EXPECT_THAT(Fit("hello\n"), IsBadInput("holds no results"));
  EXPECT_THAT(Fit("size,time\n8,fast\n"), IsBadInput("log.txt:2"));
  EXPECT_THAT(Fit("size,time\n8,-1\n"), IsBadInput("cannot have been measured"));
}

// Latency that grows with log2 of the ranks, and 50 GB/s of bus bandwidth between hosts or 400 within one.
double TrueNs(uint32_t ranks, double bytes) {
  const double moved = bytes * 2 * (ranks - 1) / ranks;
  return ranks <= 8 ? 8000 + moved / 400 : 12'000 * (std::log2(ranks) - 2) + moved / 50;
}

CurveSet Measured(std::initializer_list<uint32_t> worlds) {
  std::vector<Curve> curves;
  for (const uint32_t ranks : worlds) {
    std::vector<Sample> samples;
    for (Bytes bytes = 8; bytes <= kGiB; bytes *= 8)
      samples.push_back({static_cast<double>(bytes), TrueNs(ranks, bytes)});
    curves.emplace_back(Curve::Key{CollectiveKind::kAllReduce, false, ranks, ranks / 8}, samples);
  }
  return CurveSet(std::move(curves));
}

TEST(CurveSet, ExtendsToOtherSizesRanksAndKinds) {
  const CurveSet curves = Measured({8, 16, 64});
  for (const uint32_t ranks : {8, 16, 32, 64, 1024}) {
    for (const double bytes : {1.0, 3000.0, 5e6, 7e10}) {
      EXPECT_NEAR(curves.Time({CollectiveKind::kAllReduce, ranks, ranks, bytes}) / TrueNs(ranks, bytes), 1, 0.03)
          << ranks << " " << bytes;
    }
  }
  EXPECT_NEAR(curves.Time({CollectiveKind::kAllGather, 64, 64, 5e9}) / TrueNs(64, 5e9), 0.5, 0.001);
  // Eight ranks, one on each host, have one of its eight NICs each.
  EXPECT_NEAR(curves.Time({CollectiveKind::kAllReduce, 8, 57, 1e9}) / (1e9 * 1.75 / (50.0 / 8)), 1, 0.01);
}

// Each step of a ring moves one rank's block.
TEST(CurveSet, GivesAnAllGatherAStepForEachRank) {
  const auto ring_ns = [](uint32_t ranks, double bytes) { return (ranks - 1) * (8000 + bytes / ranks / 40); };
  std::vector<Sample> samples;
  for (int power = 9; power <= 30; ++power) samples.push_back({std::exp2(power), ring_ns(32, std::exp2(power))});
  const CurveSet curves({Curve({CollectiveKind::kAllGather, false, 32, 8}, samples)});
  for (const uint32_t ranks : {12, 512, 2160}) {
    for (const double bytes : {1e5, 2e7, 1e9}) {
      const Message message{CollectiveKind::kReduceScatter, ranks, ranks, bytes};
      EXPECT_NEAR(curves.Time(message) / ring_ns(ranks, bytes), 1, 1e-6) << ranks << " " << bytes;
    }
  }
}

TEST(CurveSet, NeverGivesAStridedGroupTheCurveOfOneHost) {
  v1::SimulateRequest request;
  request.mutable_model()->set_dimensions("hidden=1024,heads=16,layers=2");
  request.mutable_model()->mutable_layout()->set_tp(8);
  request.mutable_model()->mutable_layout()->set_dp(2);
  CurveMessages& curves = *request.add_calibrations()->mutable_record()->mutable_network()->mutable_curves();
  Measured({8}).CopyTo(curves);
  MemoryJob job;
  EXPECT_THAT(simulate::Simulate(request, job.context()), IsBadInput("ranks 0, 8 are on different hosts"));

  Measured({16}).CopyTo(curves);
  ASSERT_OK_AND_ASSIGN(const v1::SimulateResult result, simulate::Simulate(request, job.context()));
  ASSERT_EQ(result.collectives_size(), 2);
  EXPECT_GT(result.collectives(0).bus_gb_per_s(), 200);
  EXPECT_NEAR(result.collectives(1).bus_gb_per_s(), 50.0 / 8, 0.1);
  // Two neighbours on either side of a host's edge.
  EXPECT_TRUE(Measured({8, 16}).SpansHosts(MessageAmong(CollectiveKind::kAllReduce, std::array{7U, 8U}, 1, 8)));
}

TEST(NetworkCalibration, RefusesLogsThatDisagreeAndAveragesNoise) {
  const auto table = [](int small_us, int large_us) {
    return absl::StrCat("1024,", small_us, "\n4096,", small_us, "\n8192,", small_us, "\n16384,", small_us,
                        "\n16777216,", large_us, "\n33554432,", 2 * large_us, "\n67108864,", 4 * large_us, "\n");
  };
  const std::string first = "size,time\n" + table(20, 1000);
  EXPECT_THAT(Fit(first + table(20, 4000), "reduce", {4}), IsBadInput("log.txt:2 and log.txt:9 disagree"));
  EXPECT_THAT(Fit(first + table(50, 1000), "reduce", {4}), IsBadInput("2.5 times as long"));
  EXPECT_DOUBLE_EQ(Fit(first + table(24, 1100), "reduce", {4})->calibration().network().curves(0).points(0).time_us(),
                   22);
}

TEST(CurveSet, KeepsABumpOnlyOnTheRanksThatShowedIt) {
  const CurveSet curves(
      {Curve({CollectiveKind::kAllReduce, false, 16, 2}, {{1e3, 1e4}, {1e6, 9e5}, {2e6, 1e5}, {1e9, 2e7}})});
  EXPECT_DOUBLE_EQ(curves.Time({CollectiveKind::kAllReduce, 16, 16, 1e6}), 9e5);
  EXPECT_LT(curves.Time({CollectiveKind::kAllReduce, 32, 32, 1e6}), 2e5);
}

TEST(Doubt, GrowsWithTheDistanceFromTheMeasurement) {
  const CurveSet curves = Measured({32});
  const auto high = [&](uint32_t ranks, double bytes) {
    return Doubt(curves, {CollectiveKind::kAllReduce, ranks, ranks, bytes}).high();
  };
  EXPECT_LT(high(32, 2 * kMiB), high(64, 2 * kMiB));
  EXPECT_LT(high(64, 2 * kMiB), high(256, 2 * kMiB));
  EXPECT_GT(high(256, 2 * kMiB), 2);
  EXPECT_LT(high(256, kGiB), 1.1);
  EXPECT_GT(Doubt(Measured({8}), {CollectiveKind::kAllReduce, 16, 16, kGiB}).high(), 4);
}

TEST(NetworkCalibration, ScoresOnSizesThatItHasNotSeen) {
  // The middle time is twice what its neighbours suggest.
  EXPECT_THAT(Fit("size,time\n100,10\n200,40\n300,30\n", "broadcast", {2})->held_out_error(), DoubleNear(0.5, 1e-9));

  v1::SimulateRequest request;
  request.mutable_collective()->set_kind("barrier");
  request.mutable_collective()->set_world(2);
  v1::CollectiveCurve& edited = *request.add_calibrations()->mutable_record()->mutable_network()->add_curves();
  edited.set_collective("all_reduce");
  edited.set_ranks(2);
  edited.add_points()->set_time_us(NAN);
  MemoryJob job;
  EXPECT_THAT(simulate::Simulate(request, job.context()), IsBadInput("curve 1: 0 bytes in nan us"));
}

TEST(LinkCalibration, DividesByHopsAndChecksTheResult) {
  v1::CalibrateLinkRequest request;
  request.set_latency_ns(25'000);
  request.set_overhead_ns(5'000);
  MemoryJob job;
  EXPECT_THAT(simulate::CalibrateLink(request, job.context()), IsBadInput("give `hops`"));
  request.mutable_fabric()->set_spec("switch:2");
  ASSERT_OK_AND_ASSIGN(const v1::CalibrateLinkResult result, simulate::CalibrateLink(request, job.context()));
  EXPECT_EQ(result.hops(), 2);
  EXPECT_EQ(result.link_latency_us(), 10);
  // Two ring steps of two links each, after what NCCL itself needs.
  EXPECT_NEAR(result.predicted_us() - 25, 4 * (10 - result.reproducing_latency_us()), 0.1);
  request.set_reproduce(true);
  MemoryJob second;
  ASSERT_THAT(simulate::CalibrateLink(request, second.context()), IsOk());
  v1::SimulateRequest check;
  *check.mutable_collective() = result.collective();
  *check.mutable_fabric()->mutable_file() = InlineFile("topology.txt", second.artifacts().at("topology.txt"));
  EXPECT_NEAR(simulate::Simulate(check, second.context())->wall_ns(), 20'000, 20);
}

TEST(LinkCalibration, TakesTheDiagonalOfTheOneWayTable) {
  const std::string table =
      "Device: 0,  AMD EPYC Processor\nDevice: 1,  AMD Radeon,  GPU-1\nInter-Device Access\n\nD/D 0 1 2\n0 1 1 1\n1 1 "
      "1 1\n"
      "Unidirectional copy peak bandwidth GB/s\n\nD/D 0 1 2\n\n0 30 14 14\n\n1 14 500 N/A\n\n2 14 N/A 600\n"
      "Bidirectional copy peak bandwidth GB/s\nD/D 0 1 2\n1 28 900 28\n";
  EXPECT_THAT(ReadLocalBandwidth("t", table), IsOkAndHolds(550));
  EXPECT_THAT(ReadLocalBandwidth("t", "D/D 1 2\n1 500\n"), IsBadInput("t:2: the row has 1 figure for 2 devices"));
  EXPECT_THAT(ReadLocalBandwidth("t", "D/D 1\n1 N/A\n"), IsBadInput("has no table"));
}

}  // namespace
}  // namespace orrery::calibration
