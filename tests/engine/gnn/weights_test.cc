#include <map>

#include "engine/core/random.h"
#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/io/block_file.h"
#include "tests/engine/gnn/gnn_fixture.h"

namespace orrery::gnn {
namespace {

class EdgeWeights : public GnnTest {
 protected:
  using Weights = std::map<std::pair<int64_t, int64_t>, std::vector<float>>;  // By source and target.

  template <typename T>
  Array<T> Load(const char* name, int64_t count) {
    return LoadArray<T>(workspace, graph / name, count).value();
  }

  // Decodes the files as layout.h describes them.
  void ExpectStored(Weights expected) {
    ASSERT_OK_AND_ASSIGN(const Layout layout, Layout::Load(graph));
    ASSERT_OK_AND_ASSIGN(const NodeIndex index, NodeIndex::Open(graph));
    ASSERT_TRUE(layout.weighted);
    std::map<int64_t, int64_t> node_of;
    for (int64_t node = 0; node < index.nodes(); ++node) node_of[index.SlotAt(node)] = node;
    const auto degrees = Load<Degree>(kDegreesFile, layout.slots);
    const auto loops = Load<LoopWeights>(kLoopWeightsFile, layout.slots);
    const auto halo = Load<uint32_t>(kHaloFile, layout.halo_rows);
    const int64_t count = Load<int64_t>(kTilesFile, layout.slots / kTileRows + 1)[layout.slots / kTileRows];
    const auto rows = Load<uint32_t>(kEdgesFile, count);
    const auto weights = Load<float>(kWeightsFile, count);
    Weights stored;
    int64_t edge = 0;
    for (const Part& part : layout.parts) {
      for (int64_t slot = part.first_slot; slot < part.first_slot + part.nodes; ++slot) {
        const int64_t node = node_of[slot];
        for (uint32_t i = 0; i < degrees[slot].neighbours; ++i, ++edge) {
          int64_t source = rows[edge];
          if (!part.reads_all) {
            const int64_t in_halo = source - part.slots();
            source = in_halo < 0 ? part.first_slot + source : halo[part.first_halo_entry + in_halo];
          }
          stored[{node_of[source], node}].push_back(weights[edge]);
        }
        const std::vector<float> own = expected[{node, node}];
        expected.erase({node, node});
        EXPECT_EQ(degrees[slot].loops, own.size());
        EXPECT_EQ(loops[slot].sum, std::accumulate(own.begin(), own.end(), 0.0F));
        if (own.empty()) continue;
        EXPECT_EQ(loops[slot].last, own.back());
        EXPECT_EQ(loops[slot].least, std::ranges::min(own));
        EXPECT_EQ(loops[slot].greatest, std::ranges::max(own));
      }
    }
    for (auto& [ends, list] : expected) std::ranges::sort(list);
    EXPECT_EQ(stored, expected);
  }
};

TEST_F(EdgeWeights, FollowTheirEdgesThroughPartitionsReversesAndCoalescing) {
  constexpr int kNodes = 300;
  for (const int options : {0, 1, 2, 3}) {
    const bool undirected = (options & 1) != 0;
    const bool coalesce = (options & 2) != 0;
    Random random(options);
    std::vector<int64_t> ends;
    std::vector<float> weights;
    Weights expected;
    for (int edge = 0; edge < 3000; ++edge) {
      const int64_t source = random.Below(kNodes);
      const int64_t target = (source + random.Below(8)) % kNodes;
      ends.insert(ends.end(), {source, target});
      weights.push_back(static_cast<float>(random.Below(64)) / 4 - 3);
      expected[{source, target}].push_back(weights.back());
      if (undirected) expected[{target, source}].push_back(weights.back());
    }
    for (auto& [pair, list] : expected) {
      if (coalesce) list = {std::accumulate(list.begin(), list.end(), 0.0F)};
    }
    UseGraph(Npy("<i8", "3000, 2", BytesOf(ends)), Npy("<f4", "300, 1", BytesOf(std::vector<float>(kNodes))));
    *import.mutable_edge_weights() = Write("w", Npy("<f4", "3000,", BytesOf(weights)));
    import.set_partitions(4);
    import.set_undirected(undirected);
    import.set_coalesce(coalesce);
    ASSERT_THAT(Import(), IsOk());
    ExpectStored(expected);
  }
}

TEST_F(EdgeWeights, MustBeFiniteAndOneForEachEdge) {
  UseGraph("0 1\n1 0\n", "1\n2\n");
  *import.mutable_edge_weights() = Write("w", "0.5\n");
  EXPECT_THAT(Import(), IsBadInput("w has 1 weights, but there are 2 edges"));
  *import.mutable_edge_weights() = Write("w", "0.5\nnan\n");
  EXPECT_THAT(Import(), IsBadInput("w:2: the weight is nan"));
}

}  // namespace
}  // namespace orrery::gnn
