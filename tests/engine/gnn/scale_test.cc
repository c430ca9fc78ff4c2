// What keeps large graphs, and those that partition badly, within their budget.
#include <cmath>
#include <set>

#include "engine/core/random.h"
#include "engine/gnn/import/sizing.h"
#include "engine/gnn/import/store.h"
#include "engine/gnn/infer/strategy.h"
#include "tests/engine/gnn/gnn_fixture.h"

namespace orrery::gnn {
namespace {

using testing::HasSubstr;

class Scaling : public GnnTest {
 protected:
  // Communities of 200 nodes, with a hub and self-loops. The features are small whole numbers.
  void UseFarGraph(int nodes, int degree, double far, int width) {
    Random random(1);
    ends.clear();
    for (int edge = 0; edge < nodes * degree; ++edge) {
      const int32_t source = random.Below(nodes);
      const int32_t near = source / 200 * 200 + random.Below(200);
      ends.push_back(source);
      ends.push_back(edge < 9000 ? 7 : random.Chance(far) ? random.Below(nodes) : near);
    }
    features.resize(nodes * width);
    for (float& value : features) value = static_cast<float>(random.Below(4));
    UseGraph(Npy("<i4", absl::StrCat(ends.size() / 2, ", 2"), BytesOf(ends)),
             Npy("<f4", absl::StrCat(nodes, ", ", width), BytesOf(features)));
  }

  // Two layers, each of which adds a node's sources to it.
  std::vector<float> UseSums(int width) {
    Weights identity = {{width, width}, std::vector<float>(width * width)};
    for (int i = 0; i < width; ++i) identity.values[i * width + i] = 1;
    UseModel(Write("model", Safetensors({{"conv1.lin_l.weight", identity},
                                         {"conv1.lin_r.weight", identity},
                                         {"conv2.lin_l.weight", identity},
                                         {"conv2.lin_r.weight", identity}})),
             "aggregator: 'sum'");
    std::vector<float> sums = features;
    for (int layer = 0; layer < 2; ++layer) {
      const std::vector<float> input = sums;
      for (size_t i = 0; i < ends.size(); i += 2) {
        for (int at = 0; at < width; ++at) sums[ends[i + 1] * width + at] += input[ends[i] * width + at];
      }
    }
    return sums;
  }

  std::vector<int32_t> ends;
  std::vector<float> features;
};

TEST_F(Scaling, EveryMethodGivesExactSumsAndReadsWhatItSaid) {
  std::set<std::string> methods;
  for (const double far : {0.01, 0.2, 1.0}) {
    UseFarGraph(12'000, 4, far, 20);
    import.set_partitions(16);
    workspace.memory = kGiB;
    ASSERT_THAT(Import(), IsOk());
    const std::vector<float> expected = UseSums(20);
    UseLeastMemory();
    ASSERT_THAT(Infer(), IsOk());
    EXPECT_GT(result.split_partitions(), 0);
    for (Bytes more = 64 * kKiB; more <= 4 * kMiB; workspace.memory += more, more *= 2) {
      SCOPED_TRACE(absl::StrCat(far, " far, in ", workspace.memory));
      ASSERT_TRUE(Infer().value() == expected) << result.plan();
      for (const orrery::v1::GnnLayerTime& layer : result.layer_times()) {
        methods.insert(absl::StrCat(far, " ", layer.method()));
        // Reads that start within a block are not planned for, and neither are those of the moments and the labels.
        EXPECT_GE(layer.read_bytes(), layer.planned_read_bytes());
        EXPECT_LE(layer.read_bytes(), 1.15 * layer.planned_read_bytes() + 48 * 2 * kBlockBytes);
      }
    }
  }
  // The method without a name is that of the pass which gives the features their halos.
  EXPECT_THAT(methods,
              testing::IsSupersetOf({"0.01 ", "0.01 halos", "0.01 memory", "0.2 halos", "0.2 scans", "1 scans"}));
}

// Other tests hold the pass in memory against PyG.
TEST_F(Scaling, AttentionAndWeightsGiveTheSameWhileTheirSourcesGoBy) {
  std::set<std::string> methods;
  for (const double far : {0.01, 0.3}) {
    UseFarGraph(12'000, 4, far, 20);
    for (size_t i = 0; i < ends.size(); i += 2) ends[i] = (ends[i] + (ends[i] == ends[i + 1] ? 1 : 0)) % 12'000;
    std::vector<float> weights(ends.size() / 2);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = 0.5F + static_cast<float>(i % 13) / 8;
    *import.mutable_edges() = Write("edges", Npy("<i4", absl::StrCat(weights.size(), ", 2"), BytesOf(ends)));
    *import.mutable_edge_weights() = Write("w", Npy("<f4", absl::StrCat(weights.size(), ","), BytesOf(weights)));
    import.set_partitions(far < 0.1 ? 4 : 24);
    workspace.memory = kGiB;
    ASSERT_THAT(Import(), IsOk());
    for (const std::string file : {"residual.safetensors", "weighted.safetensors"}) {
      UseModel(Recorded(file));
      infer.mutable_model()->set_plain_stack(false);
      workspace.memory = kGiB;
      ASSERT_OK_AND_ASSIGN(const std::vector<float> expected, Infer());
      UseLeastMemory();
      for (Bytes more = kMiB; more <= 8 * kMiB; workspace.memory += more, more *= 2) {
        EXPECT_TRUE(IsClose(Infer().value(), expected)) << file << ": " << result.plan();
        for (const orrery::v1::GnnLayerTime& layer : result.layer_times()) methods.insert(file + " " + layer.method());
      }
    }
  }
  for (const std::string file : {"residual.safetensors", "weighted.safetensors"}) {
    EXPECT_THAT(methods, testing::IsSupersetOf({file + " halos", file + " scans"}));
  }
}

TEST_F(Scaling, SaysItsPlanBeforeItWrites) {
  UseFarGraph(1000, 10, 0.1, 4);
  ASSERT_THAT(Import(), IsOk());
  UseSums(4);
  workspace.written_bytes = 0;
  std::string early_plan;
  workspace.announce = [&](std::string_view plan) {
    if (workspace.written_bytes == 0) early_plan = plan;
  };
  ASSERT_THAT(Infer(), IsOk());
  EXPECT_THAT(early_plan, testing::MatchesRegex("layers 1-2 in memory; .* to read, .* to write"));
  EXPECT_EQ(workspace.written_bytes, result.layer_times(0).planned_written_bytes());
}

TEST_F(Scaling, FeaturesAreFloat16OnlyIfThatLosesNothing) {
  constexpr int kNodes = 20'000;  // More than a batch.
  for (const float last : {0.5F, 0.1F, 70'000.0F}) {
    UseFarGraph(kNodes, 0, 0, 1);
    features.back() = last;
    *import.mutable_features() = Write("x", Npy("<f4", absl::StrCat(kNodes, ","), BytesOf(features)));
    import.set_partitions(128);
    ASSERT_OK_AND_ASSIGN(const auto imported, Import());
    EXPECT_EQ(imported.graph().float16_features(), last == 0.5F);
    EXPECT_EQ(std::filesystem::file_size(graph / kFeaturesFile), 128 * kTileRows * (last == 0.5F ? 32 : 64));
    const std::vector<float> expected = UseSums(1);
    EXPECT_TRUE(Infer().value() == expected);
  }
}

TEST_F(Scaling, HalosAreNotPaddedAndFeaturesAreSortedInAnyMemory) {
  UseFarGraph(12'000, 4, 0.05, 20);
  import.set_partitions(40);
  ASSERT_THAT(Import(), IsOk());
  ASSERT_OK_AND_ASSIGN(Layout layout, Layout::Load(graph));
  EXPECT_LE(layout.halo_rows, layout.cut_edges);
  EXPECT_FALSE(layout.features_have_halos);
  layout.features_have_halos = true;
  layout.feature_precision = Precision::kFloat32;
  ASSERT_THAT(layout.Save(workspace, graph), IsOk());
  const std::vector<float> expected = UseSums(20);
  const auto slot_of = LoadArray<uint32_t>(workspace, graph / kSlotsFile, layout.nodes).value();
  const Array<float> rows(std::ssize(features));
  std::ranges::copy(features, rows.begin());
  UseLeastMemory();
  workspace.memory += 512 * kKiB;
  for (const Bytes memory : {kGiB, 2 * kMiB, 512 * kKiB}) {
    workspace.read_bytes = 0;
    FeatureRows given = {SetAside(workspace, rows).value(), layout.nodes, 20};
    ASSERT_THAT(StoreFeatures(workspace, graph, layout, std::move(given), slot_of, memory), IsOk());
    EXPECT_LE(workspace.read_bytes, 3 * rows.bytes());
    EXPECT_TRUE(Infer().value() == expected);
    EXPECT_EQ(result.layer_times(0).method(), "halos");
  }
}

// Its stored copy in tests/data is so small that it always runs in memory.
TEST_F(Scaling, HalosThatArePaddedAsInFormat1StillServe) {
  UseFarGraph(12'000, 4, 0.01, 20);
  import.set_partitions(6);
  ASSERT_THAT(Import(), IsOk());
  ASSERT_OK_AND_ASSIGN(Layout layout, Layout::Load(graph));
  const auto tiles = LoadArray<int64_t>(workspace, graph / kTilesFile, layout.slots / kTileRows + 1).value();
  const auto edges = LoadArray<uint32_t>(workspace, graph / kEdgesFile, tiles[tiles.size() - 1]).value();
  const auto halo = LoadArray<uint32_t>(workspace, graph / kHaloFile, layout.halo_rows).value();
  std::vector<uint32_t> padded;
  for (Part& part : layout.parts) {
    const int64_t first = std::ssize(padded);
    std::vector<uint32_t> moved_to;
    for (const Part& owner : layout.parts) {
      for (const uint32_t slot : std::span(&halo[part.first_halo_entry], part.halo_rows)) {
        if (slot < owner.first_slot || slot >= owner.first_slot + owner.slots()) continue;
        moved_to.push_back(part.slots() + std::ssize(padded) - first);
        padded.push_back(slot);
      }
      padded.resize(RoundUp(std::ssize(padded), 64));
    }
    part.halo_rows = std::ssize(padded) - first;
    const int64_t end = tiles[(part.first_slot + part.slots()) / kTileRows];
    for (int64_t edge = tiles[part.first_slot / kTileRows]; edge < end && !part.reads_all; ++edge) {
      if (edges[edge] >= part.slots()) edges[edge] = moved_to[edges[edge] - part.slots()];
    }
  }
  ASSERT_THAT(WriteFile(graph / kHaloFile, BytesOf(padded)), IsOk());
  ASSERT_THAT(SaveBytes(workspace, graph / kEdgesFile, edges.data(), edges.bytes()), IsOk());
  ASSERT_THAT(layout.Save(workspace, graph), IsOk());
  const std::vector<float> expected = UseSums(20);
  std::set<std::string> methods;
  UseLeastMemory();
  for (Bytes more = 128 * kKiB; more <= 2 * kMiB; workspace.memory += more, more *= 2) {
    EXPECT_TRUE(Infer().value() == expected) << result.plan();
    for (const orrery::v1::GnnLayerTime& layer : result.layer_times()) methods.insert(layer.method());
  }
  EXPECT_THAT(methods, testing::IsSupersetOf({"halos", "scans"}));
}

TEST_F(Scaling, ListsAreSortedInAFewScansInAnyMemory) {
  Random random(2);
  constexpr uint32_t kNodes = 10'000;
  std::vector<Edge> edges(200'000);
  std::vector<std::vector<uint32_t>> expected(kNodes);
  for (Edge& edge : edges) {
    edge = {static_cast<uint32_t>(random.Below(kNodes)),
            static_cast<uint32_t>(random.Chance(0.3) ? 300 : random.Below(kNodes))};
    expected[edge.target].push_back(edge.source);
  }
  for (const Bytes memory : {kGiB, 500 * kKiB, kKiB}) {
    int scans = 0;
    const EdgeScan scan = [&](EdgeVisitor visit) {
      ++scans;
      visit(edges);
      return absl::OkStatus();
    };
    ASSERT_OK_AND_ASSIGN(const Adjacency adjacency, Adjacency::Build(workspace, kNodes, scan, memory));
    EXPECT_LE(scans, 4);
    std::vector<std::vector<uint32_t>> lists(kNodes);
    const auto take = [&](int64_t node, uint32_t, std::span<const uint32_t> sources) {
      lists[node].insert(lists[node].end(), sources.begin(), sources.end());
    };
    ASSERT_THAT(adjacency.Scan(0, kNodes, take, [](int64_t) {}), IsOk());
    EXPECT_TRUE(lists == expected) << memory;
  }
}

TEST_F(Scaling, DefaultPartitionsAreNotSplitAtTheirBudget) {
  for (const double far : {0.02, 0.2, 1.0}) {
    UseFarGraph(16'000, 6, far, 2);
    workspace.memory = kProcessBytes + 26 * kMiB;
    ASSERT_OK_AND_ASSIGN(const auto imported, Import());
    EXPECT_GT(imported.graph().partitions(), 1);
    UseModel(Write("model", Safetensors({{"conv1.lin_l.weight", {{256, 2}}}, {"conv2.lin_l.weight", {{256, 256}}}})));
    ASSERT_THAT(Infer(), IsOk());
    EXPECT_NE(result.layer_times(1).method(), "memory");
    EXPECT_EQ(result.split_partitions(), 0) << far;
  }
}

TEST_F(Scaling, ADensePartIsCutFurther) {
  const Sizing sizing(kProcessBytes + 56 * kMiB, 100, false);
  EXPECT_THAT(sizing.CutDenseParts({{4000, 40'000}, {4000, 6'000'000}}), testing::ElementsAre(4000, 2000, 2000));
}

// Plans two layers of GraphSAGE, in the partitions that an import would choose.
void ExpectPlanWithoutSplits(PartSize graph, int64_t halo_rows, int outputs, const Workspace& workspace,
                             const std::string& methods = "layers 1-2 by halos;") {
  GraphShape shape = {{.features = 128, .features_have_halos = true}};
  const int parts = Sizing(workspace.memory, 128, false).ChooseParts(graph);
  shape.layout.parts.assign(parts, {.nodes = graph.nodes / parts, .halo_rows = halo_rows / parts});
  shape.layout.Arrange();
  shape.tiles = Array<int64_t>(shape.layout.slots / kTileRows + 1);
  for (int64_t tile = 0; tile < shape.tiles.size(); ++tile)
    shape.tiles[tile] = graph.edges * tile / (shape.tiles.size() - 1);
  Program program(128);
  for (const int width : {256, outputs}) {
    const int input = program.output;
    const int mean =
        program.Add({.op = "aggregate", .inputs = {input}, .numbers = {0}, .edges = EdgeOptions{}}).value();
    const auto product = [&](int of) {
      return program.Add({.op = "linear", .inputs = {of}, .weight = Tensor::Filled({width, program.width(of)}, 1)})
          .value();
    };
    ASSERT_THAT(program.Add({.op = "add", .inputs = {product(mean), product(input)}}), IsOk());
  }
  const Model model = Compile(program);
  ASSERT_OK_AND_ASSIGN(const Strategy strategy,
                       ChooseStrategy(shape, model, workspace, NeedsToPublish(graph.nodes, outputs)));
  EXPECT_THAT(DescribePasses(strategy.passes), HasSubstr(methods));
  for (const PlannedPass& pass : strategy.passes) {
    EXPECT_LT(pass.plan.total_bytes(), workspace.memory - kProcessBytes);
    EXPECT_EQ(pass.plan.split_parts, 0);
  }
}

TEST_F(Scaling, AdmitsTheShapeOfPapers100MIn2GiB) {
  const PartSize papers = {111'059'956, 3'231'371'744};
  UseGraph("0 1\n", Npy("<f4", absl::StrCat(papers.nodes, ", 128"), ""));
  std::filesystem::resize_file(folder.path() / "x", 4096 + papers.nodes * 512);
  workspace.memory = 2 * kGiB;
  workspace.disk_space = [](const Path&) { return DiskSpace(); };  // It is checked after the memory.
  EXPECT_THAT(Import(), FailsWith(absl::StatusCode::kFailedPrecondition, "too little disk space"));
  ExpectPlanWithoutSplits(papers, papers.edges / 10, 172, workspace);
}

TEST_F(Scaling, AWideOutputSplitsNoPartition) {
  workspace.memory = 512 * kMiB;
  ExpectPlanWithoutSplits({20'000'000, 300'000'000}, 30'000'000, 256, workspace);
}

// Five scans read each row six times. Halos of h rows a node read it 1 + h times and write it h times, so with a write
// that costs two reads they are cheaper below h = 5/3.
TEST_F(Scaling, AWrittenByteCostsTwoThatAreRead) {
  workspace.memory = kGiB;
  const PartSize size = {2'500'000, 150'000'000};
  ExpectPlanWithoutSplits(size, size.nodes * 16 / 10, 256, workspace);
  ExpectPlanWithoutSplits(size, size.nodes * 18 / 10, 256, workspace, "layer 2 by 5 scans;");
}

TEST_F(Scaling, SixteenBitsStayNearPygAndReportTheirError) {
  UseRecordedGraph();
  *import.mutable_edge_weights() = Recorded("edge_weights.npy");
  import.set_partitions(2);
  ASSERT_THAT(Import(), IsOk());
  for (const std::string file : {"residual.safetensors", "weighted.safetensors", "sage.pt", "gat.pt", "gcn.pt"}) {
    const std::vector<float> expected = NpyFloats(GnnData(file.substr(0, file.find('.')) + ".npy"));
    UseModel(Recorded(file), file == "gat.pt" ? "activation: 'elu'" : "");
    infer.mutable_model()->set_plain_stack(file.ends_with(".pt"));
    for (const auto& [precision, limit] : {std::pair("bf16", 0.1), std::pair("FP16", 0.01)}) {
      infer.mutable_model()->set_precision(precision);
      for (const bool streams : {false, true}) {
        SCOPED_TRACE(absl::StrCat(file, " in ", precision, streams ? ", streaming" : ""));
        workspace.memory = kGiB;
        if (streams) UseLeastMemory();
        ASSERT_OK_AND_ASSIGN(const std::vector<float> rows, Infer());
        double largest = 0;
        for (size_t i = 0; i < rows.size(); ++i) {
          ASSERT_TRUE(std::isfinite(rows[i]));
          largest = std::max<double>(largest, std::abs(rows[i] - expected[i]) / (1 + std::abs(expected[i])));
        }
        EXPECT_THAT(largest, testing::AllOf(testing::Gt(limit / 1000), testing::Lt(limit)));
        EXPECT_THAT(result.precision_error(), testing::AllOf(testing::Gt(largest / 20), testing::Lt(largest * 20)));
      }
    }
  }
  EXPECT_EQ(result.set().model().precision(), "fp16");
  infer.mutable_model()->set_precision("fp8");
  EXPECT_THAT(Infer(), IsBadInput("'fp8' is not a precision; choose from fp32, fp16, bf16"));
}

TEST_F(Scaling, Fp16RefusesWhatItCannotHold) {
  UseGraph("0 1\n1 0\n", "40000\n40000\n");
  ASSERT_THAT(Import(), IsOk());
  UseSums(1);
  infer.mutable_model()->set_precision("fp16");
  EXPECT_THAT(Infer(), IsBadInput("beyond fp16's largest"));
  infer.mutable_model()->set_precision("bf16");
  EXPECT_THAT(Infer(), IsOkAndHolds(testing::Each(testing::FloatNear(160'000, 2000))));
}

TEST(Precision, VectorsRoundAsSingleValuesDo) {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const Precision precision = trial % 2 == 0 ? Precision::kFloat16 : Precision::kBFloat16;
    std::vector<float> values(random.Below(100));
    for (float& value : values) value = std::bit_cast<float>(static_cast<uint32_t>(random.Below(uint64_t{1} << 32)));
    std::vector<uint16_t> together(values.size());
    std::vector<uint16_t> singly(values.size());
    Narrow(precision, values, together.data());
    for (size_t i = 0; i < values.size(); ++i) Narrow(precision, {&values[i], 1}, &singly[i]);
    ASSERT_EQ(together, singly);
  }
}

TEST(Precision, RoundsToTheNearestAndTiesToEven) {
  for (const auto& [precision, step] :
       {std::pair(Precision::kFloat16, 0x1p-10F), std::pair(Precision::kBFloat16, 0x1p-7F)}) {
    std::vector<float> values;
    std::vector<float> expected;
    for (int repeat = 0; repeat < 3; ++repeat) {  // Through the vectors, and past them.
      values.insert(values.end(), {1 + step / 2, 1 + 1.5F * step, -1 - 0.6F * step, 0x1p-24F, INFINITY});
      expected.insert(expected.end(), {1, 1 + 2 * step, -1 - step, 0x1p-24F, INFINITY});
    }
    values.push_back(NAN);
    values.push_back(NAN);
    std::vector<uint16_t> stored(values.size());
    Narrow(precision, values, stored.data());
    Widen(precision, stored.data(), values);
    EXPECT_TRUE(std::isnan(values[15]) && std::isnan(values[16]));
    values.resize(15);
    EXPECT_EQ(values, expected);
  }
}

}  // namespace
}  // namespace orrery::gnn
