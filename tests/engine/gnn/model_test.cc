#include <cmath>

#include "engine/core/random.h"
#include "engine/gnn/model/state_dict.h"
#include "tests/engine/gnn/gnn_fixture.h"

namespace orrery::gnn {
namespace {

const std::string kTutorialSettings = "activation: 'tanh' batch_norm_eps: 0.01 final_activation: 'log_softmax'";

class WeightsFile : public GnnTest {
 protected:
  WeightsFile() {
    UseRecordedGraph();
    EXPECT_THAT(Import(), IsOk());
  }

  absl::Status Run(const std::map<std::string, Weights>& tensors, const std::string& settings = "") {
    UseModel(Write("model", Safetensors(tensors)), settings);
    return Infer().status();
  }
};

TEST_F(WeightsFile, ACheckpointGivesItsWeightsAndRunsNothing) {
  UseModel(Recorded("checkpoint.pt"), kTutorialSettings);
  EXPECT_TRUE(IsClose(Infer().value(), NpyFloats(GnnData("gcn_tutorial.npy"))));
  EXPECT_FALSE(IsFolder("made-by-the-model-file"));
}

TEST_F(WeightsFile, TwoSetsOfWeightsNeedAChoice) {
  UseModel(Recorded("two_models.pt"), kTutorialSettings);
  EXPECT_THAT(Infer(), IsBadInput("name one of these with `state_key`"));
  infer.mutable_model()->set_state_key("model");
  EXPECT_TRUE(IsClose(Infer().value(), NpyFloats(GnnData("gcn_tutorial.npy"))));
  infer.mutable_model()->set_state_key("ema");
  EXPECT_FALSE(IsClose(Infer().value(), NpyFloats(GnnData("gcn_tutorial.npy"))));
}

TEST_F(WeightsFile, ThatCannotFitIsRefusedBeforeItIsLoaded) {
  workspace.memory = 128 * kMiB;
  EXPECT_THAT(Run({{"c1.lin.weight", {{1 << 11, 1 << 11}}}}), IsBadInput("need a `memory_bytes` above 148MiB"));
}

TEST_F(WeightsFile, NeedsTheUsersWordThatItIsAPlainStack) {
  UseModel(Recorded("sage.pt"));
  infer.mutable_model()->set_plain_stack(false);
  EXPECT_THAT(Infer(), IsBadInput("    import orrery\n    orrery.save_model(model, "));
}

TEST_F(WeightsFile, StateKeyPicksAPrefix) {
  for (const char* key : {"module", "module.", "model.module"}) {
    UseModel(Recorded("checkpoint.pt"), kTutorialSettings);
    infer.mutable_model()->set_state_key(key);
    EXPECT_TRUE(IsClose(Infer().value(), NpyFloats(GnnData("gcn_tutorial.npy")))) << key;
  }
  UseModel(Recorded("two_models.pt"));
  infer.mutable_model()->set_state_key("conv1");
  EXPECT_THAT(Infer(), IsBadInput("model.conv1"));

  EXPECT_THAT(Run({{"net.c1.lin.weight", {{4, 20}}}, {"net2.weight", {{4}}}}), IsBadInput("`state_key`"));
  infer.mutable_model()->set_state_key("net");
  EXPECT_THAT(Infer(), IsOk());
  infer.mutable_model()->set_state_key("ne");
  EXPECT_THAT(Infer(), IsBadInput("no weight is under"));
}

TEST_F(WeightsFile, WhatIsNoStateDictIsRefused) {
  UseModel(Recorded("whole_model.pt"));
  EXPECT_THAT(Infer(), IsBadInput("whole_model.pt: the file holds no state_dict"));
  UseModel(Recorded("x.npy"));
  EXPECT_THAT(Infer(), IsBadInput("neither a torch.save file nor a safetensors file"));
}

TEST_F(WeightsFile, WeightsThatDoNotFitAreRefused) {
  const Weights first = {{4, 20}};
  EXPECT_THAT(Run({{"c1.lin.weight", {{4, 19}}}}), IsBadInput("takes 19 features a node, but the graph has 20"));
  EXPECT_THAT(Run({{"c1.lin.weight", first}, {"head.weight", {{2, 4}}}}), IsBadInput("head.weight"));
  EXPECT_THAT(Run({{"c1.lin.weight", first}, {"c2.lin.weight", {{2, 5}}}}), IsBadInput("gives 4 values, but"));
  EXPECT_THAT(Run({{"c1.lin.weight", first}, {"c1.bias", {{5}}}}), IsBadInput("shape [5] where [4] is needed"));
  EXPECT_THAT(Run({{"c1.lin.weight", first}, {"c1.bias", {{4}, {0, NAN, 0, 0}}}}), IsBadInput("NaN"));
  EXPECT_THAT(Run({{"a.lin.weight", first}, {"b.lin.weight", {{4, 4}}}}), IsBadInput("comes first"));
  // GATv2 shares a key with GraphSAGE.
  EXPECT_THAT(Run({{"c1.lin_l.weight", first}, {"c1.att", {{1, 1, 4}}}}), IsBadInput("c1.att"));
}

TEST_F(WeightsFile, SettingsWithoutEffectAreRefused) {
  const std::map<std::string, Weights> gcn = {{"c1.lin.weight", {{4, 20}}}};
  EXPECT_THAT(Run(gcn), IsOk());
  EXPECT_THAT(Run(gcn, "aggregator: 'max'"), IsBadInput("`aggregator` is for GraphSAGE, and this is GCN 20-4"));
  EXPECT_THAT(Run(gcn, "attention_slope: 0.1"), IsBadInput("`attention_slope`"));
  EXPECT_THAT(Run(gcn, "batch_norm_eps: 0.1"), IsBadInput("`batch_norm_eps`"));
  EXPECT_THAT(Run(gcn, "activation: 'rellu'"), IsBadInput("choose from relu, elu"));
}

TEST(DamagedModelFile, IsRefusedOrStaysWithinItsBytes) {
  Random random(1);
  const std::string pickled(SharedBytes::Read(GnnData("checkpoint.pt"))->view());
  for (const std::string& whole : {pickled, Safetensors({{"c1.lin.weight", {{4, 3}}}, {"c1.bias", {{4}}}})}) {
    ASSERT_THAT(ReadModelFile(whole, ""), IsOk());
    for (int trial = 0; trial < 500; ++trial) {
      EXPECT_THAT(ReadModelFile(whole.substr(0, random.Below(std::ssize(whole) - 22)), ""), IsBadInput(""));
      std::string bytes = whole;
      bytes[random.Below(std::ssize(bytes))] = static_cast<char>(random.Bits());
      const ModelFile file = ReadModelFile(bytes, "").value_or(ModelFile());
      for (const auto& [key, tensor] : file.tensors) {
        EXPECT_TRUE(tensor.bytes.empty() ||
                    (tensor.bytes.begin() >= bytes.data() && tensor.bytes.end() <= bytes.data() + bytes.size()));
      }
    }
  }
}

}  // namespace
}  // namespace orrery::gnn
