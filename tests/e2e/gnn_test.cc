#include <csignal>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "orrery/v1/gnn.pb.h"
#include "tests/e2e/jobs.h"
#include "tests/support/arrays.h"
#include "tests/support/eventually.h"

namespace orrery {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kImport = "gnn import --name g --edges pyg/edges.npy --features pyg/x.npy --partitions 3";
const std::string kInfer = "gnn infer --graph g --name e --plain-stack --model ";

class Gnn : public testing::Test {
 protected:
  Gnn() { std::filesystem::create_directory_symlink(GnnData(), box.folder() / "pyg"); }

  std::vector<float> Exported(const std::string& set = "e") {
    EXPECT_THAT(box.Orrery("gnn export -o out.npy " + set), Succeeds());
    return NpyFloats(box.folder() / "out.npy");
  }

  std::vector<std::string> Stored(const std::string& folder) { return NamesIn(box.data_dir() / "store" / folder); }

  Sandbox box;
};

TEST_F(Gnn, RefusesGzipThatUnpacksOutOfAllProportion) {
  box.Write("part", std::string(1 << 20, ' ') + "0,1\n");
  ASSERT_THAT(box.Shell("gzip part && for i in $(seq 270); do cat part.gz; done > edges.gz"), Succeeds());
  EXPECT_THAT(box.Orrery("gnn import --name g --edges edges.gz --features pyg/x.npy").err,
              HasSubstr("edges.gz: unpacks to more than 200 times its size"));
}

TEST_F(Gnn, ServesPygsOutputFromAPrivateServerWithoutCopyingTheInputs) {
  EXPECT_THAT(box.Orrery(kImport).out, HasSubstr("Imported g, version 1: 900 nodes, 3205 directed edges, 20 features"));
  const auto result = box.Json<v1::GnnInferResult>(kInfer + "pyg/sage.pt --memory 256MiB");
  EXPECT_THAT(result.usage().peak_memory_bytes(), AllOf(testing::Gt(10 << 20), testing::Le(256 << 20)));
  EXPECT_GT(result.usage().written_bytes(), 900 * 3 * sizeof(float));
  const std::vector<float> expected = NpyFloats(GnnData("sage.npy"));
  EXPECT_TRUE(IsClose(Exported(), expected));
  EXPECT_EQ(box.Read("out.npy").substr(0, 128), SharedBytes::Read(GnnData("sage.npy"))->view().substr(0, 128));

  ASSERT_THAT(box.Orrery("gnn export e --classes -o classes.npy"), Succeeds());
  std::vector<int64_t> classes;
  for (auto row = expected.begin(); row != expected.end(); row += 3)
    classes.push_back(std::max_element(row, row + 3) - row);
  EXPECT_EQ(NpyData(box.folder() / "classes.npy"), BytesOf(classes));

  const auto found = box.Json<v1::GetEmbeddingsResponse>("gnn get e 899 7,899");
  ASSERT_EQ(found.embeddings_size(), 3);
  const v1::GnnEmbedding& hub = found.embeddings(1);
  EXPECT_TRUE(IsClose({hub.values().begin(), hub.values().end()}, {&expected[21], &expected[24]}));
  EXPECT_EQ(hub.predicted_class(), classes[7]);
  EXPECT_THAT(box.Orrery("gnn get e 900"), Exits(2, "has no node"));
  EXPECT_THAT(Stored("work"), IsEmpty());
  EXPECT_THAT(Stored("blobs"), IsEmpty());
}

TEST_F(Gnn, ImportsAnOgbFolderThroughASharedServer) {
  const auto server = StartSharedServer(box);
  box.Write("ogb/raw/edge.csv", "0,1\n1,2\n");
  std::string features;
  for (int node = 0; node < 20'000; ++node) absl::StrAppend(&features, node, ".00,100\n");  // Large enough for a file.
  box.Write("ogb/raw/num-node-list.csv", "20000\n");
  box.Write("ogb/split/time/test.csv", "0\n2\n");
  box.Write("model", Safetensors({{"conv.lin_l.weight", {{2, 2}, {1, 0, 0, 1}}}}));
  ASSERT_THAT(box.Shell("yes 1 | head -20000 >ogb/raw/node-label.csv && gzip ogb/raw/* ogb/split/time/*"), Succeeds());
  box.Write("ogb/raw/node-feat.csv", features);
  ASSERT_THAT(box.Orrery("gnn import --name g --ogb ogb --undirected"), Succeeds());
  EXPECT_THAT(box.Orrery(kInfer + "model --aggregator sum").out, HasSubstr("test    100.00%"));
  EXPECT_THAT(box.Json<v1::GetEmbeddingsResponse>("gnn get e 1").embeddings(0).values(), ElementsAre(2, 200));

  box.Write("ogb/raw/node-feat.csv", "1,2\n3,4\n5,6\n");
  EXPECT_THAT(box.Orrery("gnn import --name g --ogb ogb"),
              Exits(2, "has 3 rows, but ogb/raw/num-node-list.csv.gz says"));
  ASSERT_THAT(box.Shell("gzip <ogb/raw/node-feat.csv | head -c 24 >cut.gz"), Succeeds());
  EXPECT_THAT(box.Orrery("gnn import --name g --ogb ogb --features cut.gz"),
              Exits(2, "cut.gz: the gzip data is cut short"));
}

TEST_F(Gnn, ASetOutlivesItsGraphAndVersionsAreNeverGivenTwice) {
  ASSERT_THAT(box.Orrery(kImport), Succeeds());
  ASSERT_THAT(box.Orrery(kInfer + "pyg/sage.pt"), Succeeds());
  ASSERT_THAT(box.Orrery(kImport + " --partitions 5 --undirected"), Succeeds());
  EXPECT_TRUE(IsClose(Exported(), NpyFloats(GnnData("sage.npy"))));
  EXPECT_THAT(box.Orrery("gnn verify e --expected pyg/sage.npy"), Exits(2, "on version 1 of the graph"));
  ASSERT_THAT(box.Orrery("gnn delete --graph g"), Succeeds());
  ASSERT_THAT(box.Orrery("server stop"), Succeeds());
  EXPECT_TRUE(IsClose(Exported(), NpyFloats(GnnData("sage.npy"))));
  EXPECT_THAT(box.Orrery(kInfer + "pyg/gcn.pt"), Exits(2, "there is no graph"));

  EXPECT_EQ(box.Json<v1::GnnImportResult>(kImport).graph().version(), 3);
  ASSERT_THAT(box.Orrery(kInfer + "pyg/gcn.pt"), Succeeds());
  EXPECT_TRUE(IsClose(Exported(), NpyFloats(GnnData("gcn.npy"))));
  EXPECT_THAT(box.Orrery("gnn get e 0 --set-version 3"), Exits(1, "has version 2 and keeps 1, not 3"));
  EXPECT_THAT(box.Orrery("gnn list").out, AllOf(HasSubstr("g v3"), HasSubstr("GCN 20-36-36-3 with BatchNorm")));
  EXPECT_EQ(Stored("embeddings").size(), 2);
  ASSERT_THAT(box.Orrery("gnn delete e"), Succeeds());
  EXPECT_THAT(box.Orrery("gnn get e 0"), Exits(2, "there is no embedding set"));
  EXPECT_THAT(Stored("embeddings"), IsEmpty());
}

TEST_F(Gnn, RunsASavedModelAndKeepsItWhenBareWeightsAreRefused) {
  ASSERT_THAT(box.Orrery(kImport), Succeeds());
  const std::string infer = "gnn infer --graph g --name e --model ";
  EXPECT_THAT(box.Orrery(infer + "pyg/residual.safetensors").out, HasSubstr("the saved computation"));
  EXPECT_THAT(box.Orrery(infer + "pyg/sage.pt"), Exits(2, "import orrery\n    orrery.save_model(model, "));
  EXPECT_TRUE(IsClose(Exported(), NpyFloats(GnnData("residual.npy"))));
  EXPECT_THAT(box.Orrery("gnn verify e --expected pyg/residual.npy"), Succeeds());
  EXPECT_THAT(box.Orrery("gnn verify e --expected pyg/sage.npy"), Exits(1, "does not give the expected rows"));
}

TEST_F(Gnn, VerifyFailsForASetWithTheWrongActivation) {
  ASSERT_THAT(box.Orrery(kImport), Succeeds());
  EXPECT_THAT(box.Orrery(kInfer + "pyg/gat.pt"), Exits(0, "GAT models often use elu"));
  const Finished wrong = box.Orrery("gnn verify e --expected pyg/gat.npy");
  EXPECT_THAT(wrong, Exits(1, "was computed with other settings"));
  EXPECT_THAT(wrong.out, HasSubstr("Compute it again with --plain-stack --activation elu\n"));
  EXPECT_THAT(box.Orrery("gnn verify --graph g --model pyg/gat.pt --expected pyg/gat.npy"), Succeeds());
  EXPECT_THAT(box.Orrery("gnn verify e --expected pyg/gat.npy --activation elu"), Exits(2, "brings its own"));
}

TEST_F(Gnn, AFailedJobLeavesNothingAndReplacesNothing) {
  ASSERT_THAT(box.Orrery(kImport), Succeeds());
  box.Write("edges.txt", "0 1\n5 900\n");
  EXPECT_THAT(box.Orrery(kImport + " --edges edges.txt"), Exits(2, "edges.txt:2: node 900 is out of range"));
  EXPECT_THAT(box.Orrery(kImport + " --edges absent.txt"), Exits(2, "absent.txt"));
  EXPECT_THAT(box.Orrery(kInfer + "pyg/sage.pt --memory 1MiB"), Exits(2, "the minimum is --memory"));
  const auto list = box.Json<v1::ListGnnDataResponse>("gnn list");
  EXPECT_EQ(list.graphs(0).version(), 1);
  EXPECT_THAT(list.sets(), IsEmpty());
  EXPECT_THAT(Stored("graphs"), ElementsAre("1"));
  EXPECT_THAT(Stored("work"), IsEmpty());
}

// Job 3 runs a model so deep that a test can act between its layers, to replace the set that job 2 made.
class GnnInterrupted : public Gnn {
 protected:
  void SetUp() override {
    std::map<std::string, Weights> tensors;
    for (int layer = 0; layer < 400; ++layer) {
      Weights& root = tensors[absl::StrCat("convs.", layer, ".lin_r.weight")] = {{20, 20}, std::vector<float>(400)};
      tensors[absl::StrCat("convs.", layer, ".lin_l.weight")] = {{20, 20}, std::vector<float>(400, 1e-4F)};
      for (int i = 0; i < 20; ++i) root.values[20 * i + (i + 1) % 20] = 1;
    }
    box.Write("deep", Safetensors(tensors));
    ASSERT_THAT(box.Orrery(kImport), Succeeds());
    ASSERT_THAT(box.Orrery(kInfer + "pyg/sage.pt"), Succeeds());
    server = ServerPid(box);
    ASSERT_THAT(box.Orrery(kInfer + "deep --detach"), Succeeds());
    ASSERT_TRUE(Eventually([&] {
      const std::vector<std::string> files = Stored("work/3");
      return std::ranges::any_of(files, [](const std::string& name) {
        return name.starts_with("layer-") && name >= "layer-2" && !name.ends_with(".part");
      });
    }));
    worker = WorkerOfServer();
    ASSERT_GT(worker, 0);
    kill(worker, SIGSTOP);
  }

  pid_t WorkerOfServer() const {
    for (const std::string& process : NamesIn("/proc")) {
      const absl::StatusOr<SharedBytes> status = SharedBytes::Read(Path("/proc") / process / "status");
      pid_t pid = 0;
      if (status.ok() && status->view().starts_with("Name:\torrery-gnn") &&
          status->view().find(absl::StrCat("PPid:\t", server, "\n")) != std::string_view::npos &&
          absl::SimpleAtoi(process, &pid)) {
        return pid;
      }
    }
    return 0;
  }

  void ExpectResumedWithTheSameResult() {
    EXPECT_GT(box.Json<v1::GnnInferResult>("jobs watch 3").resumed_layers(), 0);
    ASSERT_THAT(box.Orrery(kImport), Succeeds());
    ASSERT_THAT(box.Orrery(kInfer + "deep --name undisturbed"), Succeeds());
    EXPECT_EQ(Exported("e"), Exported("undisturbed"));
    EXPECT_THAT(Stored("work"), IsEmpty());
  }

  pid_t server = 0;
  pid_t worker = 0;
};

TEST_F(GnnInterrupted, ResumesAfterAKillOfTheWorkerWhileReadersKeepTheOldVersion) {
  EXPECT_TRUE(IsClose(Exported(), NpyFloats(GnnData("sage.npy"))));
  EXPECT_THAT(box.Orrery("gnn delete --graph g"), Succeeds());
  kill(worker, SIGKILL);
  ExpectResumedWithTheSameResult();
}

TEST_F(GnnInterrupted, ResumesAfterAKillOfTheServerOnceItsWorkerHasGone) {
  KillServer(box);
  EXPECT_TRUE(JobReaches(box, "3", "waiting for the last worker to exit"));
  kill(worker, SIGCONT);
  ExpectResumedWithTheSameResult();
}

TEST_F(GnnInterrupted, CancellingLeavesNoFiles) {
  EXPECT_THAT(box.Orrery("jobs cancel 3"), Succeeds());
  EXPECT_THAT(Stored("work"), IsEmpty());
  EXPECT_EQ(box.Json<v1::GetEmbeddingsResponse>("gnn get e 0").version(), 1);
}

}  // namespace
}  // namespace orrery
