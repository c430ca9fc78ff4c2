#include "engine/gnn/model/saved_model.h"
#include "absl/strings/str_replace.h"
#include "engine/core/random.h"
#include "engine/gnn/infer/infer.h"
#include "tests/engine/gnn/gnn_fixture.h"

namespace orrery::gnn {
namespace {

class SavedModelTest : public GnnTest {
 protected:
  void UseSaved(const std::string& name, int partitions = 3) {
    UseRecordedGraph();
    if (name == "weighted") *import.mutable_edge_weights() = Recorded("edge_weights.npy");
    import.set_partitions(partitions);
    workspace.memory = kGiB;
    ASSERT_THAT(Import(), IsOk());
    infer.Clear();
    *infer.mutable_model()->mutable_file() = Recorded(name + ".safetensors");
  }

  // Runs the residual model with some of its text replaced by text of the same length.
  absl::Status RunChanged(std::string_view from, std::string_view to) {
    const std::string whole(SharedBytes::Read(GnnData("residual.safetensors"))->view());
    EXPECT_THAT(whole, testing::HasSubstr(from));
    *infer.mutable_model()->mutable_file() = Write("changed", absl::StrReplaceAll(whole, {{from, to}}));
    return Infer().status();
  }
};

TEST_F(SavedModelTest, EqualsPygWhateverThePartitionsAndTheBudget) {
  for (const std::string name : {"residual", "weighted"}) {
    for (const int partitions : {1, 2, 7}) {
      SCOPED_TRACE(absl::StrCat(name, " in ", partitions, " partitions"));
      UseSaved(name, partitions);
      EXPECT_TRUE(IsClose(Infer().value(), NpyFloats(GnnData(name + ".npy"))));
      UseLeastMemory();
      EXPECT_TRUE(IsClose(Infer().value(), NpyFloats(GnnData(name + ".npy"))));
    }
  }
}

TEST_F(SavedModelTest, CarriesOnWithItsSkipsAndItsNormOverTheGraph) {
  UseSaved("residual");
  ASSERT_OK_AND_ASSIGN(const std::vector<float> expected, Infer());
  EXPECT_EQ(result.set().architecture(), "SAGEConv+GATv2Conv 20-18-18-18-4-3");
  for (const int pass : {1, 2, 3, 4}) {
    workspace.progress = [&](std::string_view stage, double) {
      if (stage.starts_with(absl::StrCat("layer ", pass, " of 4"))) throw std::runtime_error("killed");
    };
    EXPECT_THROW(Infer().IgnoreError(), std::runtime_error);
    workspace.progress = [](std::string_view, double) {};
    EXPECT_THAT(Infer(true), IsOkAndHolds(expected));
    EXPECT_EQ(result.resumed_layers(), pass - 1);
  }
}

TEST_F(SavedModelTest, TheProbeStopsAnotherComputationBeforeAnyWork) {
  UseSaved("residual");
  for (const auto& [from, to] : {std::pair("REDUCTION_MIN", "REDUCTION_MAX"), std::pair("tanh", "relu")}) {
    EXPECT_THAT(RunChanged(from, to), IsBadInput("on the file's probe graph, the output differs from PyG's"));
    EXPECT_THAT(NamesIn(workspace.folder), testing::IsEmpty());
  }
}

TEST_F(SavedModelTest, AProgramThatDoesNotFitIsRefused) {
  UseSaved("residual");
  EXPECT_THAT(RunChanged("tanh", "sinh"), IsBadInput("there is no operation"));
  EXPECT_THAT(RunChanged(R"(format\":1)", R"(format\":2)"), IsBadInput("from a later release"));
  EXPECT_THAT(RunChanged(R"(inputs\":[0])", R"(inputs\":[9])"), IsBadInput("a value that no earlier step gives"));
  EXPECT_THAT(RunChanged(R"(features\":20)", R"(features\":21)"), IsBadInput("do not fit inputs of [21] values"));
}

TEST_F(SavedModelTest, OptionsForBareWeightsAreRefused) {
  UseSaved("residual");
  infer.mutable_model()->set_plain_stack(true);
  EXPECT_THAT(Infer(), IsBadInput("records its own computation"));
  infer.mutable_model()->set_plain_stack(false);
  infer.mutable_model()->mutable_settings()->set_activation("elu");
  EXPECT_THAT(Infer(), IsBadInput("records its own computation"));
}

TEST_F(SavedModelTest, AttentionRefusesSelfLoopsWhoseWeightsAreNotStored) {
  UseSaved("weighted");
  UseGraph("0 0\n0 0\n0 0\n0 0\n0 1\n", Npy("<f4", "2, 20", BytesOf(std::vector<float>(40))));
  *import.mutable_edge_weights() = Write("w", Npy("<f4", "5,", BytesOf<float>({1, 2, 4, 8, 1})));
  ASSERT_THAT(Import(), IsOk());
  EXPECT_THAT(Infer(), IsBadInput("more than 3 self-loops that differ in weight"));
}

TEST_F(SavedModelTest, VerifyHasOneTrial) {
  UseSaved("residual");
  orrery::v1::GnnVerifyRequest verify;
  *verify.mutable_model() = infer.model();
  for (const std::string expected : {"residual", "sage"}) {
    *verify.mutable_expected() = Recorded(expected + ".npy");
    ASSERT_OK_AND_ASSIGN(const auto found, Verify(verify, graph, workspace));
    EXPECT_EQ(found.matches(), expected == "residual");
    EXPECT_EQ(found.trials_size(), 1);
  }
}

TEST(DamagedProgram, IsRefusedOrRuns) {
  Random random(1);
  for (const char* name : {"residual.safetensors", "weighted.safetensors"}) {
    const SharedBytes bytes = SharedBytes::Read(GnnData(name)).value();
    const ModelFile whole = ReadModelFile(bytes.view(), "").value();
    int stopped_by_the_probe = 0;
    for (int trial = 0; trial < 500; ++trial) {
      ModelFile file = whole;
      std::string& text = *file.program;
      const size_t digit = text.find_first_of("0123456789", random.Below(text.find("sources")));
      text[digit] = static_cast<char>('0' + random.Below(10));
      if (const absl::StatusOr<SavedModel> saved = ReadSavedModel(std::move(file)); !saved.ok()) {
        EXPECT_THAT(saved.status(), IsBadInput(""));
      } else if (ProbeError(Compile(saved->program), saved->probe) > saved->probe.tolerance) {
        ++stopped_by_the_probe;
      }
    }
    EXPECT_GT(stopped_by_the_probe, 10) << name;
  }
}

}  // namespace
}  // namespace orrery::gnn
