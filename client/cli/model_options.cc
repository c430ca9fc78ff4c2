#include "client/cli/model_options.h"

#include <algorithm>

#include "base/command_line/values.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/local_files.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cli {
namespace {

bool NamesFile(const std::string& value) {
  return IsFile(value) || value.find('/') != std::string::npos || value.ends_with(".json") ||
         value.ends_with(".yaml") || value.ends_with(".yml");
}

void DeclareShape(Command& command, v1::SimulateRequest& request) {
  const auto conflict = [] { return BadInput("give --model or --transformer, not both"); };
  command.Option("--model", "NAME_OR_CONFIG",
                 "A Hugging Face config.json or its folder, or gpt3-175b, llama3-8b, -70b, -405b, qwen2.5-7b, -72b, "
                 "mixtral-8x7b or -8x22b",
                 [&request, conflict](const std::string& value) {
                   v1::TrainingWorkload& model = *request.mutable_model();
                   if (model.has_dimensions()) return conflict();
                   const std::string inside = (Path(value) / "config.json").native();
                   if (const bool folder = !value.empty() && IsFile(inside); folder || NamesFile(value)) {
                     if (std::ranges::count(value, '/') == 1 && !value.ends_with(".json") && !value.starts_with('/') &&
                         !IsFolder(Path(value).parent_path())) {
                       return BadInput(Quoted(value), " is no file; nothing is downloaded, so pass its config.json");
                     }
                     *model.mutable_config() = client::LocalFile(folder ? inside : value);
                   } else {
                     model.set_preset(ToValidUtf8(value));
                   }
                   return absl::OkStatus();
                 });
  command.Choices("gpt3-175b|llama3-8b|llama3-70b|llama3-405b|qwen2.5-7b|qwen2.5-72b|mixtral-8x7b|mixtral-8x22b");
  command.Option("--transformer", "DIMENSIONS",
                 "Instead, hidden=,heads=,layers= and any of seq, vocab, kv_heads, head_size, ffn, experts, "
                 "active_experts and style=gpt|llama",
                 [&request, conflict](const std::string& value) {
                   if (request.model().has_preset() || request.model().has_config()) return conflict();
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

}  // namespace

void DeclareModel(Command& command, v1::SimulateRequest& request) {
  command.Section("Generated model");
  DeclareShape(command, request);
  const auto layout = [&request] { return request.mutable_model()->mutable_layout(); };
  const auto count = [&](const char* name, const char* help, void (v1::Layout::*set)(uint32_t)) {
    command.Option(name, "N", help, Parsed(ParseCount, [layout, set](uint32_t value) { (layout()->*set)(value); }));
  };
  count("--tp", "Tensor-parallel ranks [1]", &v1::Layout::set_tp);
  count("--pp", "Pipeline stages [1]", &v1::Layout::set_pp);
  count("--dp", "Data-parallel replicas [what --gpus leaves, else 1]", &v1::Layout::set_dp);
  count("--cp", "Context-parallel ranks [1]", &v1::Layout::set_cp);
  count("--ep", "Expert-parallel ranks, out of cp x dp [1]", &v1::Layout::set_ep);
  count("--global-batch", "Sequences in a step [micro-batch x dp x pp]", &v1::Layout::set_global_batch);
  count("--micro-batch", "Sequences in a micro-batch [1]", &v1::Layout::set_micro_batch);
  count("--interleave", "Chunks of layers on each stage [1]", &v1::Layout::set_interleave);
  command.Option("--schedule", "1f1b|gpipe", "The pipeline's schedule [1f1b]",
                 Parsed(ParseText, [layout](const std::string& name) { layout()->set_schedule(name); }));
  command.Option("--recompute", "none|selective|full", "What the backward pass computes again [none]",
                 Parsed(ParseText, [layout](const std::string& name) { layout()->set_recompute(name); }));
  command.Flag("--sequence-parallel", "Divide the activations between tensor-parallel layers too",
               [layout](bool on) { layout()->set_sequence_parallel(on); });
  command.Option("--zero", "0..3", "The ZeRO stage; 3 is FSDP [0]",
                 Parsed(ParseIndex, [layout](uint32_t stage) { layout()->set_zero(stage); }));
  command.Flag("--overlap", "Exchange gradients and weights during compute; also =false [on from --zero 1]",
               [layout](bool on) { layout()->set_overlap(on); });
}

void DeclareClusterSource(Command& command, const std::function<v1::ClusterSource*()>& source) {
  command.Option("--cluster", "PRESET_OR_FILE",
                 "GPUs and fabric: a preset such as dgx-h100, gb200-nvl72 or mi300x, or a file",
                 [source](const std::string& value) {
                   if (NamesFile(value)) {
                     *source()->mutable_file() = client::LocalFile(value);
                   } else {
                     source()->set_preset(ToValidUtf8(value));
                   }
                   return absl::OkStatus();
                 });
  command.Choices(
      "dgx-a100|dgx-a100-40gb|dgx-h100|dgx-h200|hgx-h800|dgx-b200|dgx-b300|gb200-nvl72|gb300-nvl72|mi300x|pcie-"
      "workstation");
  command.Option("--host-bandwidth", "RATE", "The network rate of a whole host of that cluster, such as 800Gbps",
                 Parsed(ParseBitsPerSecond, [source](double rate) { source()->set_host_bits_per_second(rate); }));
}

void DeclareModelAndCluster(Command& command, v1::SimulateRequest& request) {
  DeclareModel(command, request);
  command.Section("Cluster");
  command.Option("--gpus,--world", "N", "The number of GPUs", Parsed(ParseCount, [&request](uint32_t gpus) {
                   request.mutable_model()->mutable_layout()->set_world(gpus);
                 }));
  DeclareClusterSource(command, [&request] { return request.mutable_cluster(); });
  command.Option(
      "--calibration", "NAME", "A calibration from `orrery calibrate runs`",
      Parsed(ParseText, [&request](const std::string& name) { request.add_calibrations()->set_name(name); }));
}

absl::Status CheckModel(const v1::SimulateRequest& request) {
  if (request.model().source_case() != v1::TrainingWorkload::SOURCE_NOT_SET) return absl::OkStatus();
  return BadInput(request.has_model() ? "options such as --tp divide a generated model, so " : "",
                  "give --model NAME_OR_CONFIG or --transformer DIMENSIONS");
}

}  // namespace orrery::cli
