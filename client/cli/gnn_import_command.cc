#include <memory>

#include "absl/strings/str_join.h"
#include "base/command_line/values.h"
#include "base/text.h"
#include "client/cli/gnn_commands.h"
#include "client/cli/input_folder.h"
#include "client/cli/terminal.h"
#include "client/local_files.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

using client::LocalFile;
using v1::GnnImportRequest;

struct ImportOptions {
  GnnImportRequest request;
  std::string ogb;
  std::string ogb_split;
};

// OGB's tables are gzipped, unless someone has unpacked them.
std::optional<Path> FindTable(const Path& folder, std::string_view stem) {
  for (const std::string_view ending : {".csv.gz", ".csv"}) {
    if (Path path = folder / absl::StrCat(stem, ending); IsFile(path)) return path;
  }
  return std::nullopt;
}

absl::Status AddOgbSplits(const Path& folder, const std::string& wanted, GnnImportRequest& request) {
  ASSIGN_OR_RETURN(std::vector<std::string> schemes, ListInputFolder(folder));
  std::erase_if(schemes, [&](const std::string& name) { return !IsFolder(folder / name); });
  if (wanted.empty() && schemes.empty()) return absl::OkStatus();
  if (wanted.empty() ? schemes.size() > 1 : std::ranges::count(schemes, wanted) == 0) {
    return BadInput(folder.native(), " holds ", schemes.empty() ? "no splits" : absl::StrJoin(schemes, ", "),
                    "; --ogb-split must name one of its folders");
  }
  for (const char* name : {"train", "valid", "test"}) {
    const std::optional<Path> nodes = FindTable(folder / (wanted.empty() ? schemes[0] : wanted), name);
    if (!nodes) continue;
    v1::GnnSplitFile& split = *request.add_splits();
    split.set_name(name);
    *split.mutable_nodes() = LocalFile(*nodes);
  }
  return absl::OkStatus();
}

// Fills in the files that no option has named.
absl::Status AddOgbFiles(const ImportOptions& options, GnnImportRequest& request) {
  const bool is_raw = !IsFolder(Path(options.ogb) / "raw");
  const Path raw = is_raw ? Path(options.ogb) : Path(options.ogb) / "raw";
  const auto find = [&](std::string_view stem, bool given, auto field) {
    const std::optional<Path> path = FindTable(raw, stem);
    if (path && !given) *(request.*field)() = LocalFile(*path);
  };
  if (!FindTable(raw, "edge")) return BadInput(options.ogb, " is not an OGB folder: it has no raw/edge.csv.gz");
  find("edge", request.has_edges(), &GnnImportRequest::mutable_edges);
  find("node-feat", request.has_features(), &GnnImportRequest::mutable_features);
  find("node-label", request.has_labels(), &GnnImportRequest::mutable_labels);
  find("num-node-list", false, &GnnImportRequest::mutable_node_count);
  find("num-edge-list", options.request.has_edges(), &GnnImportRequest::mutable_edge_count);
  if (!request.has_features()) return BadInput(raw.native(), " has no node-feat.csv.gz; give --features");
  if (request.splits().empty() && request.has_labels())
    return AddOgbSplits(Path(options.ogb) / (is_raw ? "../split" : "split"), options.ogb_split, request);
  return options.ogb_split.empty() ? absl::OkStatus() : BadInput("--ogb-split needs labels, and excludes --split");
}

absl::Status Import(Session& session, const ImportOptions& options) {
  v1::JobRequest job;
  GnnImportRequest& request = *job.mutable_gnn_import() = options.request;
  if (request.name().empty()) return BadInput("give the graph a name with --name");
  if (!options.ogb.empty()) {
    RETURN_IF_ERROR(AddOgbFiles(options, request));
  } else if (!options.ogb_split.empty()) {
    return BadInput("--ogb-split needs --ogb");
  } else if (!request.has_edges() || !request.has_features()) {
    return BadInput("give --edges and --features, or --ogb");
  }
  session.LeaveFilesInPlace(job);  // They can be larger than the store has room for.
  return session.RunJob(std::move(job));
}

absl::Status AddSplit(const std::string& text, GnnImportRequest& request) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return BadInput(Quoted(text), " is not NAME=FILE, such as test=test_idx.npy");
  v1::GnnSplitFile& split = *request.add_splits();
  *split.mutable_nodes() = LocalFile(text.substr(equals + 1));
  return IntoName(*split.mutable_name())(text.substr(0, equals));
}

}  // namespace

void AddGnnImportCommand(Command& gnn, Session& session) {
  Command& command = gnn.Subcommand("import", "Partition a graph and store it",
                                    "orrery gnn import --name cora --edges edge_index.npy --features x.npy\n"
                                    "orrery gnn import --name products --ogb ogbn_products --undirected");
  const auto options = std::make_shared<ImportOptions>();
  GnnImportRequest& request = options->request;
  const auto file = [&](const char* name, const char* help, v1::InputFile* (GnnImportRequest::*field)()) {
    command.Option(name, "FILE", help, [&request, field](const std::string& path) {
      *(request.*field)() = LocalFile(path);
      return absl::OkStatus();
    });
  };
  command.Option("--name", "NAME", "What to call it; a graph of this name is replaced",
                 IntoName(*request.mutable_name()));
  AddMemoryOption(command, [&request](uint64_t bytes) { request.set_memory_bytes(bytes); });
  command.Option("--partitions", "N", "How many partitions [as the budget needs]",
                 Parsed(ParseCount, [&request](uint32_t count) { request.set_partitions(count); }));

  command.Section("Files: .npy, or text that may be gzipped");
  command.Option("--edges", "FILE", "Pairs of source and target; repeatable", [&request](const std::string& path) {
    *(request.has_edges() ? request.add_more_edges() : request.mutable_edges()) = LocalFile(path);
    return absl::OkStatus();
  });
  command.Repeatable();
  file("--features", "One row a node", &GnnImportRequest::mutable_features);
  file("--labels", "A class for each node, or pairs of id and class", &GnnImportRequest::mutable_labels);
  command.Option("--split", "NAME=FILE", "Ids or a mask of nodes on which to report accuracy; repeatable",
                 [&request](const std::string& text) { return AddSplit(text, request); });
  file("--node-ids", "The id of each feature row [0, 1, 2 and so on]", &GnnImportRequest::mutable_node_ids);
  command.Flag("--id-column", "The features' first column holds the ids",
               [&request](bool on) { request.set_id_column(on); });
  command.Option("--ogb", "DIR", "An OGB data set, for the files that are not given", options->ogb);
  command.Option("--ogb-split", "NAME", "Which folder of its split/, if it has several", options->ogb_split);

  command.Section("Edges");
  file("--edge-weights", "A weight for each edge", &GnnImportRequest::mutable_edge_weights);
  command.Flag("--undirected", "Add the reverse of every edge", [&request](bool on) { request.set_undirected(on); });
  command.Flag("--coalesce", "Keep one of each repeated edge", [&request](bool on) { request.set_coalesce(on); });
  command.Action([&session, options] { return Import(session, *options); });
}

}  // namespace orrery::cli
