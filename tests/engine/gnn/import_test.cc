#include <cmath>

#include "engine/core/random.h"
#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/graph/row_sorter.h"
#include "engine/gnn/partition/partition.h"
#include "tests/engine/gnn/gnn_fixture.h"

namespace orrery::gnn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kEdges = "0 1\n2 1\n1 2\n";
const std::string kFeatures = "1 0.5\n2 -8\n4 16\n";

class Importing : public GnnTest {
 protected:
  // Each node's sum over the features of its sources, which shows both the edges and the features.
  absl::StatusOr<std::vector<float>> Sums() {
    RETURN_IF_ERROR(Import().status());
    UseModel(Write("model", Safetensors({{"conv.lin_l.weight", {{1, 2}}}})), "aggregator: 'sum'");
    return Infer();
  }

  absl::Status Refusal(std::string_view edges, std::string_view features) {
    UseGraph(edges, features);
    return Import().status();
  }
};

TEST_F(Importing, EdgesInAnyFormGiveTheSameGraph) {
  for (const std::string& edges : {
           kEdges,
           std::string("\xEF\xBB\xBFsrc,dst\r\n0,1\r\n\r\n2,1\r\n1,2"),
           std::string("# Directed graph\n# FromNodeId\tToNodeId\n0\t1\n2\t1\n1\t2\n"),
           std::string("My graph\nTarget;Source;weight\n1;0;0,5\n1;2;1\n2;1;1\n"),
           std::string(",a,b\n0,0,1\n1,2,1\n2,1,2\n"),
           std::string("0.0e+00 1.0e+00\n2.0e+00 1.0e+00\n\"1\" \"2\"\n"),
           Npy("<i8", "2, 3", BytesOf<int64_t>({0, 2, 1, 1, 1, 2})),
           Npy("<i4", "3, 2", BytesOf<int32_t>({0, 1, 2, 1, 1, 2})),
           Npy("<u2", "2, 3", BytesOf<uint16_t>({0, 1, 2, 1, 1, 2}), true),
           Npy(">i2", "2, 3", BytesOf<int16_t>({0, 512, 256, 256, 256, 512})),
       }) {
    UseGraph(edges, kFeatures);
    EXPECT_THAT(Sums(), IsOkAndHolds(ElementsAre(0, 21.5, -6))) << edges;
  }
}

TEST_F(Importing, FeaturesInAnyFormGiveTheSameGraph) {
  for (const std::string& features : {
           std::string("a;b\n1;0,5\n2;-8\n4;16\n"),
           std::string("node_id,a,b\n0,1,.5\n1,2,-8\n2,+4,1.6e1\n"),
           Npy("<f8", "3, 2", BytesOf<double>({1, 2, 4, 0.5, -8, 16}), true),
           Npy("<f2", "3, 2", BytesOf<uint16_t>({0x3c00, 0x3800, 0x4000, 0xc800, 0x4400, 0x4c00})),
       }) {
    UseGraph(kEdges, features);
    EXPECT_THAT(Sums(), IsOkAndHolds(ElementsAre(0, 21.5, -6))) << features;
  }
}

TEST_F(Importing, SparseIdsKeepAll64Bits) {
  for (const std::string big : {"18446744073709551615", "-9223372036854775807"}) {
    UseGraph(absl::StrCat(big, " 9007199254740993\n5 9007199254740993\n9007199254740993 5\n"), kFeatures);
    *import.mutable_node_ids() = Write("ids", big + "\n9007199254740993\n5\n");
    EXPECT_THAT(Sums(), IsOkAndHolds(ElementsAre(0, 21.5, -6)));
    ASSERT_OK_AND_ASSIGN(const NodeIndex index, NodeIndex::Open(graph));
    EXPECT_EQ(index.PositionOf(big), 0);
    EXPECT_EQ(index.IdAt(0), big);
    EXPECT_EQ(index.PositionOf("9007199254740992"), std::nullopt);
  }
  *import.mutable_node_ids() = Write("ids", "5\n6\n5\n");
  EXPECT_THAT(Import(), IsBadInput("ids: the id 5 is given twice, to rows 0 and 2"));
}

TEST_F(Importing, WarnsWhenTheDirectionLooksWrong) {
  UseGraph("0 1\n2 1\n", kFeatures);
  EXPECT_THAT(Import()->warnings(), ElementsAre(HasSubstr("import it with `undirected`")));
  import.set_undirected(true);
  EXPECT_THAT(Import()->warnings(), IsEmpty());
  EXPECT_THAT(Sums(), IsOkAndHolds(ElementsAre(-6, 21.5, -6)));

  UseGraph("0 1\n1 0\n", kFeatures);
  EXPECT_THAT(Import()->warnings(), IsEmpty());
  import.set_undirected(true);
  EXPECT_THAT(Import()->warnings(), ElementsAre(HasSubstr("`undirected` doubles them")));
  import.set_coalesce(true);
  EXPECT_THAT(Sums(), IsOkAndHolds(ElementsAre(-6, 1.5, 0)));
}

TEST_F(Importing, BadInputIsNamedWithItsPlace) {
  EXPECT_THAT(Refusal("0 1\n\n1 3\n", kFeatures), IsBadInput("edges:3: node 3 is out of range"));
  EXPECT_THAT(Refusal("0 1\n-1 2\n", kFeatures), IsBadInput("edges:2: node -1 is out of range"));
  EXPECT_THAT(Refusal("0 1\n1.5 2\n", kFeatures), IsBadInput("is not a whole number"));
  EXPECT_THAT(Refusal("0 1\n2\n", kFeatures), IsBadInput("edges:2: this row has 1 values"));
  EXPECT_THAT(Refusal(Npy("<i8", "2, 3", BytesOf<int64_t>({0, 2, 1, 1, 1})), kFeatures),
              IsBadInput("edges is truncated"));
  EXPECT_THAT(Refusal(Npy("<i1", "3, 3", "123456789"), kFeatures), IsBadInput("must have the shape [2, E]"));
  EXPECT_THAT(Refusal(kEdges, "1 2\n3 nan\n5 6\n"), IsBadInput("x:2: feature 1 is NaN"));
  EXPECT_THAT(Refusal(kEdges, Npy("<f8", "3,", BytesOf<double>({1, 2, 1e300}))),
              IsBadInput("x: row 2: feature 0 is inf"));
  EXPECT_THAT(Refusal(kEdges, Npy("|O", "3,", "")), IsBadInput("must hold integers or floats"));
  EXPECT_THAT(Refusal("a,b\n,1\n1,2\n", kFeatures), IsBadInput("edges:2: '' is not a whole number"));
  EXPECT_THAT(Refusal("0,1\n#N/A,2\n", kFeatures), IsBadInput("edges:2: '#N/A' is not a whole number"));
  EXPECT_THAT(Refusal(kEdges, ""), IsBadInput("x holds no features"));
  UseGraph(kEdges, kFeatures);
  *import.mutable_labels() = Write("y", "0\n1\n");
  EXPECT_THAT(Import(), IsBadInput("y has 2 labels, but the features have 3 rows"));
}

TEST_F(Importing, TooLittleMemoryOrDiskIsRefusedBeforeAnythingIsWritten) {
  UseRecordedGraph();
  workspace.memory = 100 * kMiB;
  const std::string message(Import().status().message());
  ASSERT_THAT(message, HasSubstr("too small to import this graph; the minimum is `memory_bytes` "));
  workspace.memory = ParseBytes(message.substr(message.rfind(' ') + 1)).value();
  workspace.disk_space = [](const Path&) { return DiskSpace{10 * kKiB, 11 * kKiB}; };
  EXPECT_FALSE(IsShortage(Import().status()));
  workspace.disk_space = [](const Path&) { return DiskSpace{10 * kKiB, kGiB}; };
  EXPECT_TRUE(IsShortage(Import().status()));
  EXPECT_THAT(Import(), FailsWith(absl::StatusCode::kFailedPrecondition, "too little disk space"));
  EXPECT_EQ(workspace.written_bytes, 0);
  workspace.disk_space = DiskSpaceAt;
  EXPECT_THAT(Import(), IsOk());
}

TEST_F(Importing, ReportsTheCutOfTwoCliquesAndABridge) {
  std::string edges = "0 1\n";
  std::string features;
  for (int a = 0; a < 20; ++a) {
    features += "1\n";
    for (int b = a + 2; b < 20; b += 2) absl::StrAppend(&edges, a, " ", b, "\n");
  }
  UseGraph(edges, features);
  import.set_undirected(true);
  import.set_partitions(2);
  EXPECT_DOUBLE_EQ(Import()->graph().edge_cut(), 1.0 / 91);
}

// Node i belongs to community i % 8. The smaller scratch holds a fraction of the edges, so it must coarsen on disk.
TEST_F(Importing, FindsPlantedCommunitiesInAnyMemory) {
  constexpr uint32_t kNodes = 16'000;
  Random random(1);
  std::vector<Edge> edges;
  int planted_cut = 0;
  while (edges.size() < 20 * kNodes) {
    const uint32_t a = random.Below(kNodes);
    const uint32_t b = random.Chance(0.05) ? random.Below(kNodes) : a % 8 + 8 * random.Below(kNodes / 8);
    if (a != b) edges.insert(edges.end(), {{a, b}, {b, a}});
    planted_cut += a % 8 != b % 8 ? 2 : 0;
  }
  const EdgeScan scan = [&](EdgeVisitor visit) {
    visit(edges);
    return absl::OkStatus();
  };
  for (const Bytes scratch : {kGiB, kMiB}) {
    ASSERT_OK_AND_ASSIGN(const Adjacency adjacency, Adjacency::Build(workspace, kNodes, scan, scratch));
    ASSERT_OK_AND_ASSIGN(const Partition partition, PartitionGraph(workspace, adjacency, 8, scratch));
    std::vector<int> part_at;
    for (int part = 0; part < std::ssize(partition.sizes); ++part) {
      EXPECT_LE(partition.sizes[part].nodes, 1.04 * kNodes / 8);
      part_at.resize(part_at.size() + partition.sizes[part].nodes, part);
    }
    std::vector<int> part_of;
    for (const uint32_t place : partition.place_of) part_of.push_back(std::exchange(part_at.at(place), -1));
    EXPECT_THAT(part_of, testing::Each(testing::Ge(0)));
    const auto cut =
        std::ranges::count_if(edges, [&](Edge edge) { return part_of[edge.source] != part_of[edge.target]; });
    EXPECT_LE(cut, 1.1 * planted_cut) << scratch;
  }
}

TEST_F(Importing, RowsComeBackInTheUsersOrderThroughAnyWindow) {
  UseRecordedGraph();
  import.set_partitions(5);
  ASSERT_THAT(Import(), IsOk());
  ASSERT_OK_AND_ASSIGN(const NodeIndex index, NodeIndex::Open(graph));
  std::map<uint32_t, int64_t> by_slot;
  std::vector<int64_t> positions(index.nodes());
  for (int64_t position = 0; position < index.nodes(); ++position) {
    positions[position] = by_slot[index.SlotAt(position)] = position;
  }
  for (const Bytes window : {1, 1000, 1'000'000}) {
    ASSERT_OK_AND_ASSIGN(RowSorter sorter, RowSorter::Create(index, 8, window, workspace.folder / "sorting"));
    for (const auto& [slot, position] : by_slot) ASSERT_THAT(sorter.Add(slot, &position), IsOk());
    std::string sorted;
    for (std::string_view rows; !(rows = sorter.NextWindow().value()).empty();) sorted += rows;
    EXPECT_EQ(sorted, BytesOf(positions));
  }
}

}  // namespace
}  // namespace orrery::gnn
