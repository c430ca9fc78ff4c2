#include "base/options/gnn_options.h"

#include <utility>

#include "base/options/setters.h"
#include "base/units.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::options {
namespace {

// Both requests have these fields. A part exists only once an option has set it.
template <typename Request>
void DeclareModelOf(Command& command, Request& request) {
  const auto settings = [&request] { return request.mutable_model()->mutable_settings(); };
  const auto text = [&](const char* name, const char* help, auto target) {
    command.Option(name, "NAME", help, [target](const std::string& value) { return IntoName(*target())(value); });
  };
  const auto number = [&](const char* name, const char* help, void (v1::GnnSettings::*set)(double)) {
    command.Option(name, "X", help, Parsed(ParseNonNegative, [=](double value) { (settings()->*set)(value); }));
  };
  command.Option("--graph", "NAME", "An imported graph", IntoName(*request.mutable_graph()));
  command.Option(
      "--model", "FILE", "A file from Python's orrery.save_model, or bare weights",
      Parsed(ParseFile, [&request](const v1::InputFile& file) { *request.mutable_model()->mutable_file() = file; }));
  command.Option("--layer", "N", "Stop after this layer, counted from 1 [the last]",
                 Parsed(ParseCount, [&request](uint32_t layer) { request.mutable_model()->set_layer(layer); }));
  text("--precision", "Of the rows between layers: fp32, or the faster and less exact bf16 or fp16 [fp32]",
       [&request] { return request.mutable_model()->mutable_precision(); });
  command.Choices("fp32|bf16|fp16");
  DeclareMemory(command, [&request](uint64_t bytes) { request.set_memory_bytes(bytes); });

  command.Section("Only for bare weights: a state_dict from torch.save, a checkpoint, or safetensors");
  command.Flag("--plain-stack", "State that forward() is only layers, BatchNorm and one activation",
               [&request](bool on) { request.mutable_model()->set_plain_stack(on); });
  text("--state-key", "The checkpoint's entry with the weights, or a prefix of their names",
       [&request] { return request.mutable_model()->mutable_state_key(); });
  text("--activation", "Between layers: relu, elu, leaky_relu, gelu, silu, tanh, sigmoid or none [relu]",
       [=] { return settings()->mutable_activation(); });
  command.Choices("relu|elu|leaky_relu|gelu|silu|tanh|sigmoid|none");
  text("--aggregator", "Of GraphSAGE: mean, sum or max [mean]", [=] { return settings()->mutable_aggregator(); });
  command.Choices("mean|sum|max");
  command.Flag("--normalize", "GraphSAGE scales its rows to length 1", [=](bool on) { settings()->set_normalize(on); });
  text("--final-activation", "After the last layer: none, softmax or log_softmax [none]",
       [=] { return settings()->mutable_final_activation(); });
  command.Choices("none|softmax|log_softmax");
  number("--attention-slope", "GAT's negative_slope [0.2]", &v1::GnnSettings::set_attention_slope);
  number("--activation-slope", "Of the activation leaky_relu [0.01]", &v1::GnnSettings::set_activation_slope);
  number("--batch-norm-eps", "BatchNorm's epsilon [1e-5]", &v1::GnnSettings::set_batch_norm_eps);
}

}  // namespace

Setter IntoName(std::string& name) {
  return [&name](const std::string& value) {
    name = value;
    return ToValidUtf8(value) == value ? absl::OkStatus() : BadInput(Quoted(value), " is not valid UTF-8");
  };
}

void DeclareMemory(Command& command, std::function<void(uint64_t)> set) {
  command.Option("--memory", "BYTES", "The most memory that the worker may use [1GiB]",
                 [set = std::move(set)](const std::string& text) -> absl::Status {
                   ASSIGN_OR_RETURN(const Bytes bytes, ParseBytes(text));
                   if (bytes == 0) return BadInput("the budget cannot be 0");
                   set(bytes);
                   return absl::OkStatus();
                 });
}

void DeclareGnnModel(Command& command, v1::GnnInferRequest& request) { DeclareModelOf(command, request); }
void DeclareGnnModel(Command& command, v1::GnnVerifyRequest& request) { DeclareModelOf(command, request); }

}  // namespace orrery::options
