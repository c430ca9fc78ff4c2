#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/command_line/values.h"
#include "base/text.h"
#include "client/cli/commands/gnn.h"
#include "client/cli/commands/input_folder.h"
#include "client/cli/print/terminal.h"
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

using MoreFiles = google::protobuf::RepeatedPtrField<v1::InputFile>;

// Sorts part-2 before part-10.
std::string WithPaddedNumbers(std::string_view name) {
  constexpr size_t kDigits = 20;
  std::string key;
  while (!name.empty()) {
    const size_t digits = std::ranges::find_if_not(name, absl::ascii_isdigit) - name.begin();
    if (digits > 0) key.append(kDigits - std::min(digits, kDigits), '0');
    key += name.substr(0, std::max<size_t>(digits, 1));
    name.remove_prefix(std::max<size_t>(digits, 1));
  }
  return key;
}

// Spark and its relatives keep their markers and checksums under names that start with "_" or ".".
absl::Status ListParts(const Path& path, std::vector<Path>& parts) {
  if (!IsFolder(path)) {
    parts.push_back(path);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(std::vector<std::string> names, ListInputFolder(path));
  std::ranges::stable_sort(names, {}, WithPaddedNumbers);
  for (const std::string& name : names) {
    if (name == "_delta_log") return BadInput(path.native(), " is a Delta table, whose files include deleted rows");
    if (name[0] != '_' && name[0] != '.') RETURN_IF_ERROR(ListParts(path / name, parts));
  }
  return absl::OkStatus();
}

// Adds a file, or all in a folder, to an input.
absl::Status AddParts(const Path& path, v1::InputFile& first, MoreFiles& more) {
  std::vector<Path> parts;
  RETURN_IF_ERROR(ListParts(path, parts));
  if (parts.empty()) return BadInput("the folder ", path.native(), " holds no files to read");
  for (const Path& part : parts) (first.name().empty() ? first : *more.Add()) = LocalFile(part);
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

// OGB's tables are gzipped, unless someone has unpacked them.
std::optional<Path> FindTable(const Path& folder, std::string_view stem) {
  for (const std::string_view ending : {".csv.gz", ".csv", ".npz"}) {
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
  // In the binary layout, one archive holds all but the labels.
  const bool is_binary = !FindTable(raw, "edge") && IsFile(raw / "data.npz");
  const auto find = [&](std::string_view stem, bool given, auto field) {
    const std::optional<Path> path = is_binary && stem != "node-label" ? raw / "data.npz" : FindTable(raw, stem);
    if (path && !given) *(request.*field)() = LocalFile(*path);
  };
  if (!is_binary && !FindTable(raw, "edge")) {
    return BadInput(options.ogb, " is not an OGB folder: it has no raw/edge.csv.gz or raw/data.npz");
  }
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
  RETURN_IF_ERROR(AddParts(text.substr(equals + 1), *split.mutable_nodes(), *split.mutable_more_nodes()));
  return IntoName(*split.mutable_name())(text.substr(0, equals));
}

}  // namespace

void AddGnnImportCommand(Command& gnn, Session& session) {
  Command& command = gnn.Subcommand("import", "Partition a graph and store it",
                                    "orrery gnn import --name cora --edges edge_index.npy --features x.npy\n"
                                    "orrery gnn import --name products --ogb ogbn_products --undirected");
  const auto options = std::make_shared<ImportOptions>();
  GnnImportRequest& request = options->request;
  const auto file = [&](const char* name, const char* help, v1::InputFile* (GnnImportRequest::*first)(),
                        MoreFiles* (GnnImportRequest::*more)()) {
    command.Option(name, "PATH", help, [&request, first, more](const std::string& path) {
      return AddParts(path, *(request.*first)(), *(request.*more)());
    });
    command.Repeatable();
  };
  command.Option("--name", "NAME", "What to call it; a graph of this name is replaced",
                 IntoName(*request.mutable_name()));
  AddMemoryOption(command, [&request](uint64_t bytes) { request.set_memory_bytes(bytes); });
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
  command.Option("--ogb", "DIR", "An OGB data set, for the files that are not given", options->ogb);
  command.Option("--ogb-split", "NAME", "Which folder of its split/, if it has several", options->ogb_split);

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
