// One question has one answer, however it is asked: properties over random clusters, layouts and sizes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/training/hardware.h"
#include "tests/engine/training/requests.h"

namespace orrery {
namespace {

// By "section.key".
using ClusterKeys = std::map<std::string, std::string>;

v1::SimulateRequest On(const ClusterKeys& keys, v1::SimulateRequest request) {
  std::string text;
  std::string section;
  for (const auto& [path, value] : keys) {
    const std::string own = path.substr(0, path.find('.'));
    if (own != section) absl::StrAppend(&text, section = own, ":\n");
    absl::StrAppend(&text, "  ", path.substr(own.size() + 1), ": ", value, "\n");
  }
  *request.mutable_cluster()->mutable_file() = InlineFile("cluster.yaml", text);
  return request;
}

v1::SimulateRequest OneCollective(const std::string& kind, uint64_t size, uint32_t world) {
  v1::SimulateRequest request;
  request.mutable_collective()->set_kind(kind);
  request.mutable_collective()->set_size_bytes(size);
  request.mutable_collective()->set_world(world);
  return request;
}

double StepMs(const ClusterKeys& keys, const v1::SimulateRequest& request) {
  return Simulated(On(keys, request)).step_ms();
}

class Agreement : public testing::TestWithParam<int> {
 protected:
  int Pick(const std::vector<int>& choices) { return choices[dice_() % choices.size()]; }
  std::string Word(const std::vector<std::string>& choices) { return choices[dice_() % choices.size()]; }

  ClusterKeys RandomCluster() {
    const std::string wiring = Word({"switch", "switch", "mesh", "pcie"});
    const int gpus = Pick({1, 2, 4, 8, 8});
    return {{"gpu.name", Word({"A100", "H100", "B200", "MI300X", "other"})},
            {"gpu.tflops", absl::StrCat(Pick({300, 1000, 2500}))},
            {"gpu.memory", "80GiB"},
            {"gpu.memory_bandwidth", "3000GB/s"},
            {"host.gpus", absl::StrCat(gpus)},
            {"host.domain_gpus", absl::StrCat(gpus * (wiring == "switch" ? Pick({1, 1, 3}) : 1))},
            {"host.wiring", wiring},
            {"host.link_bandwidth", absl::StrCat(Pick({32, 200, 900}), "GB/s")},
            {"host.network_bandwidth", absl::StrCat(gpus * Pick({25, 200, 800}), "Gbps")},
            {"network.latency", absl::StrCat(Pick({300, 1000, 5000}), "ns")},
            {"network.oversubscription", absl::StrCat(Pick({1, 1, 4}))},
            {"network.switch_ports", absl::StrCat(Pick({8, 64}))}};
  }

  v1::SimulateRequest RandomCollective() {
    const std::string kind = Word({"all_reduce", "all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                   "broadcast", "reduce", "gather", "scatter"});
    return OneCollective(kind, uint64_t{1024} << dice_() % 22, 2 + dice_() % 99);
  }

  v1::SimulateRequest RandomStep() {
    const int pp = Pick({1, 2, 3});
    const int dp = Pick({1, 2, 4, 5, 6});
    const std::string layout =
        absl::StrCat("tp: ", Pick({1, 2, 4}), " cp: ", Pick({1, 1, 2}), " pp: ", pp, " dp: ", dp,
                     " ep: ", dp % 2 == 0 ? Pick({1, 2}) : 1, " zero: ", Pick({0, 1, 2, 3}),
                     " interleave: ", pp > 1 ? Pick({1, 2}) : 1, " sequence_parallel: ", Pick({0, 1}),
                     " overlap: ", Pick({0, 1, 1}), " tp_overlap: ", Pick({0, 1}), " ep_overlap: ", Pick({0, 1}),
                     " schedule: '", Word({"1f1b", "1f1b", "zero-bubble"}), "'");
    return ModelRequest("hidden=4096,heads=16,layers=6,seq=4096,vocab=4096,experts=4", layout);
  }

 private:
  std::mt19937 dice_{static_cast<uint32_t>(GetParam())};
};

TEST_P(Agreement, ClosedFormAndFlowsTimeACollectiveAlike) {
  for (int round = 0; round < 40; ++round) {
    const ClusterKeys cluster = RandomCluster();
    v1::SimulateRequest request = On(cluster, RandomCollective());
    const double closed_form = Simulated(request).step_ms();
    request.set_backend("flow");
    EXPECT_NEAR(Simulated(request).step_ms() / closed_form, 1, 0.1) << request.ShortDebugString();
  }
}

TEST_P(Agreement, AFoldedStepIsThatOfEveryRank) {
  for (int round = 0; round < 6; ++round) {
    const ClusterKeys cluster = RandomCluster();
    v1::SimulateRequest request = On(cluster, RandomStep());
    request.set_backend(round % 2 == 0 ? "analytical" : "flow");
    const v1::SimulateResult folded = Simulated(request);
    double parts_ms = 0;
    for (const v1::TimeShare& share : folded.training().breakdown()) parts_ms += share.time_ms();
    EXPECT_NEAR(parts_ms, folded.step_ms(), 1e-6) << request.ShortDebugString();
    request.set_no_shortcuts(true);
    EXPECT_NEAR(folded.step_ms() / Simulated(request).step_ms(), 1, 0.03) << request.ShortDebugString();
  }
}

TEST_P(Agreement, ClosedFormAndFlowsTimeAStepAlike) {
  for (int round = 0; round < 4; ++round) {
    ClusterKeys cluster = RandomCluster();
    cluster["network.oversubscription"] = "1";
    v1::SimulateRequest request = On(cluster, RandomStep());
    // Such sends contend at their receivers.
    request.mutable_model()->mutable_layout()->set_pp_overlap(false);
    const double closed_form = Simulated(request).step_ms();
    request.set_backend("flow");
    request.set_no_shortcuts(true);
    EXPECT_NEAR(Simulated(request).step_ms() / closed_form, 1, 0.1) << request.ShortDebugString();
  }
}

TEST_P(Agreement, NoSlowerPartMakesARunFaster) {
  const ClusterKeys slower = {{"gpu.tflops", "250"},
                              {"gpu.memory_bandwidth", "2000GB/s"},
                              {"host.link_bandwidth", "30GB/s"},
                              {"host.network_bandwidth", "20Gbps"},
                              {"network.latency", "6us"},
                              {"network.oversubscription", "5"},
                              {"software.collective_step_us", "3"},
                              {"software.network_efficiency", "0.85"},
                              {"software.host_link_efficiency", "0.75"},
                              {"software.launch_us", "200"}};
  for (int round = 0; round < 12; ++round) {
    const ClusterKeys cluster = RandomCluster();
    const v1::SimulateRequest request = round % 2 == 0 ? RandomStep() : RandomCollective();
    const v1::SimulateResult healthy = Simulated(On(cluster, request));
    const double least = 0.99 * healthy.step_ms();
    SCOPED_TRACE(On(cluster, request).ShortDebugString());
    for (const auto& [key, value] : slower) {
      ClusterKeys changed = cluster;
      changed[key] = value;
      // Slower products move launches out of the input gradients, which later stages wait for: see Tape::Finish().
      const bool moves_launches = key == "gpu.tflops" && request.model().layout().schedule() == "zero-bubble";
      EXPECT_GE(StepMs(changed, request), moves_launches ? 0.98 * healthy.step_ms() : least) << key;
    }
    v1::SimulateRequest straggling = request;
    straggling.add_slow_ranks()->set_rank(Pick({0, 1, 7, 13}) % healthy.world());
    straggling.mutable_slow_ranks(0)->set_factor(1 + Pick({1, 5, 50}) / 100.0);
    EXPECT_GE(StepMs(cluster, straggling), least);
    if (healthy.busiest_links().empty()) continue;
    v1::SimulateRequest degraded = request;
    v1::SlowLink& link = *degraded.add_slow_links();
    link.set_a(healthy.busiest_links(0).from());
    link.set_b(healthy.busiest_links(0).to());
    link.set_factor(3);
    EXPECT_GE(StepMs(cluster, degraded), healthy.step_ms());
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Agreement, testing::Range(0, 6));

TEST(ClusterFile, EveryKeyHasAnEffect) {
  const ClusterKeys base = {{"gpu.tflops", "1000"},
                            {"gpu.fp8_tflops", "2000"},
                            {"gpu.memory", "80GiB"},
                            {"gpu.memory_bandwidth", "3000GB/s"},
                            {"host.gpus", "4"},
                            {"host.link_bandwidth", "450GB/s"},
                            {"host.network_bandwidth", "400Gbps"},
                            {"network.switch_ports", "8"},
                            {"network.oversubscription", "2"}};
  ClusterKeys others = {{"gpu.name", "A100"},
                        {"gpu.generation", "blackwell"},
                        {"gpu.tflops", "500"},
                        {"gpu.fp8_tflops", "1000"},
                        {"host.cpu_link_bandwidth", "1GB/s"},
                        {"host.cpu_memory_bandwidth", "10GB/s"},
                        {"storage.host_bandwidth", "1GB/s"},
                        {"storage.bandwidth", "1GB/s"},
                        {"gpu.memory_bandwidth", "1000GB/s"},
                        {"gpu.processors", "300"},
                        {"host.gpus", "8"},
                        {"host.domain_gpus", "16"},
                        {"host.wiring", "mesh"},
                        {"host.link_bandwidth", "200GB/s"},
                        {"host.network_bandwidth", "800Gbps"},
                        {"network.latency", "9us"},
                        {"network.oversubscription", "4"},
                        {"network.switch_ports", "64"},
                        {"network.routing", "ecmp"}};
  for (const training::SoftwareKey& key : training::kSoftwareKeys)
    others[absl::StrCat("software.", key.name)] = key.limit <= 100 ? "0.3" : "900";
  for (const char* backend : {"analytical", "flow"}) {
    const v1::SimulateRequest request =
        ModelRequest("hidden=2048,heads=16,layers=2,seq=2048,experts=32,style=llama",
                     "tp: 2 pp: 2 dp: 32 ep: 32 micro_batch: 8 precision: 'fp8' offload_optimizer: true",
                     absl::StrCat("backend: '", backend, "' model { run { tokens: 1e10 gpu_mtbf_ns: 1e16 } }"));
    const auto figures = [&](const ClusterKeys& keys) {
      const v1::SimulateResult result = Simulated(On(keys, request));
      return std::tuple(result.step_ms(), result.training().memory_bytes(), result.run().days());
    };
    const auto usual = figures(base);
    for (const auto& [key, value] : others) {
      ClusterKeys changed = base;
      changed[key] = value;
      EXPECT_NE(figures(changed), usual) << key << " on " << backend;
    }
  }
  ClusterKeys small = base;
  small["gpu.memory"] = "1GiB";
  EXPECT_TRUE(Simulated(On(base, ModelRequest(kSmallGpt, ""))).training().fits());
  EXPECT_FALSE(Simulated(On(small, ModelRequest(kSmallGpt, ""))).training().fits());
}

TEST(ClosedForm, DoesNotTakeAllStagesToSendAtOnce) {
  const ClusterKeys cluster = {{"gpu.name", "H100"},
                               {"gpu.tflops", "989"},
                               {"gpu.memory", "80GiB"},
                               {"gpu.memory_bandwidth", "3350GB/s"},
                               {"host.gpus", "8"},
                               {"host.link_bandwidth", "450GB/s"},
                               {"host.network_bandwidth", "3200Gbps"},
                               {"network.oversubscription", "4"}};
  v1::SimulateRequest request = ModelRequest("hidden=12288,heads=96,layers=16", "tp: 6 pp: 8 dp: 4 zero: 1");
  const double closed_form = StepMs(cluster, request);
  request.set_backend("flow");
  request.set_no_shortcuts(true);
  EXPECT_NEAR(closed_form / StepMs(cluster, request), 1, 0.15);
}

TEST(Folding, SeesSlowLinksOnALaterStage) {
  v1::SimulateRequest request = ModelRequest(kSmallGpt, "tp: 2 dp: 4 pp: 2", "fabric { spec: 'switch:16' }");
  const double healthy = Simulated(request).step_ms();
  ASSERT_TRUE(google::protobuf::TextFormat::MergeFromString("slow_links { a: 13 b: 16 factor: 40 }", &request));
  const double folded = Simulated(request).step_ms();
  EXPECT_GT(folded, 2 * healthy);
  request.set_no_shortcuts(true);
  EXPECT_NEAR(folded / Simulated(request).step_ms(), 1, 0.03);
}

}  // namespace
}  // namespace orrery
