// Spot markets and their jobs, and the descriptions of models and clusters.
#include <algorithm>

#include "engine/spot/price_history.h"
#include "engine/spot/profile.h"
#include "engine/spot/spot.h"
#include "engine/spot/timing_model.h"
#include "engine/spot/trace.h"
#include "engine/training/framework.h"
#include "engine/training/hardware.h"
#include "engine/training/read_model.h"
#include "orrery/v1/spot_profile.pb.h"
#include "orrery/v1/training.pb.h"
#include "tests/fuzz/targets/target.h"
#include "tests/support/memory_job.h"

namespace orrery::fuzz {
namespace {

bool FuzzSpotTrace(std::string_view input) {
  if (const auto prices = spot::ReadPriceHistory("f", TextOf(input), "", ""); Accepted(prices)) {
    Require(prices->Dollars(1, spot::kLongestRun) >= 0);
    return true;
  }
  Warnings warnings;
  const absl::StatusOr<spot::Trace> trace = spot::ReadTrace("f", TextOf(input), warnings);
  if (!Accepted(trace)) return false;
  Require(std::ranges::is_sorted(trace->events, {}, &spot::MarketEvent::time));
  for (const spot::MarketEvent& event : trace->events) {
    const int64_t subjects =
        event.kind == spot::MarketEvent::Kind::kPrice ? std::ssize(trace->prices) : trace->instances;
    Require(event.time >= 0 && event.subject >= 0 && event.subject < subjects);
  }
  return true;
}

Seeds SpotTraceSeeds() {
  return {"time,event,node\n0,add,a\n0,add,\"b\"\n2000,remove,a\n1000,ADD,c\n",
          R"({"metadata": {"gap_seconds": 300}, "data": [1, 3, 0, 2], "prices": [0.9, 0.9, 1.1, 1]})",
          R"({"SpotPriceHistory": [{"SpotPrice": "1.5", "Timestamp": "2026-01-01T00:00:00Z"}]})",
          "2023-02-15, 10:00:00, 4\n2023-02-15, 10:05:00.5, 2\n2023/02/15, 10:01, 3\n"};
}

bool FuzzSpotProfile(std::string_view input) {
  const absl::StatusOr<v1::SpotProfile> profile = spot::ReadProfile("f", TextOf(input));
  if (!Accepted(profile)) return false;
  for (const v1::TimingModel* model : {&profile->step_ms(), &profile->local_prepare_ms()}) {
    const absl::StatusOr<std::vector<double>> values = spot::Evaluate(*model, 4, 1, 8);
    if (Accepted(values)) Require(values->size() == 8);
  }
  return true;
}

Seeds SpotProfileSeeds() {
  return {SourceFile("examples/spot/profile.yaml"), "step_ms: max(2 ** stages, mod(instances, 3)) + (1 < 2 and 3)\n",
          R"({"step_ms": {"first": 900, "speedup": "1 + 1 / pipelines"}, "stage_choices": [2, 4]})"};
}

bool FuzzSpotMeasurements(std::string_view input) {
  v1::SpotFitRequest request;
  *request.mutable_measurements() = InlineFile("f", std::string(input));
  MemoryJob job;
  return Accepted(spot::Fit(request, job.context()));
}

Seeds SpotMeasurementSeeds() {
  return {
      "# A "
      "note\ninstances,stages,step_ms,global_prepare_s,slowdown\n4,4,12631,57.7,1.49\n8,4,6589,,1.5\n16,2,3e3,n/a\n",
      "| Pipelines | Step (s) |\n|---|---|\n| 1 | 1.234,5 |\n| 2 | 1 000 |\n"};
}

bool FuzzModelAndCluster(std::string_view input) {
  v1::TrainingWorkload workload;
  *workload.mutable_config() = InlineFile("f", std::string(input));
  MemoryJob job;
  Warnings warnings;
  const std::string text = TextOf(input);
  bool accepted = Accepted(training::ParseHardware("f", text));
  accepted |= Accepted(training::ParseFramework("f", text));
  for (const auto& model : {training::ReadModel(workload, job, warnings), training::ParseDimensions(text)}) {
    if (!Accepted(model)) continue;
    Require(model->Parameters() > 0 && model->FlopsPerToken(0, false) > 0);
    accepted = true;
  }
  return accepted;
}

Seeds ModelAndClusterSeeds() {
  return {
      SourceFile("examples/clusters/mi300x.yaml"),
      SourceFile("examples/models/gpt3-175b.json"),
      SourceFile("examples/models/deepseek-v3.json"),
      SourceFile("examples/frameworks/nemo.yaml"),
      R"({"model_type": "nemotron_h", "hidden_size": 8, "hybrid_override_pattern": "M*-", "num_attention_heads": 8, "vocab_size": 9,
 "mamba_num_heads": 8, "mamba_head_dim": 4, "ssm_state_size": 4})",
      "hidden=4096,heads=32,layers=4,seq=2048,vocab=32000,kv_heads=8,ffn=512,experts=8,active_experts=2,style=llama"};
}

}  // namespace

std::vector<Target> PlanningTargets() {
  return {{"spot_trace", FuzzSpotTrace, SpotTraceSeeds},
          {"spot_profile", FuzzSpotProfile, SpotProfileSeeds},
          {"spot_measurements", FuzzSpotMeasurements, SpotMeasurementSeeds},
          {"model_and_cluster", FuzzModelAndCluster, ModelAndClusterSeeds}};
}

}  // namespace orrery::fuzz
