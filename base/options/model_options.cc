#include "base/options/model_options.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/command_line/values.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::options {
namespace {

absl::Status TwoModels() { return BadInput("give --model or --transformer, not both"); }

// The server tells a preset from a path.
template <typename Source>
absl::Status SetPresetOrFile(const std::string& value, Source& source) {
  source.set_preset(ToValidUtf8(value));
  return absl::OkStatus();
}

// "15T", "300B" or "1.4e12".
absl::StatusOr<double> ParseTokens(std::string_view text) {
  constexpr std::pair<char, double> kUnits[] = {{'K', 1e3}, {'M', 1e6}, {'G', 1e9}, {'B', 1e9}, {'T', 1e12}};
  const auto* unit =
      std::ranges::find(kUnits, text.empty() ? ' ' : absl::ascii_toupper(text.back()), &std::pair<char, double>::first);
  const bool has_unit = unit != std::end(kUnits);
  const absl::StatusOr<double> count = ParsePositive(text.substr(0, text.size() - (has_unit ? 1 : 0)));
  if (!count.ok()) return BadInput(Quoted(text), " is not a number of tokens such as 300B or 15T");
  return *count * (has_unit ? unit->second : 1);
}

void DeclareShape(Command& command, v1::SimulateRequest& request) {
  command.Option("--transformer", "DIMENSIONS",
                 "Instead, hidden=,heads=,layers= and any of seq, vocab, kv_heads, head_size, ffn, experts, "
                 "active_experts and style=gpt|llama",
                 [&request](const std::string& value) {
                   if (request.model().has_preset() || request.model().has_config()) return TwoModels();
                   request.mutable_model()->set_dimensions(ToValidUtf8(value));
                   return absl::OkStatus();
                 });
  command.Option(
      "--seq-len", "N", "Tokens in a sequence [the model's, up to 8192]",
      Parsed(ParseCount, [&request](uint32_t count) { request.mutable_model()->set_sequence_length(count); }));
  command.Option(
      "--attention", "flash|standard", "The attention kernel [standard for GPT, else flash]",
      Parsed(ParseText, [&request](const std::string& name) { request.mutable_model()->set_attention(name); }));
}

void DeclareLayout(Command& command, v1::SimulateRequest& request) {
  using v1::Layout;
  const auto layout = [&request] { return request.mutable_model()->mutable_layout(); };
  const auto count = [&](const char* name, const char* help, void (Layout::*set)(uint32_t), bool from_zero = false) {
    command.Option(name, "N", help, Parsed(from_zero ? ParseIndex : ParseCount, [layout, set](uint32_t value) {
                     (layout()->*set)(value);
                   }));
  };
  const auto text = [&](const char* name, const char* values, const char* help, std::string* (Layout::*field)()) {
    command.Option(name, values, help,
                   Parsed(ParseText, [layout, field](const std::string& value) { *(layout()->*field)() = value; }));
  };
  const auto flag = [&](const char* name, const char* help, void (Layout::*set)(bool)) {
    command.Flag(name, help, [layout, set](bool on) { (layout()->*set)(on); });
  };
  count("--tp", "Tensor-parallel ranks [1]", &Layout::set_tp);
  count("--pp", "Pipeline stages [1]", &Layout::set_pp);
  count("--dp", "Data-parallel replicas [what --gpus leaves, else 1]", &Layout::set_dp);
  count("--cp", "Context-parallel ranks [1]", &Layout::set_cp);
  count("--ep", "Expert-parallel ranks, out of a stage's GPUs [1]", &Layout::set_ep);
  count("--etp", "Tensor-parallel ranks of an expert [as many of --tp as --ep leaves room for]", &Layout::set_etp);
  count("--global-batch", "Sequences in a step [micro-batch x dp x pp]", &Layout::set_global_batch);
  count("--micro-batch", "Sequences in a micro-batch [1]", &Layout::set_micro_batch);
  count("--interleave", "Chunks of layers on each stage [1]", &Layout::set_interleave);
  text("--stage-layers", "N,N,...", "The layers of each chunk [as even as can be]", &Layout::mutable_stage_layers);
  text("--schedule", "1f1b|gpipe|zero-bubble|dualpipe", "The pipeline's schedule [1f1b]", &Layout::mutable_schedule);
  flag("--sequence-parallel", "Divide the activations between tensor-parallel layers too",
       &Layout::set_sequence_parallel);
  count("--zero", "The ZeRO stage, from 0 to 3, which is FSDP [0]", &Layout::set_zero, /*from_zero=*/true);

  command.Section("How it runs; the framework can change these defaults");
  DeclareFramework(command, [&request] { return request.mutable_model()->mutable_framework(); });
  text("--precision", "bf16|fp8|mxfp8|nvfp4", "Of the layers' matrix products [bf16]", &Layout::mutable_precision);
  text("--recompute", "none|selective|full", "What the backward pass computes again [none]",
       &Layout::mutable_recompute);
  text("--recompute-modules", "A,B,...", "Or any of norm, act, attention, qkv, mlp and moe",
       &Layout::mutable_recompute_modules);
  flag("--overlap", "Exchange gradients and weights during compute; also =false [on from --zero 1]",
       &Layout::set_overlap);
  flag("--tp-overlap", "Run tensor-parallel exchanges in slices beside their products", &Layout::set_tp_overlap);
  flag("--ep-overlap", "Hide one micro-batch's all-to-alls behind another's kernels", &Layout::set_ep_overlap);
  flag("--pp-overlap", "Go on while a stage's send travels [on with --interleave]", &Layout::set_pp_overlap);
  text("--dispatcher", "alltoall|deepep", "How tokens reach their experts [alltoall]", &Layout::mutable_dispatcher);
  command.Option("--expert-imbalance", "F", "The tokens of the busiest expert-parallel rank over the mean [1]",
                 Parsed(ParsePositive, [layout](double factor) { layout()->set_expert_imbalance(factor); }));
  text("--cp-comm", "p2p|a2a|allgather", "How context-parallel ranks share attention [p2p]", &Layout::mutable_cp_comm);
  text("--loss", "in-place|fused|plain", "The kernel of the loss [in-place]", &Layout::mutable_loss);
  count("--mtp", "Layers of multi-token prediction [the config's]", &Layout::set_mtp, /*from_zero=*/true);
  count("--lora-rank", "Train only adapters of this rank", &Layout::set_lora_rank);
  flag("--offload-optimizer", "Keep and update the optimizer's state on the CPU", &Layout::set_offload_optimizer);
}

// `set_price` is called for each use of --price.
void DeclareRun(Command& command, v1::SimulateRequest& request, const std::function<void(double)>& set_price) {
  const auto run = [&request] { return request.mutable_model()->mutable_run(); };
  const auto time = [&](const char* name, const char* help, void (v1::TrainingRun::*set)(double)) {
    command.Option(name, "TIME", help, Parsed(ParseNanos, [run, set](double ns) { (run()->*set)(ns); }));
  };
  command.Section("The whole run");
  command.Option("--tokens", "COUNT", "How many it trains on, such as 300B or 15T",
                 Parsed(ParseTokens, [run](double tokens) { run()->set_tokens(tokens); }));
  command.Option("--price", "DOLLARS", "For one GPU-hour", Parsed(ParseNonNegative, set_price));
  time("--gpu-mtbf", "The mean time between failures of one GPU, such as 50000h [nothing fails]",
       &v1::TrainingRun::set_gpu_mtbf_ns);
  time("--checkpoint-time", "How long a checkpoint holds training up [from its size]",
       &v1::TrainingRun::set_checkpoint_ns);
  time("--restart-time", "From a failure to the next step [5min, and reading a checkpoint]",
       &v1::TrainingRun::set_restart_ns);
}

void DeclareModelName(Command& command, v1::SimulateRequest& request) {
  command.Section("Generated model");
  command.Option("--model", "NAME_OR_CONFIG",
                 "A Hugging Face config.json or its folder, or a preset such as llama3-70b, qwen3-32b or deepseek-v3",
                 [&request](const std::string& value) {
                   return request.model().has_dimensions() ? TwoModels()
                                                           : SetPresetOrFile(value, *request.mutable_model());
                 });
  command.Choices(
      "deepseek-v3|gpt-oss-20b|gpt-oss-120b|gpt3-175b|llama3-8b|llama3-70b|llama3-405b|mixtral-8x7b|mixtral-8x22b|"
      "qwen2.5-7b|qwen2.5-72b|qwen3-8b|qwen3-32b|qwen3-30b-a3b|qwen3-235b-a22b");
}

void DeclareClusterName(Command& command, Setter set) {
  command.Option("--cluster", "PRESET_OR_FILE",
                 "GPUs and fabric: a preset such as dgx-h100, gb200-nvl72 or mi300x, or a file", std::move(set));
  command.Choices(
      "dgx-a100|dgx-a100-40gb|dgx-h100|dgx-h200|hgx-h800|dgx-b200|dgx-b300|gb200-nvl72|gb300-nvl72|mi300x|"
      "pcie-workstation");
}

void DeclareHostBandwidth(Command& command, const std::function<v1::ClusterSource*()>& source) {
  command.Option("--host-bandwidth", "RATE", "The network rate of a whole host of that cluster, such as 800Gbps",
                 Parsed(ParseBitsPerSecond, [source](double rate) { source()->set_host_bits_per_second(rate); }));
}

void DeclareRunsCalibration(Command& command, v1::SimulateRequest& request) {
  command.Option(
      "--calibration", "NAME", "A calibration from `orrery calibrate runs`",
      Parsed(ParseText, [&request](const std::string& name) { request.add_calibrations()->set_name(name); }));
}

}  // namespace

void DeclareModel(Command& command, v1::SimulateRequest& request) {
  DeclareModelName(command, request);
  DeclareModelOptions(command, request);
}

void DeclareModelOptions(Command& command, v1::SimulateRequest& request) {
  DeclareShape(command, request);
  DeclareLayout(command, request);
  DeclareRun(command, request, [&request](double price) { request.mutable_model()->mutable_run()->set_price(price); });
}

void DeclareGpus(Command& command, v1::SimulateRequest& request) {
  command.Option("--gpus,--world", "N", "The number of GPUs", Parsed(ParseCount, [&request](uint32_t gpus) {
                   request.mutable_model()->mutable_layout()->set_world(gpus);
                 }));
}

void DeclareClusterSource(Command& command, const std::function<v1::ClusterSource*()>& source) {
  DeclareClusterName(command, [source](const std::string& value) { return SetPresetOrFile(value, *source()); });
  DeclareHostBandwidth(command, source);
}

void DeclareFramework(Command& command, const std::function<v1::FrameworkSource*()>& source) {
  command.Option("--framework", "PRESET_OR_FILE", "megatron, nemo, torchtitan, or your copy of one's file [megatron]",
                 [source](const std::string& value) { return SetPresetOrFile(value, *source()); });
  command.Choices("megatron|nemo|torchtitan");
}

void DeclareModelAndCluster(Command& command, v1::SimulateRequest& request) {
  DeclareModel(command, request);
  command.Section("Cluster");
  DeclareGpus(command, request);
  DeclareClusterSource(command, [&request] { return request.mutable_cluster(); });
  DeclareRunsCalibration(command, request);
}

std::function<absl::Status()> DeclarePlan(Command& command, v1::PlanRequest& plan) {
  command.Option("--top", "N", "How many layouts to list for each cluster [10]",
                 Field(plan, &v1::PlanRequest::set_top, ParseCount));
  command.Option("--confirm", "N", "How many of them to simulate on the flow network as well [0]",
                 Field(plan, &v1::PlanRequest::set_confirm, ParseIndex));
  command.Option("--memory-margin", "F", "The share of a GPU's usable memory that a layout must leave free [0.05]",
                 Field(plan, &v1::PlanRequest::set_memory_margin, ParseNonNegative));
  v1::SimulateRequest& run = *plan.mutable_run();
  const auto prices = std::make_shared<std::vector<double>>();
  DeclareModelName(command, run);
  DeclareShape(command, run);
  DeclareLayout(command, run);
  DeclareRun(command, run, [prices](double price) { prices->push_back(price); });
  command.Section("Clusters; repeat --cluster to compare several, and --price for each");
  DeclareGpus(command, run);
  DeclareClusterName(command, [&plan](const std::string& value) {
    return SetPresetOrFile(value, *plan.add_clusters()->mutable_cluster());
  });
  command.Repeatable();
  DeclareHostBandwidth(command, [&run] { return run.mutable_cluster(); });
  DeclareRunsCalibration(command, run);
  return [&plan, &run, prices] {
    if (prices->size() > 1 && std::ssize(*prices) != plan.clusters_size())
      return BadInput("give --price once, or once for each --cluster");
    if (prices->size() == 1) run.mutable_model()->mutable_run()->set_price(prices->front());
    for (int i = 0; i < plan.clusters_size(); ++i) {
      plan.mutable_clusters(i)->mutable_cluster()->MergeFrom(run.cluster());
      if (prices->size() > 1) plan.mutable_clusters(i)->set_price((*prices)[i]);
    }
    if (!plan.clusters().empty()) run.clear_cluster();
    return absl::OkStatus();
  };
}

absl::Status CheckModel(const v1::SimulateRequest& request) {
  if (request.model().source_case() != v1::TrainingWorkload::SOURCE_NOT_SET) return absl::OkStatus();
  return BadInput(request.has_model() ? "options such as --tp divide a generated model, so " : "",
                  "give --model NAME_OR_CONFIG or --transformer DIMENSIONS");
}

}  // namespace orrery::options
