#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/command_line/values.h"
#include "base/text.h"
#include "client/cli/commands/gnn.h"
#include "client/local_files.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

using client::LocalFile;
using v1::GnnImportRequest;

using MoreFiles = google::protobuf::RepeatedPtrField<v1::InputFile>;

absl::Status AddParts(const Path& path, v1::InputFile& first, MoreFiles& more) {
  (first.name().empty() ? first : *more.Add()) = LocalFile(path);
  return absl::OkStatus();
}

absl::Status AddWeights(const std::string& text, GnnImportRequest& request) {
  const std::string ending = Path(text).extension();
  const bool is_like_a_path = text.find('/') != std::string::npos || ending == ".npy" || ending == ".csv" ||
                              ending == ".parquet" || ending == ".gz";
  ASSIGN_OR_RETURN(const bool exists, IsPresent(text));
  if (exists || is_like_a_path) {
    return AddParts(text, *request.mutable_edge_weights(), *request.mutable_more_edge_weights());
  }
  if (!request.edge_weight_column().empty()) return BadInput("only one column can hold the weights");
  return IntoName(*request.mutable_edge_weight_column())(text);
}

Setter IntoNames(google::protobuf::RepeatedPtrField<std::string>& names) {
  return [&names](const std::string& text) -> absl::Status {
    for (const std::string_view name : absl::StrSplit(text, ',')) {
      RETURN_IF_ERROR(IntoName(*names.Add())(std::string(absl::StripAsciiWhitespace(name))));
    }
    return absl::OkStatus();
  };
}

absl::Status Import(Session& session, const GnnImportRequest& request) {
  if (request.name().empty()) return BadInput("give the graph a name with --name");
  v1::JobRequest job;
  *job.mutable_gnn_import() = request;
  session.LeaveFilesInPlace(job);  // They can be larger than the store has room for.
  return session.RunJob(std::move(job));
}

absl::Status AddSplit(const std::string& text, GnnImportRequest& request) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return BadInput(Quoted(text), " is not NAME=FILE, such as test=test_idx.npy");
  v1::GnnSplitFile& split = *request.add_splits();
  RETURN_IF_ERROR(AddParts(text.substr(equals + 1), *split.mutable_nodes(), *split.mutable_more_nodes()));
  return IntoName(*split.mutable_name())(text.substr(0, equals));
}

}  // namespace

void AddGnnImportCommand(Command& gnn, Session& session) {
  Command& command = gnn.Subcommand("import", "Partition a graph and store it",
                                    "orrery gnn import --name cora --edges edge_index.npy --features x.npy\n"
                                    "orrery gnn import --name products --ogb ogbn_products --undirected");
  const auto options = std::make_shared<GnnImportRequest>();
  GnnImportRequest& request = *options;
  const auto file = [&](const char* name, const char* help, v1::InputFile* (GnnImportRequest::*first)(),
                        MoreFiles* (GnnImportRequest::*more)()) {
    command.Option(name, "PATH", help, [&request, first, more](const std::string& path) {
      return AddParts(path, *(request.*first)(), *(request.*more)());
    });
    command.Repeatable();
  };
  command.Option("--name", "NAME", "What to call it; a graph of this name is replaced",
                 IntoName(*request.mutable_name()));
  orrery::options::DeclareMemory(command, [&request](uint64_t bytes) { request.set_memory_bytes(bytes); });
  command.Option("--partitions", "N", "How many partitions [as the budget needs]",
                 Parsed(ParseCount, [&request](uint32_t count) { request.set_partitions(count); }));

  command.Section("Files: Parquet, .npy, .npz or text. Name a folder, or repeat an option, for several parts");
  file("--edges", "Pairs of source and target", &GnnImportRequest::mutable_edges,
       &GnnImportRequest::mutable_more_edges);
  file("--features", "One row a node", &GnnImportRequest::mutable_features, &GnnImportRequest::mutable_more_features);
  file("--labels", "A class or a one-hot row for each node, or pairs of id and class",
       &GnnImportRequest::mutable_labels, &GnnImportRequest::mutable_more_labels);
  command.Option("--split", "NAME=FILE", "Ids or a mask of nodes on which to report accuracy; repeatable",
                 [&request](const std::string& text) { return AddSplit(text, request); });
  file("--node-ids", "The id of each feature row [0, 1, 2 and so on]", &GnnImportRequest::mutable_node_ids,
       &GnnImportRequest::mutable_more_node_ids);
  command.Option("--ogb", "DIR", "An OGB data set, for the files that are not given", IntoName(*request.mutable_ogb()));
  command.Option("--ogb-split", "NAME", "Which folder of its split/, if it has several",
                 IntoName(*request.mutable_ogb_split()));

  command.Section("Columns: by name, or without a header by number from 1");
  command.Option("--edge-columns", "SOURCE,TARGET", "Of the edges", IntoNames(*request.mutable_edge_columns()));
  command.Option("--node-id-column", "NAME", "The features' column of ids",
                 IntoName(*request.mutable_node_id_column()));
  command.Flag("--id-column", "That is their first column", [&request](bool on) { request.set_id_column(on); });
  command.Option("--feature-columns", "A,B,C..Z", "The features, in the model's order [all but ids and labels]",
                 IntoNames(*request.mutable_feature_columns()));
  command.Option("--label-column", "NAME", "The classes, in the labels or else in the features",
                 IntoName(*request.mutable_label_column()));

  command.Section("Edges");
  command.Option("--edge-weights", "FILE_OR_COLUMN", "A weight for each edge, or the edges' column of weights",
                 [&request](const std::string& text) { return AddWeights(text, request); });
  command.Repeatable();
  command.Flag("--drop-unknown-edges", "Leave out, and count, the edges that name an unknown node",
               [&request](bool on) { request.set_drop_unknown_edges(on); });
  command.Flag("--undirected", "Add the reverse of every edge", [&request](bool on) { request.set_undirected(on); });
  command.Flag("--coalesce", "Keep one of each repeated edge, and add up their weights",
               [&request](bool on) { request.set_coalesce(on); });
  command.Action([&session, options] { return Import(session, *options); });
}

}  // namespace orrery::cli
