#include <algorithm>
#include <numeric>
#include <random>

#include "engine/cluster/fabric/generate.h"
#include "engine/cluster/fabric/reach.h"
#include "engine/formats/topology_text.h"
#include "engine/simulate/topology.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery::cluster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<Fabric> Parse(const std::string& text) {
  Warnings warnings;
  return ParseTopologyText("t.txt", text, warnings);
}

Cable Between(const Fabric& fabric, NodeId a, NodeId b) {
  for (const Cable& cable : fabric.cables) {
    if (std::minmax(cable.a, cable.b) == std::minmax(a, b)) return cable;
  }
  return {};
}

TEST(TopologyText, ReadsTheSameHoweverItIsTyped) {
  for (const char* text :
       {"3 1 2\n2\n0 2 65Gbps 0.014ms 0\n2 1 100Mb/s 5ns 0.5\n", "3 1 2 2 0 2 65Gbps 14us 0 2 1 100Mbps 5ns 0.5",
        "My fabric\n\n3,1,2\n2\na,b,rate,delay,loss\n0,2,65 Gbps,14 us,0 # up\n2;1;0.1GBPS;5NS;.5"}) {
    ASSERT_OK_AND_ASSIGN(const Fabric fabric, Parse(text));
    EXPECT_THAT(fabric.is_switch, ElementsAre(false, false, true));
    EXPECT_THAT(fabric.cables, ElementsAre(Cable{0, 2, 65e9, 14000, 0}, Cable{2, 1, 100e6, 5, 0.5}));
  }
}

TEST(TopologyText, TheLastListingOfAPairCounts) {
  Warnings warnings;
  ASSERT_OK_AND_ASSIGN(
      const Fabric fabric,
      ParseTopologyText("t.txt", "2 0 2\n0 1 1Gbps 1us 0\n1 0 2Gbps 3us 0\n0 1 9Gbps 9us 0", warnings));
  EXPECT_THAT(fabric.cables, ElementsAre(Cable{1, 0, 2e9, 3000, 0}));
  EXPECT_THAT(warnings.list(),
              ElementsAre(HasSubstr("t.txt:4: the header declares 2 links"), HasSubstr("again 1 time")));
}

TEST(TopologyText, NamesTheLineAtFault) {
  EXPECT_THAT(Parse("3 1 1\n2\n0 3 1Gbps 1us 0"),
              IsBadInput("t.txt:3: link 0-3 names node 3, but the header declares 3 nodes (0 to 2)"));
  EXPECT_THAT(Parse("3 1 2\n2\n0 2 1Gbps 1us 0"), IsBadInput("declares 2 links, but the file lists 1"));
  EXPECT_THAT(Parse("3 1 1\n2\n2 2 1Gbps 1us 0"), IsBadInput("to itself"));
  EXPECT_THAT(Parse("3 1 1\n2\n0 2 0Gbps 1us 0"), IsBadInput("t.txt:3: link 0-2: '0Gbps' is not a rate"));
  EXPECT_THAT(Parse("3 1 1\n2\n0 2 1Gbps 5 0"), IsBadInput("'5' is not a delay with a unit"));
  EXPECT_THAT(Parse("3 1 1\n2\n0 2 1Gbps 1us nan"), IsBadInput("error rate"));
  EXPECT_THAT(Parse("3 2 0\n2 2"), IsBadInput("names node 2 twice"));
  EXPECT_THAT(Parse("1 1 0\n0"), IsBadInput("no host"));
  EXPECT_THAT(Parse(""), IsBadInput("not ns-3 topology text"));
  EXPECT_THAT(Parse("4000000000 1 1"), IsOverLimit("at most"));
}

TEST(Generators, MatchTheirClosedForms) {
  struct Case {
    std::string spec;
    std::vector<uint32_t> hosts_switches_links_diameter;
    std::vector<uint32_t> dimensions;
  };
  const std::vector<Case> cases = {
      {"switch:8", {8, 1, 8, 2}, {8}},
      {"ring:7", {7, 7, 7 + 7, 2 + 3}, {7}},
      {"ring:2", {2, 2, 2 + 1, 2 + 1}, {2}},
      {"mesh:3x4", {12, 12, 12 + 2 * 4 + 3 * 3, 2 + 2 + 3}, {3, 4}},
      {"torus:4x4x8", {128, 128, 128 * 4, 2 + 2 + 2 + 4}, {4, 4, 8}},
      {"Torus:2X1x3", {6, 6, 6 + 3 + 6, 2 + 1 + 1}, {2, 1, 3}},
      {"twisted-torus:2x2", {4, 4, 4 + 4 + 2, 2 + 1}, {2, 2}},
      {"fattree:128", {128, 16 + 8, 128 * 2, 4}, {8, 16}},
      {"fattree:128,oversub=4:1", {128, 16 + 2, 128 + 32, 4}, {8, 16}},
      {"fattree:100,leaf=12", {100, 9 + 12, 100 + 9 * 12, 4}, {100}},
      // A full three-level tree of radix k has k^3/4 hosts and 5k^2/4 switches.
      {"fat-tree:128,radix=8", {128, 80, 128 * 3, 6}, {4, 4, 8}},
      {"fattree:16,levels=3", {16, 20, 16 * 3, 6}, {2, 2, 4}},
      {"fattree:16384,bw=400Gbps,lat=1us", {16384, 512 + 512 + 1024, 16384 * 3, 6}, {32, 32, 16}},
      {"rail:128", {128, 16 + 16 + 8, 128 * 3, 4}, {8, 16}}};
  for (const Case& expected : cases) {
    SCOPED_TRACE(expected.spec);
    MemoryJob job;
    v1::TopologyRequest request;
    request.mutable_fabric()->set_spec(expected.spec);
    request.set_write_text(true);
    ASSERT_OK_AND_ASSIGN(const v1::TopologyResult result, simulate::DescribeTopology(request, job.context()));
    EXPECT_TRUE(result.connected());
    EXPECT_EQ(std::vector({result.hosts(), result.switches(), result.links(), result.diameter_hops()}),
              expected.hosts_switches_links_diameter);
    EXPECT_THAT(result.natural_dims(), testing::ElementsAreArray(expected.dimensions));

    ASSERT_OK_AND_ASSIGN(const Fabric generated, GenerateFabric(expected.spec));
    ASSERT_OK_AND_ASSIGN(const Fabric copy, Parse(job.artifacts().at("topology.txt")));
    EXPECT_TRUE(copy.cables == generated.cables && copy.is_switch == generated.is_switch);
  }
}

TEST(Generators, TheTwistMovesOnlyTheWrapAroundInX) {
  ASSERT_OK_AND_ASSIGN(const Fabric fabric,
                       GenerateFabric("twisted-torus:4x4x8,bw=25Gbps:25Gbps:65Gbps,lat=5us:5us:14us,host-lat=14us"));
  const auto at = [](NodeId x, NodeId y, NodeId z) { return 128 + x + 4 * y + 16 * z; };
  EXPECT_EQ(Between(fabric, 5, at(1, 1, 0)), (Cable{5, 133, 65e9, 14000}));
  EXPECT_EQ(Between(fabric, at(3, 1, 2), at(0, 2, 2)).bits_per_second, 25e9);
  EXPECT_EQ(Between(fabric, at(3, 3, 7), at(0, 0, 7)).delay_ns, 5000);
  EXPECT_EQ(Between(fabric, at(3, 1, 2), at(0, 1, 2)), Cable());
  EXPECT_EQ(Between(fabric, at(2, 3, 2), at(2, 0, 2)).bits_per_second, 25e9);
  EXPECT_EQ(Between(fabric, at(2, 3, 7), at(2, 3, 0)).bits_per_second, 65e9);
}

TEST(Generators, OversubscriptionIsExactAndRoundTrips) {
  ASSERT_OK_AND_ASSIGN(const Fabric fabric, GenerateFabric("fattree:128,oversub=3,bw=100Gbps,lat=333.3ns"));
  double up = 0;
  for (const Cable& cable : fabric.cables) up += cable.a == 128 ? cable.bits_per_second : 0;
  EXPECT_NEAR(up, 8 * 100e9 / 3, 1);
  ASSERT_OK_AND_ASSIGN(const Fabric copy, Parse(WriteTopologyText(fabric)));
  EXPECT_TRUE(copy.cables == fabric.cables);
}

TEST(Generators, ARailJoinsTheSameGpuOfEachIsland) {
  ASSERT_OK_AND_ASSIGN(const Fabric fabric, GenerateFabric("rail:16,island=4,leaf=4,nvlink-bw=300GB/s"));
  for (NodeId host = 0; host < 16; ++host) {
    EXPECT_EQ(Between(fabric, host, 16 + host / 4).bits_per_second, 2400e9);
    EXPECT_EQ(Between(fabric, host, 20 + host % 4).bits_per_second, 400e9);
  }
}

TEST(Generators, RefuseWhatTheyCannotBuild) {
  EXPECT_THAT(GenerateFabric("cube:8"), IsBadInput("choose from switch, ring"));
  EXPECT_THAT(GenerateFabric("torus"), IsBadInput("a kind and a size"));
  EXPECT_THAT(GenerateFabric("torus:4x0"), IsBadInput("'4x0'"));
  EXPECT_THAT(GenerateFabric("switch:4x4"), IsBadInput("one number"));
  EXPECT_THAT(GenerateFabric("switch:8,radix=4"), IsBadInput("'radix' is not an option here; choose from bw, lat"));
  EXPECT_THAT(GenerateFabric("switch:8,bw=1Gbps,BW=2Gbps"), IsBadInput("twice"));
  EXPECT_THAT(GenerateFabric("switch:8,bw=400"), IsBadInput("bw: '400' is not a rate"));
  EXPECT_THAT(GenerateFabric("torus:2x2x2,lat=1us:2us"), IsBadInput("takes 1 or 3"));
  EXPECT_THAT(GenerateFabric("twisted-torus:8"), IsBadInput("two dimensions"));
  EXPECT_THAT(GenerateFabric("fattree:129,radix=8"), IsBadInput("do not fit"));
  EXPECT_THAT(GenerateFabric("rail:12"), IsBadInput("whole islands"));
  EXPECT_THAT(GenerateFabric("torus:65536x65536x2"), IsOverLimit("limit"));
}

// Floyd and Warshall's algorithm, with only switches in the middle of a route.
std::vector<std::vector<int>> AllHops(const Fabric& fabric, int far) {
  const uint32_t nodes = fabric.node_count();
  std::vector hops(nodes, std::vector(nodes, far));
  for (NodeId a = 0; a < nodes; ++a) hops[a][a] = 0;
  for (const Cable& cable : fabric.cables) hops[cable.a][cable.b] = hops[cable.b][cable.a] = 1;
  for (NodeId via = 0; via < nodes; ++via) {
    for (NodeId a = 0; a < nodes && fabric.is_switch[via]; ++a) {
      for (NodeId b = 0; b < nodes; ++b) hops[a][b] = std::min(hops[a][b], hops[a][via] + hops[via][b]);
    }
  }
  return hops;
}

TEST(Reach, AgreesWithAllPairsShortestPathsOnRandomFabrics) {
  constexpr int kFar = 1000;
  std::mt19937 random(7);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<NodeId> hosts(2 + random() % 4);
    std::iota(hosts.begin(), hosts.end(), 0);
    Fabric fabric{.is_switch = std::vector<bool>(hosts.size())};
    fabric.is_switch.resize(hosts.size() + random() % 5, true);
    for (NodeId a = 0; a < fabric.node_count(); ++a) {
      for (NodeId b = 0; b < a; ++b) {
        if (random() % 5 < 2) fabric.cables.push_back({a, b});
      }
    }
    const std::vector<std::vector<int>> hops = AllHops(fabric, kFar);
    int longest = 0;
    for (const NodeId a : hosts) {
      for (const NodeId b : hosts) longest = std::max(longest, hops[a][b]);
    }
    const std::optional<Gap> gap = FindGap(fabric, hosts);
    ASSERT_EQ(gap ? hops[gap->from][gap->to] : static_cast<int>(*Diameter(fabric, hosts)), longest) << trial;
  }
}

TEST(DescribeTopology, ReportsRatesRepeatsAndGaps) {
  MemoryJob job;
  v1::TopologyRequest request;
  *request.mutable_fabric()->mutable_file() =
      InlineFile("t.txt", "4 1 4\n3\n0 3 1Gbps 1us 0\n3 0 1Gbps 1us 0\n1 3 1Gbps 1us 0\n1 2 2Gbps 1us 0");
  ASSERT_OK_AND_ASSIGN(const v1::TopologyResult result, simulate::DescribeTopology(request, job.context()));
  EXPECT_FALSE(result.connected());
  EXPECT_EQ(result.duplicate_links(), 1);
  ASSERT_EQ(result.link_classes_size(), 2);
  EXPECT_EQ(result.link_classes(0).kind(), "host-switch");
  EXPECT_EQ(result.link_classes(0).count(), 2);
  EXPECT_EQ(result.link_classes(1).bits_per_second(), 2e9);
  EXPECT_THAT(result.warnings(), testing::Contains(HasSubstr("host 0 and host 2, because hosts do not forward")));
  EXPECT_TRUE(job.artifacts().empty());
}

}  // namespace
}  // namespace orrery::cluster
