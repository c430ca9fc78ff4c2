#include "engine/gnn/infer/infer.h"

#include <algorithm>

#include "engine/core/random.h"
#include "engine/gnn/layers/aggregate.h"
#include "tests/engine/gnn/gnn_fixture.h"

namespace orrery::gnn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Inference : public GnnTest {
 protected:
  void UseRecorded(const std::string& model, const std::string& settings = "") {
    UseRecordedGraph();
    import.set_partitions(3);
    ASSERT_THAT(Import(), IsOk());
    UseModel(Recorded(model), settings);
  }

  absl::StatusOr<orrery::v1::GnnVerifyResult> VerifyAgainst(const orrery::v1::InputFile& expected) {
    *verify.mutable_model() = infer.model();
    *verify.mutable_expected() = expected;
    return Verify(verify, graph, workspace);
  }

  orrery::v1::GnnVerifyRequest verify;
};

TEST_F(Inference, EqualsPygWhateverThePartitionsAndTheBudget) {
  const std::map<std::string, std::string> models = {
      {"sage", ""},
      {"sage_sum_gelu", "aggregator: 'add' activation: 'GELU'"},
      {"sage_max_unit", "aggregator: 'max' normalize: true activation: 'silu'"},
      {"sage_deep", "activation: 'LeakyReLU'"},
      {"gcn", ""},
      {"gcn_tutorial", "activation: 'tanh' batch_norm_eps: 0.01 final_activation: 'log_softmax'"},
      {"gat", "activation: 'elu'"},
      {"gat_slope", "activation: 'sigmoid' attention_slope: 0.4"},
      {"gin", ""},
      {"gin_pyg", "activation: 'elu'"}};
  for (const int partitions : {1, 2, 7}) {
    UseRecordedGraph();
    import.set_partitions(partitions);
    workspace.memory = kGiB;
    ASSERT_THAT(Import(), IsOk());
    for (const auto& [name, settings] : models) {
      SCOPED_TRACE(absl::StrCat(name, " in ", partitions, " partitions"));
      UseModel(Recorded(name + ".pt"), settings);
      workspace.memory = kGiB;
      ASSERT_OK_AND_ASSIGN(const std::vector<float> whole, Infer());
      EXPECT_TRUE(IsClose(whole, NpyFloats(GnnData(name + ".npy"))));
      UseLeastMemory();
      ASSERT_OK_AND_ASSIGN(const std::vector<float> tight, Infer());
      EXPECT_TRUE(IsClose(tight, NpyFloats(GnnData(name + ".npy"))));
    }
  }
}

// With weights of 0 and 1 and small whole numbers, two layers of sums are exact, and a plain loop gives them.
TEST_F(Inference, SumsAreExactOnRandomGraphs) {
  for (int seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t nodes = 1 + random.Below(seed < 3 ? 4 : 6000);
    const int64_t reach = seed % 2 == 0 ? nodes : 30;  // Without communities, and with.
    std::vector<int64_t> ends;
    for (int64_t edges = random.Below(4 * nodes); edges > 0; --edges) {
      const int64_t source = random.Below(nodes);
      ends.insert(ends.end(), {source, random.Chance(0.05) ? 0 : (source + random.Below(reach)) % nodes});
    }
    if (ends.size() == 4) ends.resize(2);  // A square array would be read as [2, E].
    std::vector<float> expected(nodes);
    for (float& value : expected) value = static_cast<float>(random.Below(4));
    UseGraph(Npy("<i8", absl::StrCat(ends.size() / 2, ", 2"), BytesOf(ends)),
             Npy("<f4", absl::StrCat(nodes, ","), BytesOf(expected)));
    import.set_partitions(1 + random.Below(std::min<int64_t>(nodes, 12)));
    import.set_undirected(seed % 3 == 0);
    for (int layer = 0; layer < 2; ++layer) {
      const std::vector<float> input = expected;
      for (size_t i = 0; i < ends.size(); i += import.undirected() ? 1 : 2) expected[ends[i ^ 1]] += input[ends[i]];
    }
    workspace.memory = kGiB;
    ASSERT_THAT(Import(), IsOk());
    const Weights one = {{1, 1}};
    UseModel(Write("model", Safetensors({{"conv1.lin_l.weight", one},
                                         {"conv1.lin_r.weight", one},
                                         {"conv2.lin_l.weight", one},
                                         {"conv2.lin_r.weight", one}})),
             "aggregator: 'sum'");
    EXPECT_THAT(Infer(), IsOkAndHolds(expected));
    UseLeastMemory();
    // From split partitions, through whole ones with their halos, to all rows at once.
    for (int step = 0; step < 4; ++step, workspace.memory += nodes * (10 + random.Below(20))) {
      EXPECT_THAT(Infer(), IsOkAndHolds(expected));
    }
  }
}

TEST_F(Inference, GivesTheSameBitsOnAnyNumberOfThreads) {
  UseRecorded("gat.pt");
  ASSERT_OK_AND_ASSIGN(const std::vector<float> expected, Infer());
  for (const int threads : {1, 5}) {
    workspace.threads = threads;
    EXPECT_THAT(Infer(), IsOkAndHolds(expected));
  }
}

TEST_F(Inference, GivesAHiddenLayerAfterItsActivation) {
  UseRecorded("sage.pt");
  infer.mutable_model()->set_layer(2);
  EXPECT_TRUE(IsClose(Infer().value(), NpyFloats(GnnData("sage_layer2.npy"))));
  EXPECT_EQ(result.set().architecture(), "GraphSAGE 20-36-8-3");
  infer.mutable_model()->set_layer(4);
  EXPECT_THAT(Infer(), IsBadInput("there is no layer 4; the model has layers 1 to 3"));
}

TEST_F(Inference, CarriesOnFromTheLastFinishedLayer) {
  UseRecorded("gcn.pt");
  ASSERT_OK_AND_ASSIGN(const std::vector<float> expected, Infer());
  for (const int layer : {1, 2, 3}) {
    workspace.progress = [&](std::string_view stage, double) {
      if (stage.starts_with(absl::StrCat("layer ", layer, " of 3"))) throw std::runtime_error("killed");
    };
    EXPECT_THROW(Infer().IgnoreError(), std::runtime_error);
    std::vector<std::string> stages;
    workspace.progress = [&](std::string_view stage, double) { stages.emplace_back(stage); };
    EXPECT_THAT(Infer(true), IsOkAndHolds(expected));
    EXPECT_EQ(result.resumed_layers(), layer - 1);
    EXPECT_EQ(stages.at(0), absl::StrCat("layer ", layer, " of 3"));
  }
}

TEST_F(Inference, RefusesTooLittleMemoryWithAMinimumThatWorks) {
  UseRecorded("sage.pt");
  workspace.memory = kMiB;
  const std::string message(Infer().status().message());
  ASSERT_THAT(message, HasSubstr("a memory budget of 1 MiB is too small to run this model on this graph"));
  workspace.memory = ParseBytes(message.substr(message.rfind(' ') + 1)).value();
  EXPECT_THAT(Infer(), IsOk());
  workspace.memory -= kMiB;
  EXPECT_THAT(Infer(), IsBadInput("too small"));
}

TEST_F(Inference, RefusesTooLittleDiskBeforeItWrites) {
  UseRecorded("sage.pt");
  workspace.disk_space = [](const Path&) { return DiskSpace{10 * kKiB, kGiB}; };
  EXPECT_THAT(Infer(), FailsWith(absl::StatusCode::kFailedPrecondition, "the data directory has 10 KiB free"));
  EXPECT_THAT(NamesIn(workspace.folder), testing::IsEmpty());
}

TEST_F(Inference, CountsCorrectClassesInEachSplit) {
  // The model repeats the features, so the predictions are 0, 1, 1, 0 and 1.
  UseGraph("", "5 1\n1 5\n0 2\n3 1\n1 4\n");
  *import.mutable_labels() = Write("y", "0\n1\n0\n-1\n1\n");
  for (const auto& [name, nodes] : {std::pair("train", "0\n2\n3\n"), std::pair("test", "0\n1\n0\n0\n1\n")}) {
    orrery::v1::GnnSplitFile& split = *import.add_splits();
    split.set_name(name);
    *split.mutable_nodes() = Write(name, nodes);
  }
  import.set_partitions(2);
  ASSERT_THAT(Import(), IsOk());
  UseModel(Write("model", Safetensors({{"conv.lin.weight", {{2, 2}, {1, 0, 0, 1}}}})));
  ASSERT_THAT(Infer(), IsOk());
  std::vector<std::string> scores;
  for (const auto& split : result.set().accuracy()) {
    scores.push_back(absl::StrCat(split.split(), " ", split.correct(), "/", split.nodes(), " ", split.accuracy()));
  }
  EXPECT_THAT(scores, ElementsAre("train 1/2 0.5", "test 2/2 1"));
}

TEST_F(Inference, VerifyNamesTheSettingsThatMatch) {
  UseRecorded("sage_max_unit.pt");
  ASSERT_OK_AND_ASSIGN(auto found, VerifyAgainst(Recorded("sage_max_unit.npy")));
  EXPECT_TRUE(found.matches());
  EXPECT_FALSE(found.trials(0).matches());
  EXPECT_EQ(found.best().settings().activation(), "silu");
  EXPECT_EQ(found.best().settings().aggregator(), "max");
  EXPECT_TRUE(found.best().settings().normalize());

  UseModel(Recorded("gcn_tutorial.pt"), "batch_norm_eps: 0.01");
  ASSERT_OK_AND_ASSIGN(found, VerifyAgainst(Recorded("gcn_tutorial.npy")));
  EXPECT_EQ(found.best().settings().activation(), "tanh");
  EXPECT_EQ(found.best().settings().final_activation(), "log_softmax");
  EXPECT_FALSE(VerifyAgainst(Recorded("gat.npy"))->matches());
  EXPECT_THAT(VerifyAgainst(Recorded("sage_layer2.npy")), IsBadInput("has 8 values a row, but the model gives 3"));
}

TEST_F(Inference, VerifyTakesASampleById) {
  UseRecorded("gat.pt");
  const std::string rows = NpyData(GnnData("gat.npy"));
  const auto sample = Write("sample", Npy("<f4", "2, 3", rows.substr(12 * 700, 12) + rows.substr(12 * 7, 12)));
  *verify.mutable_node_ids() = Write("ids", "700\n7\n");
  ASSERT_OK_AND_ASSIGN(const auto found, VerifyAgainst(sample));
  EXPECT_TRUE(found.matches());
  EXPECT_EQ(found.best().settings().activation(), "elu");
  *verify.mutable_node_ids() = Write("ids", "700\n900\n");
  EXPECT_THAT(VerifyAgainst(sample), IsBadInput("ids:2: the graph has no node 900"));
}

TEST(Aggregation, EveryVectorSizeEqualsAPlainLoop) {
  Random random(1);
  for (const int width : {1, 47, 100, 470}) {
    const int stride = StrideOf(width);
    const Array<float> sources(64 * stride);
    for (float& value : sources) value = static_cast<float>(random.Uniform()) - 0.5F;
    const Array<uint32_t> edges(8 * kTileRows + kBlockBytes);
    for (uint32_t& source : edges) source = random.Below(64);
    const Array<float> weights(edges.size());
    for (float& weight : weights) weight = static_cast<float>(random.Uniform()) - 0.5F;
    Neighbours neighbours = {.rows = sources.data(), .stride = stride, .edges = edges.data()};
    for (int node = 0; node < kTileRows; ++node) neighbours.sources[node] = std::span(&edges[8 * node], node % 9);
    const Array<char> stored(sources.bytes());
    for (int form = 0; form < 3 * (static_cast<int>(WidestVectors()) + 1); ++form) {
      const int size = form / 3;
      neighbours.precision = static_cast<Precision>(form % 3);
      neighbours.rows = stored.data();
      Narrow(neighbours.precision, sources, stored.data());
      Widen(neighbours.precision, stored.data(), sources);
      for (int kind = 0; kind < 6; ++kind) {
        const Reduction reduction = std::array{Reduction::kSum, Reduction::kMax, Reduction::kMin}[kind / 2];
        neighbours.weights = kind % 2 == 0 ? nullptr : weights.data();
        const Array<float> totals(kTileRows * stride);
        Aggregate(reduction, neighbours, {totals.data(), width}, static_cast<VectorSize>(size));
        for (int cell = 0; cell < kTileRows * width; cell += 5) {
          float expected = 0;
          for (const uint32_t& source : neighbours.sources[cell / width]) {
            const float weight = kind % 2 == 0 ? 1 : weights[&source - edges.data()];
            const float value = sources[source * stride + cell % width] * weight;
            expected = std::array{expected + value, std::max(expected, value), std::min(expected, value)}[kind / 2];
          }
          ASSERT_EQ(totals[cell / width * stride + cell % width], expected) << width << " wide, size " << size;
        }
      }
    }
  }
}

}  // namespace
}  // namespace orrery::gnn
