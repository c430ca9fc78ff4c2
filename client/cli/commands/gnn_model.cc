// `orrery gnn infer` and `orrery gnn verify`.
#include <memory>

#include "base/command_line/values.h"
#include "base/text.h"
#include "client/cli/commands/gnn.h"
#include "client/local_files.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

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
  options::DeclareGnnModel(infer, *run);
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
  options::DeclareGnnModel(verify, *check);
  verify.Action([&session, check] { return Verify(session, *check); });
}

}  // namespace orrery::cli
