#include <random>

#include "engine/document/document.h"
#include "engine/formats/chakra/groups.h"
#include "engine/formats/logical_topology.h"
#include "engine/formats/network_yaml.h"
#include "engine/formats/ns3_transport.h"
#include "engine/formats/remote_memory_file.h"
#include "engine/formats/system_file.h"
#include "tests/support/matchers.h"

namespace orrery::cluster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class ConfigFiles : public testing::Test {
 protected:
  absl::StatusOr<SystemFile> System(const std::string& entries) {
    return ParseSystemFile("s.json", "{" + entries + "}", warnings);
  }
  absl::StatusOr<Ns3Config> Ns3(const std::string& text) { return Ns3Config::Parse("c.txt", text, warnings); }

  Warnings warnings;
};

TEST(Documents, NameTheLineOfASyntaxError) {
  EXPECT_THAT(ParseJson("f", "{\n\"a\": 1,\n\"b\": 2\n\"c\": 3}"), IsBadInput("f:4: not valid JSON"));
  EXPECT_THAT(ParseJson("f", "{\n\"a\": [1,]}"), IsBadInput("f:2: not valid JSON"));
  for (const char* text : {"", "7", "{", "{} {}", "{\"a\": \"b}", "{\"a\": }", "{\"a\": [}", "[[1]", "{\"a\": 1,}"}) {
    EXPECT_THAT(ParseJson("f", text), IsBadInput("not valid JSON")) << text;
  }
  EXPECT_THAT(ParseYaml("f", "a: 1\nb: [1, 2\nc: }"), IsBadInput("f:3: not valid YAML"));
}

TEST(Documents, RefuseAStrayCommaInYaml) {
  for (const char* text : {",", ",a: 1", "[1],", "{a: 1},", "'a', 'b'"}) {
    EXPECT_THAT(ParseYaml("f", text), IsBadInput("f:1: not valid YAML")) << text;
  }
  EXPECT_THAT(ParseYaml("f", "{a: 1}\n\n,"), IsBadInput("f:3: not valid YAML"));
  EXPECT_THAT(ParseYaml("f", "---\n---\na: 1\n...\n---\n"), IsOk());
}

TEST_F(ConfigFiles, Ns3WritesInQuotesWhatWouldNotReadBackWithout) {
  for (const std::string word : {"#a", "=a", "cc_mode:a", "\"a\""}) {
    const std::string text = "FLOW_FILE \"" + word + "\"\n";
    ASSERT_OK_AND_ASSIGN(const Ns3Config config, Ns3(text));
    EXPECT_EQ(config.Text("FLOW_FILE"), word);
    EXPECT_EQ(config.Write(), text);
  }
}

TEST(Documents, RefuseWhatWouldExhaustTheStackOrTheMemory) {
  EXPECT_THAT(ParseJson("f", std::string(5000, '[') + std::string(5000, ']')), IsOverLimit("deep"));
  EXPECT_THAT(ParseYaml("f", "a: &a [*a, *a]"), IsOverLimit("deep"));
}

TEST_F(ConfigFiles, SystemReadsEveryKey) {
  ASSERT_OK_AND_ASSIGN(const SystemFile file, System(R"(
      "scheduling-policy": "fifo", "endpoint-delay": 0, "active-chunks-per-dimension": "2",
      "Preferred_Dataset_Splits": 8.0, "all-reduce-implementation": ["ring", "direct3", "doubleBinaryTree"],
      "barrier-implementation": "oneHalvingDoubling", "all-gather-implementation-chakra": ["p/q"],
      "collective-optimization": "localBWAware", "local-mem-bw": 540.5, "roofline-enabled": true, "peak-perf": 312,
      "replay-only": false, "boost-mode": 0, "model-shared-bus": 0, "L": 0, "trace-enabled": 1)"));
  const cluster::System& system = file.system;
  EXPECT_EQ(system.scheduling, SchedulingPolicy::kFifo);
  EXPECT_EQ(system.endpoint_delay, 0);
  EXPECT_EQ(system.active_chunks, 2);
  EXPECT_EQ(system.splits, 8);
  EXPECT_THAT(system.policy(CollectiveKind::kAllReduce).algorithms,
              ElementsAre(testing::FieldsAre(AlgorithmKind::kRing, 0, false),
                          testing::FieldsAre(AlgorithmKind::kDirect, 3, false),
                          testing::FieldsAre(AlgorithmKind::kDoubleBinaryTree, 0, false)));
  EXPECT_THAT(system.policy(CollectiveKind::kBarrier).algorithms,
              ElementsAre(testing::FieldsAre(AlgorithmKind::kHalvingDoubling, 0, true)));
  EXPECT_EQ(file.custom_prefixes[static_cast<size_t>(CollectiveKind::kAllGather)], "p/q");
  EXPECT_TRUE(system.local_bandwidth_aware && system.roofline && !system.replay_only);
  EXPECT_EQ(system.local_memory_bytes_per_second, 540.5e9);
  EXPECT_EQ(system.peak_flops, 312e12);
  EXPECT_THAT(warnings.list(), IsEmpty());
}

TEST_F(ConfigFiles, SystemFillsInMissingKeysAndWarnsOfIdleOnes) {
  ASSERT_OK_AND_ASSIGN(const SystemFile file, System(R"("roofline-enabled": false, "model-shared-bus": 1, "typo": 1)"));
  EXPECT_EQ(file.system.splits, 4);
  EXPECT_EQ(file.system.active_chunks, 1);
  EXPECT_EQ(file.system.local_memory_bytes_per_second, 1600e9);
  EXPECT_FALSE(file.system.local_bandwidth_aware || file.system.roofline);
  EXPECT_THAT(warnings.list(), ElementsAre(HasSubstr("not modelled"), HasSubstr("s.json:1: typo")));
}

TEST_F(ConfigFiles, SystemRefusesNonsense) {
  EXPECT_THAT(System("\n\"preferred-dataset-splits\": 0"),
              IsBadInput("s.json:2: preferred-dataset-splits: '0' is not"));
  EXPECT_THAT(System(R"("local-mem-bw": NaN)"), IsBadInput("local-mem-bw"));
  EXPECT_THAT(System(R"("endpoint-delay": -1)"), IsBadInput("endpoint-delay"));
  EXPECT_THAT(System(R"("roofline-enabled": 1)"), IsBadInput("peak-perf"));
  EXPECT_THAT(System(R"("gather-implementation": ["ring2"])"), IsBadInput("'ring2' is not an algorithm"));
  EXPECT_THAT(System(R"("gather-implementation": ["ring", "oneRing"])"), IsBadInput("first in the list"));
  EXPECT_THAT(System(R"("gather-implementation-custom": ["a", "b"])"), IsBadInput("one path"));
}

TEST_F(ConfigFiles, NetworkYamlCountsGigabytesInBinary) {
  const std::string text =
      "# two\nTopology: [ ring, Fully_Connected ]\nnpus_count:\n\t- 4\n\t- 2\nbandwidth: [ 50, 37.5 ]  # GB/s\n"
      "latency: [ 500, 333.3 ]";
  EXPECT_TRUE(LooksLikeNetworkYaml(text));
  EXPECT_FALSE(LooksLikeNetworkYaml("TOPOLOGY_FILE C:/t.txt\nCC_MODE: 3"));
  ASSERT_OK_AND_ASSIGN(const std::vector<NetworkDimension> grid, ParseNetworkYaml("n.yml", text));
  EXPECT_THAT(grid, ElementsAre(testing::FieldsAre(Wiring::kRing, 4, 53.6870912, 500),
                                testing::FieldsAre(Wiring::kFullyConnected, 2, 40.2653184, 333.3)));
}

TEST_F(ConfigFiles, NetworkYamlIsWrittenWithTheNumbersItHeld) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    const std::string text = absl::StrCat("topology: [ Switch ]\nnpus_count: [ 8 ]\nbandwidth: [ ",
                                          static_cast<double>(1 + random() % 99999) / 100, " ]\nlatency: [ 936.25 ]\n");
    ASSERT_OK_AND_ASSIGN(const std::vector<NetworkDimension> grid, ParseNetworkYaml("n.yml", text));
    ASSERT_EQ(WriteNetworkYaml(grid), text);
  }
}

TEST_F(ConfigFiles, NetworkYamlRefusesNonsense) {
  const std::string start = "topology: [Ring]\nnpus_count: [4]\n";
  EXPECT_THAT(ParseNetworkYaml("n.yml", start + "bandwidth: [tbd]\nlatency: [1]"),
              IsBadInput("n.yml:3: bandwidth: 'tbd'"));
  EXPECT_THAT(ParseNetworkYaml("n.yml", start + "bandwidth: [1]\nlatency: [1, 2]"), IsBadInput("has 2 entries"));
  EXPECT_THAT(ParseNetworkYaml("n.yml", start + "bandwidth: [1]"), IsBadInput("lacks the list 'latency'"));
}

TEST_F(ConfigFiles, Ns3ReadsKeysHoweverTheyAreTyped) {
  for (const char* text : {"CC_MODE 3 HAS_WIN 0 RATE_AI 50Mb/s KMIN_MAP 1 25000000000 100 TOPOLOGY_FILE a=b.txt",
                           "cc_mode=3\nHas_Win = false\nRATE_AI: 50 Mb/s # step\nKMIN_MAP 1\n25000000000 100\n"
                           "TOPOLOGY_FILE=\"a=b.txt\""}) {
    ASSERT_OK_AND_ASSIGN(const Ns3Config config, Ns3(text));
    EXPECT_EQ(TransportOf(config).payload, 1000);
    EXPECT_EQ(TransportOf(config).rate_control, RateControl::kHpcc);
    EXPECT_FALSE(TransportOf(config).windowed);
    EXPECT_EQ(config.Number("RATE_AI"), 50e6);
    EXPECT_EQ(config.Number("BUFFER_SIZE"), 16);
    EXPECT_EQ(config.Write(),
              "TOPOLOGY_FILE a=b.txt\nCC_MODE 3\nKMIN_MAP 1 25000000000 100\nHAS_WIN 0\nRATE_AI 50Mb/s\n");
  }
  EXPECT_THAT(warnings.list(), IsEmpty());
  EXPECT_EQ(TransportOf(*Ns3("CC_MODE 12")).rate_control, RateControl::kNone);
  EXPECT_EQ(TransportOf(*Ns3("HAS_WIN 1")).rate_control, RateControl::kDcqcn);
}

TEST_F(ConfigFiles, Ns3GivesEcnThresholdsForAnyRate) {
  const Switching switching =
      TransportOf(*Ns3("KMIN_MAP 2 25e9 100 100e9 300 KMAX_MAP 2 25e9 400 100e9 900 PMAX_MAP 1 25e9 0.5")).switching;
  EXPECT_THAT(switching.EcnAt(100e9), testing::FieldsAre(300'000, 900'000, 0.5));
  EXPECT_THAT(switching.EcnAt(400e9), testing::FieldsAre(1'200'000, 3'600'000, 0.5));
  EXPECT_THAT(switching.EcnAt(10e9), testing::FieldsAre(40'000, 160'000, 0.5));
}

TEST_F(ConfigFiles, Ns3CountsALinkFailureFromTwoSeconds) {
  EXPECT_THAT(*TransportOf(*Ns3("LINK_DOWN 5 3 4")).faults.link_down, testing::FieldsAre(2'000'005'000, 3, 4));
  EXPECT_FALSE(TransportOf(*Ns3("LINK_DOWN 0 0 0")).faults.link_down);
}

TEST_F(ConfigFiles, Ns3SaysWhatItSkipsOrRefuses) {
  EXPECT_EQ(Ns3("CC_MODE 12\n# CC_MODE 3\nHAS_WINDOW 0")->Text("CC_MODE"), "12");
  EXPECT_THAT(warnings.list(),
              ElementsAre(HasSubstr("c.txt:2: CC_MODE follows a '#'"), HasSubstr("c.txt:3: 'HAS_WINDOW'")));
  EXPECT_THAT(Ns3("HAS_WIN 1\nPACKET_PAYLOAD_SIZE 0"), IsBadInput("c.txt:2: PACKET_PAYLOAD_SIZE: '0'"));
  EXPECT_THAT(Ns3("CC_MODE\nHAS_WIN 1"), IsBadInput("CC_MODE has no value"));
  EXPECT_THAT(Ns3("KMAX_MAP 2 1 1"), IsBadInput("needs 5 values, but has 3"));
  EXPECT_THAT(Ns3("3 1 2\n2\n"), IsBadInput("`fabric`"));
}

TEST_F(ConfigFiles, AutomaticDimensionsAreAsEvenAsPossible) {
  EXPECT_THAT(ParseTopoFlag("auto:1d")->SizesFor(12), ElementsAre(12));
  EXPECT_THAT(ParseTopoFlag("auto:2d")->SizesFor(128), ElementsAre(8, 16));
  EXPECT_THAT(ParseTopoFlag("auto:2d")->SizesFor(7), ElementsAre(1, 7));
  EXPECT_THAT(ParseTopoFlag("AUTO:3D")->SizesFor(128), ElementsAre(4, 4, 8));
  EXPECT_THAT(ParseTopoFlag("auto:3d")->SizesFor(360), ElementsAre(5, 8, 9));
  EXPECT_THAT(ParseTopoFlag("auto:4d"), IsBadInput("`topo`"));
  EXPECT_THAT(ParseLogicalTopologyFile("d/a b.json", R"({"logical-dims": ["4", 2]})")->label, "file_a_b");
  EXPECT_THAT(ParseLogicalTopologyFile("l.json", R"({"logical-dims": ["0"]})"), IsBadInput("l.json:1"));
}

TEST_F(ConfigFiles, RemoteMemory) {
  ASSERT_OK_AND_ASSIGN(const RemoteMemory memory,
                       ParseRemoteMemoryFile("m.json", R"({"memory-type": "PER_NODE_MEMORY_EXPANSION", "num-nodes": 1,
          "num-npus-per-node": 4, "remote-mem-latency": 30, "remote-mem-bw": 128})",
                                             8, warnings));
  EXPECT_THAT(memory, testing::FieldsAre(RemoteMemory::Sharing::kPerNode, 4, 30, 128));
  EXPECT_THAT(warnings.list(), ElementsAre(HasSubstr("8 ranks need 2")));
  EXPECT_THAT(ParseRemoteMemoryFile("m.json", R"({"memory-type": "MEMORY_POOL"})", 8, warnings),
              IsBadInput("remote-mem-bw"));
  EXPECT_THAT(ParseRemoteMemoryFile("m.json", R"({"memory-type": "DISK"})", 8, warnings), IsBadInput("'DISK'"));
}

TEST_F(ConfigFiles, GroupsMustBeDistinctRanks) {
  EXPECT_THAT(ParseGroupsFile("g.json", R"({"1": [0, 1, 0]})"), IsBadInput("g.json:1: group '1': lists rank 0 twice"));
  EXPECT_THAT(ParseGroupsFile("g.json", R"({"1": [-1]})"), IsBadInput("'-1'"));
  EXPECT_THAT(ParseGroupsFile("g.json", R"({"1": []})"), IsBadInput("no ranks"));
  EXPECT_THAT(ParseGroupsFile("g.json", R"({"1": [0], "1": [1]})"), IsBadInput("defined twice"));
}

}  // namespace
}  // namespace orrery::cluster
