// `orrery gnn infer` and `orrery gnn verify`.
#include <memory>

#include "base/command_line/values.h"
#include "base/text.h"
#include "client/cli/commands/gnn.h"
#include "client/local_files.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

// Both requests have these fields. A part exists only once an option has set it.
template <typename Request>
void AddModelOptions(Command& command, Request& request) {
  const auto settings = [&request] { return request.mutable_model()->mutable_settings(); };
  const auto text = [&](const char* name, const char* help, auto target) {
    command.Option(name, "NAME", help, [target](const std::string& value) { return IntoName(*target())(value); });
  };
  const auto number = [&](const char* name, const char* help, void (v1::GnnSettings::*set)(double)) {
    command.Option(name, "X", help, Parsed(ParseNonNegative, [=](double value) { (settings()->*set)(value); }));
  };
  command.Option("--graph", "NAME", "An imported graph", IntoName(*request.mutable_graph()));
  command.Option("--model", "FILE", "A file from Python's orrery.save_model, or bare weights",
                 [&request](const std::string& path) {
                   *request.mutable_model()->mutable_file() = client::LocalFile(path);
                   return absl::OkStatus();
                 });
  command.Option("--layer", "N", "Stop after this layer, counted from 1 [the last]",
                 Parsed(ParseCount, [&request](uint32_t layer) { request.mutable_model()->set_layer(layer); }));
  text("--precision", "Of the rows between layers: fp32, or the faster and less exact bf16 or fp16 [fp32]",
       [&request] { return request.mutable_model()->mutable_precision(); });
  command.Choices("fp32|bf16|fp16");
  AddMemoryOption(command, [&request](uint64_t bytes) { request.set_memory_bytes(bytes); });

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

absl::Status Infer(Session& session, const v1::GnnInferRequest& request) {
  if (request.graph().empty() || !request.model().has_file() || request.name().empty()) {
    return BadInput("give --graph, --model, and a --name for the embeddings");
  }
  v1::JobRequest job;
  *job.mutable_gnn_infer() = request;
  return session.RunJob(std::move(job));
}

absl::Status Verify(Session& session, const v1::GnnVerifyRequest& request) {
  if (request.set().empty() && (request.graph().empty() || !request.model().has_file())) {
    return BadInput("name an embedding set, or give --graph and --model");
  }
  if (!request.has_expected()) return BadInput("give rows of PyG's output with --expected");
  v1::JobRequest job;
  *job.mutable_gnn_verify() = request;
  session.LeaveFilesInPlace(job);
  absl::Status verdict;
  const Delivery judge = [&](const v1::Job&, v1::JobResult& result) {
    const v1::GnnVerifyResult& found = result.gnn_verify();
    if (!found.matches()) {
      verdict = absl::FailedPreconditionError("the model does not give the expected rows");
    } else if (!found.set().empty() && !found.trials(0).matches()) {
      verdict = absl::FailedPreconditionError(absl::StrCat(Quoted(found.set()), " was computed with other settings"));
    }
    return std::string();
  };
  RETURN_IF_ERROR(session.RunJob(std::move(job), judge));
  return verdict;
}

}  // namespace

void AddGnnModelCommands(Command& gnn, Session& session) {
  Command& infer =
      gnn.Subcommand("infer", "Run a model over every node, and store the output",
                     "orrery gnn infer --graph products --model model.safetensors --name logits --memory 1GiB");
  const auto run = std::make_shared<v1::GnnInferRequest>();
  infer.Option("--name", "NAME", "What to call the embeddings; a set of this name is replaced",
               IntoName(*run->mutable_name()));
  AddModelOptions(infer, *run);
  infer.Action([&session, run] { return Infer(session, *run); });

  Command& verify = gnn.Subcommand("verify", "Compare with PyG's output, and find the settings that match",
                                   "orrery gnn verify logits --expected sample.npy --node-ids sample_ids.npy\n"
                                   "orrery gnn verify --graph cora --model gat.pt --expected out.npy");
  const auto check = std::make_shared<v1::GnnVerifyRequest>();
  verify.Argument("SET", Command::Count::kOptional, "An embedding set, in place of a graph, a model and settings",
                  IntoName(*check->mutable_set()));
  verify.Option("--expected", "FILE", "Rows of PyG's output", [check](const std::string& path) {
    *check->mutable_expected() = client::LocalFile(path);
    return absl::OkStatus();
  });
  verify.Option("--node-ids", "FILE", "The node of each row [the graph's first nodes]",
                [check](const std::string& path) {
                  *check->mutable_node_ids() = client::LocalFile(path);
                  return absl::OkStatus();
                });
  verify.Option("--tolerance", "X", "A value may be off by X * (1 + |expected|) [1e-4]",
                Parsed(ParsePositive, [check](double tolerance) { check->set_tolerance(tolerance); }));
  AddModelOptions(verify, *check);
  verify.Action([&session, check] { return Verify(session, *check); });
}

}  // namespace orrery::cli
