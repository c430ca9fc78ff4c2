#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "engine/cluster/fabric/domains.h"
#include "engine/cluster/fabric/generate.h"
#include "engine/cluster/nccl/double_tree.h"
#include "engine/simulate/simulate.h"
#include "google/protobuf/text_format.h"
#include "tests/engine/cluster/simulator/scenarios.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery::cluster {
namespace {

// `rest` is in protobuf's text format.
absl::StatusOr<v1::SimulateResult> TryCall(const std::string& kind, Bytes size, uint32_t world,
                                           const std::string& rest) {
  v1::SimulateRequest request;
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(rest, &request));
  request.mutable_collective()->set_kind(kind);
  request.mutable_collective()->set_size_bytes(size);
  request.mutable_collective()->set_world(world);
  MemoryJob job;
  return simulate::Simulate(request, job.context());
}

v1::CollectiveTimes Call(const std::string& kind, Bytes size, uint32_t world, const std::string& rest) {
  const absl::StatusOr<v1::SimulateResult> result = TryCall(kind, size, world, rest);
  EXPECT_THAT(result, IsOk()) << rest;
  return result.ok() ? result->collectives(0) : v1::CollectiveTimes();
}

std::string Preset(const std::string& name) { return absl::StrCat("cluster { preset: '", name, "' } "); }
std::string Generated(const std::string& spec) { return absl::StrCat("fabric { spec: '", spec, "' } "); }
std::string Chosen(const v1::CollectiveTimes& call) { return absl::StrCat(call.algorithm(), " ", call.protocol()); }

TEST(DoubleTree, SpansAllMembersAndIsComplementary) {
  for (uint32_t count = 2; count < 200; ++count) {
    std::vector<int> children(count);
    for (const bool second : {false, true}) {
      int roots = 0;
      for (uint32_t member = 0; member < count; ++member) {
        const std::optional<uint32_t> parent = nccl::ParentInDoubleTree(member, count, second);
        ++(parent ? children.at(*parent) : roots);
        uint32_t depth = 0;
        for (auto at = parent; at && depth <= count; at = nccl::ParentInDoubleTree(*at, count, second)) ++depth;
        ASSERT_LE(depth, nccl::DoubleTreeDepth(count)) << count;
      }
      ASSERT_EQ(roots, 1) << count;
    }
    ASSERT_LE(std::ranges::max(children), 2) << count;
  }
}

// Each rank sends its data twice, however deep the trees are.
TEST(DoubleTree, PipelinesByDimensionToo) {
  for (const int ranks : {12, 24, 48}) {
    Scenario scenario = OnFabric(absl::StrCat("switch:", ranks, ",bw=400Gbps"), {Chain({AllReduce(kGiB)})});
    UseEverywhere(AlgorithmKind::kDoubleBinaryTree, scenario.system);
    scenario.system.splits = 4;
    EXPECT_THAT(static_cast<double>(WallTime(scenario)) / (2.0 * kGiB / 50),
                testing::AllOf(testing::Gt(1), testing::Lt(1.3)))
        << ranks;
  }
}

// Figures of public nccl-tests runs, in microseconds. The constants were not fitted to the last.
TEST(Nccl, ComesNearMeasuredTimes) {
  const std::tuple<const char*, const char*, uint32_t, Bytes, double> measured[] = {
      {"dgx-a100", "all_reduce", 8, 512 * kMiB, 4226}, {"dgx-h100", "all_reduce", 8, 2 * kKiB, 15.7},
      {"dgx-h100", "all_gather", 8, 512 * kMiB, 1402}, {"dgx-h100", "all_reduce", 16, 32 * kMiB, 274},
      {"dgx-b200", "all_to_all", 8, 128 * kMiB, 237},  {"gb200-nvl72", "all_reduce", 144, 16 * kGiB, 42'070},
      {"mi300x", "all_reduce", 8, 2 * kGiB, 11'940},   {"dgx-h100", "all_reduce", 2048, kKiB, 165}};
  for (const auto& [preset, kind, ranks, size, micros] : measured) {
    ASSERT_OK_AND_ASSIGN(const v1::SimulateResult result, TryCall(kind, size, ranks, Preset(preset)));
    EXPECT_NEAR(1000 * result.step_ms() / micros, 1, 0.1) << preset << " " << kind << " " << ranks;
    EXPECT_LT(1000 * result.prediction().low_ms(), micros);
    EXPECT_GT(1000 * result.prediction().high_ms(), micros);
    EXPECT_EQ(result.collective_model(), "closed form");
  }
}

TEST(Nccl, ChoosesBySizeAndScale) {
  const std::string h100 = Preset("dgx-h100");
  EXPECT_EQ(Chosen(Call("all_reduce", kKiB, 8, h100)), "Ring LL");
  EXPECT_EQ(Chosen(Call("all_reduce", kGiB, 8, h100)), "NVLS Simple");
  EXPECT_EQ(Chosen(Call("all_reduce", kGiB, 8, Preset("dgx-a100"))), "Ring Simple");
  EXPECT_EQ(Chosen(Call("all_reduce", kKiB, 512, h100)), "Tree LL");
  EXPECT_EQ(Chosen(Call("all_reduce", kGiB, 16, h100)), "NVLSTree Simple");
  EXPECT_EQ(Chosen(Call("all_gather", 16 * kGiB, 512, h100)), "Ring Simple");
  EXPECT_EQ(Chosen(Call("all_gather", kMiB, 256, Generated("fattree:256"))), "PAT Simple");
  EXPECT_EQ(Chosen(Call("all_to_all", kGiB, 64, h100)), "Direct Simple");
  EXPECT_LT(Call("all_reduce", 8 * kKiB, 8, h100).channels(), Call("all_reduce", 8 * kMiB, 8, h100).channels());
}

TEST(Nccl, TakesItsOwnSyntaxForForcingAChoice) {
  const std::string h100 = Preset("dgx-h100");
  EXPECT_EQ(Chosen(Call("all_reduce", kKiB, 512, h100 + "nccl_algo: 'RING' nccl_proto: '^ll,simple'")), "Ring LL128");
  EXPECT_EQ(Call("all_reduce", kGiB, 8, h100 + "nccl_algo: 'ring;allreduce:tree'").algorithm(), "Tree");
  EXPECT_EQ(Call("all_gather", kGiB, 8, h100 + "nccl_algo: 'ring;allreduce:tree'").algorithm(), "Ring");
  EXPECT_THAT(TryCall("all_gather", kGiB, 8, h100 + "nccl_algo: 'tree'"),
              IsBadInput("leave nothing that can run all_gather"));
  EXPECT_THAT(TryCall("all_reduce", kGiB, 4, Preset("pcie-workstation") + "nccl_proto: 'LL128'"),
              IsBadInput("leave nothing"));
  EXPECT_THAT(TryCall("all_reduce", kGiB, 8, h100 + "nccl_algo: 'star'"),
              IsBadInput("`nccl_algo`: 'star' is not one of"));
  EXPECT_THAT(TryCall("all_reduce", kGiB, 8, h100 + "nccl_algo: 'ring' topo: 'auto:1d'"),
              IsBadInput("`topo` runs collectives by dimension"));
  EXPECT_THAT(TryCall("all_reduce", kGiB, 0, Generated("torus:4x4") + "nccl_algo: 'ring'"),
              IsBadInput("is a direct network"));
}

// At 64 GiB only bandwidth counts. A NIC moves 50 GB/s.
TEST(Nccl, ReachesTheBusBandwidthThatItsLinksAllow) {
  const auto bus = [](const std::string& kind, uint32_t world, const std::string& spec, const std::string& more = "") {
    return Call(kind, 64 * kGiB, world, Generated(spec) + "backend: 'analytical' " + more).bus_gb_per_s();
  };
  const std::string rails = "rail:32,routing=adaptive,nvlink-bw=40000Gbps";
  const std::string ring = "nccl_algo: 'ring' ";
  EXPECT_NEAR(bus("all_reduce", 32, "switch:32", ring), 50, 0.5);
  EXPECT_NEAR(bus("all_reduce", 32, "switch:32", ring + "nccl_proto: 'LL128'") / 50, 120.0 / 128, 0.01);
  EXPECT_NEAR(bus("all_reduce", 32, rails, ring), 8 * 50, 12);
  // The last host has four GPUs, and so four NICs.
  EXPECT_NEAR(bus("all_reduce", 28, rails, ring), 4 * 50, 5);
  // A tree of two sends each byte once each way.
  EXPECT_NEAR(bus("all_reduce", 2, "switch:2", "nccl_algo: 'tree'"), 50, 2);
  // Of the 31 blocks that the bus rate counts, 24 leave the host.
  EXPECT_NEAR(bus("all_to_all", 32, rails), 50.0 * 31 / 24, 1);
  // Half of a leaf's traffic goes to the other, over a quarter of its links.
  EXPECT_NEAR(bus("all_to_all", 16, "fattree:16,leaf=8,oversub=4,routing=adaptive"), 50.0 / 4 * 15 / 8, 0.5);
}

TEST(Nccl, KnowsMeshesAndPcie) {
  const auto bus = [](const std::string& preset, uint32_t world) {
    return Call("broadcast", 16 * kGiB, world, Preset(preset)).bus_gb_per_s();
  };
  // Two GPUs of a mesh have one of seven cables.
  EXPECT_NEAR(bus("mi300x", 8) / bus("mi300x", 2), 7, 0.1);
  EXPECT_NEAR(bus("pcie-workstation", 4), 32 * 0.6, 0.2);
  EXPECT_NEAR(bus("pcie-workstation", 8), 25.0 / 8 * 0.93, 0.05);
  EXPECT_NEAR(bus("gb200-nvl72", 72), 900 * 0.82, 25);
}

TEST(Nccl, RunsTheSamePlanOnAllThreeNetworks) {
  for (const char* kind : {"all_reduce", "all_gather", "all_to_all", "broadcast"}) {
    const v1::CollectiveTimes closed_form = Call(kind, 24 * kMiB, 24, Preset("dgx-h100"));
    for (const char* backend : {"flow", "packet"}) {
      const v1::CollectiveTimes simulated =
          Call(kind, 24 * kMiB, 24, absl::StrCat(Preset("dgx-h100"), "backend: '", backend, "'"));
      EXPECT_EQ(Chosen(simulated), Chosen(closed_form));
      EXPECT_NEAR(simulated.bus_gb_per_s() / closed_form.bus_gb_per_s(), 1, 0.1) << kind << " " << backend;
    }
  }
}

TEST(Nccl, SuffersFromEcmpOnlyWithoutAdaptiveRouting) {
  for (const char* backend : {"backend: 'analytical' ", "backend: 'flow' "}) {
    const auto bus = [&](const std::string& routing, const std::string& more = "") {
      return Call("all_reduce", 4 * kGiB, 64,
                  absl::StrCat(Generated("fattree:64,leaf=2,routing=" + routing), backend, "nccl_algo: 'tree' ", more))
          .bus_gb_per_s();
    };
    EXPECT_LT(bus("ecmp"), 0.8 * bus("adaptive"));
    EXPECT_EQ(bus("ecmp", "overrides { spray: true }"), bus("adaptive"));
  }
}

TEST(Nccl, ReadsSimAiTopologiesAndUsesEverySwitchOfAGpu) {
  // Two servers of four GPUs. Each has two NVSwitches, and one switch joins all NICs.
  std::string text = "13 4 4 1 24 H100\\n8 9 10 11 12\\n";
  for (int gpu = 0; gpu < 8; ++gpu) {
    for (const int hub : {0, 1}) absl::StrAppend(&text, gpu, " ", 8 + gpu / 4 * 2 + hub, " 1440Gbps 0.000025ms 0\\n");
    absl::StrAppend(&text, gpu, " 12 100Gbps 0.0005ms 0\\n");
  }
  const std::string fabric = absl::StrCat("fabric { file { name: 'simai' content: '", text, "' } } nccl_algo: 'ring'");
  EXPECT_NEAR(Call("broadcast", 64 * kGiB, 4, fabric).bus_gb_per_s(), 360, 10);
  EXPECT_NEAR(Call("broadcast", 64 * kGiB, 8, fabric).bus_gb_per_s(), 4 * 12.5, 1.5);
  EXPECT_NEAR(Call("broadcast", 64 * kGiB, 4, absl::StrReplaceAll(fabric, {{"H100", "4090"}})).bus_gb_per_s(), 360, 10);
  EXPECT_THAT(TryCall("broadcast", kMiB, 8, absl::StrReplaceAll(fabric, {{"13 4 4", "13 2 4"}})),
              IsBadInput("gives 2 GPUs to a server, but NVSwitches join 4"));
}

TEST(Nccl, SaysWhatItCouldNotUse) {
  using testing::Contains;
  using testing::HasSubstr;
  const auto warnings = [](uint32_t world, const std::string& rest) {
    return TryCall("all_reduce", kGiB, world, rest).value_or(v1::SimulateResult()).warnings();
  };
  EXPECT_THAT(warnings(96, Preset("dgx-h100") + "nccl_algo: 'Ring,Tree,CollnetDirect,'"), testing::IsEmpty());
  EXPECT_THAT(warnings(97, Preset("dgx-h100")), Contains(HasSubstr("only 1 NIC")));
  EXPECT_THAT(warnings(8, Preset("dgx-h100") + Generated("switch:8")), Contains(HasSubstr("only the GPU counts")));
  EXPECT_THAT(warnings(8,
                       "cluster { file { content: '{gpu: {tflops: 1, memory: 1GiB, memory_bandwidth: 1GB/s}, host: "
                       "{gpus: 8, link_bandwidth: 1GB/s, network_bandwidth: 1Gbps}}' } }"),
              Contains(HasSubstr("no NVLS")));
}

// A ring under LL sends 2 x 15 x 128 MiB, in packets of 4 KiB at most.
TEST(Nccl, RefusesTooManyPacketsBeforeItStarts) {
  for (const char* dry : {"", "dry_run: true"}) {
    EXPECT_THAT(TryCall("all_reduce", 64 * kMiB, 16,
                        absl::StrCat(Preset("dgx-h100"), "backend: 'packet' nccl_algo: 'ring' nccl_proto: 'LL' ",
                                     "no_shortcuts: true max_events: 900000 ", dry)),
                IsOverLimit("send at least"));
  }
}

TEST(Nccl, FindsTheDomainsOfAFabricThatDoesNotStateThem) {
  const auto detected = [](const std::string& spec) {
    Fabric fabric = *GenerateFabric(spec);
    fabric.domain = {};
    return DetectDomain(fabric).value_or(Domain()).gpus;
  };
  EXPECT_EQ(detected("rail:32,island=4"), 4);
  EXPECT_EQ(detected("fattree:32"), 1);
  EXPECT_EQ(detected("switch:8"), 1);
  EXPECT_EQ(detected("switch:8,bw=3600Gbps"), 8);
  EXPECT_EQ(detected("torus:4x4"), 0);
}

TEST(Nccl, RefusesARunThatMustPassALimitBeforeItStarts) {
  EXPECT_THAT(TryCall("all_to_all", kGiB, 16'384, Preset("dgx-h100") + "backend: 'flow'"),
              IsOverLimit("use `backend` analytical"));
  EXPECT_THAT(TryCall("all_reduce", 1024 * kGiB, 4096, Preset("dgx-h100") + "backend: 'packet' no_shortcuts: true"),
              IsOverLimit("packets"));
}

}  // namespace
}  // namespace orrery::cluster
