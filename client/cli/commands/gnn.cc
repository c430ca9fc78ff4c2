// `orrery gnn`, and those of its subcommands that start no job.
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/command_line/values.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire/messages.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/gnn.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::cli {
namespace {

struct GnnOptions {
  std::string set;
  std::string graph;
  std::string output;
  bool classes = false;
  uint32_t version = 0;
  v1::GetEmbeddingsRequest lookup;
};

absl::Status Get(Session& session, GnnOptions& options) {
  ASSIGN_OR_RETURN(client::Client* const client, ConnectWithoutJob(session));
  options.lookup.set_name(options.set);
  ASSIGN_OR_RETURN(const v1::GetEmbeddingsResponse found, client->GetEmbeddings(options.lookup));
  std::vector<std::vector<std::string>> rows = {{"id", "class", "values"}};
  for (const v1::GnnEmbedding& node : found.embeddings()) {
    rows.push_back({node.id(), node.has_predicted_class() ? absl::StrCat(node.predicted_class()) : "-",
                    absl::StrJoin(node.values(), " ")});
  }
  std::string text = Table("rrl", rows);
  if (!found.unknown_ids().empty()) {
    const auto quote = [](std::string* out, const std::string& id) { out->append(Quoted(id)); };
    absl::StrAppend(&text, Counted(found.unknown_ids_size(), "unknown id"), ": ",
                    absl::StrJoin(found.unknown_ids(), ", ", quote), "\n");
  }
  return session.Show(found, text);
}

absl::Status ExportSet(Session& session, const GnnOptions& options) {
  if (options.output.empty()) return BadInput("name the file to write with -o FILE.npy or -o FILE.parquet");
  const std::string ending = absl::AsciiStrToLower(Path(options.output).extension().native());
  for (const std::string_view other : {".csv", ".tsv", ".txt", ".json", ".jsonl", ".npz", ".pt", ".pth", ".pkl", ".h5",
                                       ".arrow", ".feather", ".safetensors", ".gz"}) {
    if (ending == other) return BadInput("an export is a .npy or a .parquet file, not ", other);
  }
  ASSIGN_OR_RETURN(client::Client* const client, ConnectWithoutJob(session));
  v1::ExportEmbeddingsRequest request;
  request.set_name(options.set);
  request.set_classes(options.classes);
  request.set_version(options.version);
  request.set_parquet(ending == ".parquet" || ending == ".pq");
  absl::StatusOr<v1::GnnEmbeddingSet> set;
  {
    ProgressLine progress;
    set = client->ExportEmbeddings(request, options.output, [&](double done) { progress.Show("exporting", done); });
  }
  RETURN_IF_ERROR(set.status());
  if (options.output == "/dev/stdout") return absl::OkStatus();
  const std::string shape = options.classes ? absl::StrCat("int64 [", set->nodes(), "]")
                                            : absl::StrCat("float32 [", set->nodes(), ", ", set->width(), "]");
  return session.Show(*set, absl::StrCat("Wrote ", options.output, ": ", shape, request.parquet() ? " with ids" : "",
                                         ", from version ", set->version(), " of ", set->name(), "\n"));
}

absl::Status RollBackSet(Session& session, const GnnOptions& options) {
  ASSIGN_OR_RETURN(client::Client* const client, ConnectWithoutJob(session));
  ASSIGN_OR_RETURN(const v1::RollBackEmbeddingsResponse done, client->RollBackEmbeddings(options.set));
  return session.Show(done, absl::StrCat(options.set, " is at version ", done.set().version(),
                                         " again. Another rollback brings back ", done.previous_version(), ".\n"));
}

absl::Status ListGraphsAndSets(Session& session) {
  ASSIGN_OR_RETURN(client::Client* const client, ConnectWithoutJob(session));
  ASSIGN_OR_RETURN(const v1::ListGnnDataResponse list, client->ListGnnData());
  return session.Show(list, Summary(list));
}

absl::Status DeleteGraphOrSet(Session& session, const GnnOptions& options) {
  if (options.set.empty() == options.graph.empty()) return BadInput("name an embedding set, or a graph with --graph");
  ASSIGN_OR_RETURN(client::Client* const client, ConnectWithoutJob(session));
  v1::DeleteGnnDataRequest request;
  if (options.set.empty()) {
    request.set_graph(options.graph);
  } else {
    request.set_set(options.set);
  }
  RETURN_IF_ERROR(client->DeleteGnnData(request));
  return session.Show(
      v1::DeleteGnnDataResponse(),
      absl::StrCat("Deleted the ", request.has_set() ? "embedding set " : "graph ", options.set, options.graph, ".\n"));
}

}  // namespace

absl::StatusOr<client::Client*> ConnectWithoutJob(Session& session) {
  RETURN_IF_ERROR(session.RefuseDetach());
  return session.Connect();
}

Setter IntoIds(google::protobuf::RepeatedPtrField<std::string>& ids) {
  return [&ids](const std::string& text) {
    if (text.find_first_not_of("0123456789+-, ") != std::string::npos) return IntoName(*ids.Add())(text);
    for (const std::string_view id : absl::StrSplit(text, ',')) ids.Add(std::string(id));
    return absl::OkStatus();
  };
}

void AddVersionOption(Command& command, std::function<void(uint32_t)> set) {
  command.Option("--set-version", "N", "The set's current or previous version; any other fails [the current]",
                 Parsed(ParseCount, std::move(set)));
}

void AddGnnCommand(Command& program, Session& session) {
  Command& gnn = program.Subcommand("gnn", "Run a graph neural network over a graph larger than memory",
                                    "orrery gnn import --name products --ogb ogbn_products --undirected\n"
                                    "orrery gnn infer --graph products --model model.safetensors --name logits\n"
                                    "orrery gnn get logits 17 42");
  AddGnnImportCommand(gnn, session);
  AddGnnModelCommands(gnn, session);
  const auto options = std::make_shared<GnnOptions>();

  Command& get =
      gnn.Subcommand("get", "Look up nodes' embeddings and predicted classes", "orrery gnn get logits 17 42");
  get.Argument("SET", Command::Count::kOne, "The embedding set", IntoName(options->set));
  get.Argument("ID", Command::Count::kOneOrMore, "Your own node ids", IntoIds(*options->lookup.mutable_ids()));
  get.Flag("--allow-unknown", "List the ids that the set lacks, instead of failing",
           [options](bool on) { options->lookup.set_allow_unknown(on); });
  AddVersionOption(get, [options](uint32_t version) { options->lookup.set_version(version); });
  get.Action([&session, options] { return Get(session, *options); });

  AddGnnNearestCommand(gnn, session);

  Command& save = gnn.Subcommand("export", "Write a set as a .npy array, or as Parquet with ids",
                                 "orrery gnn export logits -o logits.npy\norrery gnn export logits -o logits.parquet");
  save.Argument("SET", Command::Count::kOne, "The embedding set", IntoName(options->set));
  save.Option("-o,--output", "FILE", "The file to write", options->output);
  save.Flag("--classes", "Write each node's predicted class instead", options->classes);
  AddVersionOption(save, [options](uint32_t version) { options->version = version; });
  save.Action([&session, options] { return ExportSet(session, *options); });

  Command& back = gnn.Subcommand("rollback", "Bring back a set's previous version", "orrery gnn rollback logits");
  back.Argument("SET", Command::Count::kOne, "The embedding set", IntoName(options->set));
  back.Action([&session, options] { return RollBackSet(session, *options); });

  gnn.Subcommand("list", "List the graphs and the embedding sets", "orrery gnn list").Action([&session] {
    return ListGraphsAndSets(session);
  });

  Command& remove = gnn.Subcommand("delete", "Delete an embedding set or a graph",
                                   "orrery gnn delete logits\norrery gnn delete --graph products");
  remove.Argument("SET", Command::Count::kOptional, "The embedding set", IntoName(options->set));
  remove.Option("--graph", "NAME", "A graph instead; the sets computed on it stay", IntoName(options->graph));
  remove.Action([&session, options] { return DeleteGraphOrSet(session, *options); });
}

const CommandRow kGnnCommand(120, AddGnnCommand);

}  // namespace orrery::cli
