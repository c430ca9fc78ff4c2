#include "server/inputs/graph_files.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::server {
namespace {

using v1::GnnImportRequest;
using Parts = google::protobuf::RepeatedPtrField<v1::InputFile>;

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
absl::Status ListParts(UserFiles& user, const v1::InputFile& file, Parts& parts) {
  if (file.source_case() != v1::InputFile::SOURCE_NOT_SET || !user.IsFolder(file.name())) {
    *parts.Add() = file;
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(std::vector<std::string> names, user.List(file.name()));
  std::ranges::stable_sort(names, {}, WithPaddedNumbers);
  for (const std::string& name : names) {
    if (name == "_delta_log") return BadInput(file.name(), " is a Delta table, whose files include deleted rows");
    if (name[0] != '_' && name[0] != '.') RETURN_IF_ERROR(ListParts(user, FileAt(Path(file.name()) / name), parts));
  }
  return absl::OkStatus();
}

absl::Status OpenFolders(UserFiles& user, v1::InputFile& first, Parts& more) {
  Parts parts;
  for (int index = -1; index < more.size(); ++index) {
    const v1::InputFile& given = index < 0 ? first : more[index];
    const int before = parts.size();
    RETURN_IF_ERROR(ListParts(user, given, parts));
    if (parts.size() == before) return BadInput("the folder ", given.name(), " holds no files to read");
  }
  first = parts[0];
  more.Assign(parts.begin() + 1, parts.end());
  return absl::OkStatus();
}

// A client shows only what a listing has, so nothing is asked for by its name.
bool Holds(UserFiles& user, const Path& folder, const std::string& name) {
  return std::ranges::count(user.List(folder).value_or(std::vector<std::string>()), name) > 0;
}

// OGB's tables are gzipped, unless someone has unpacked them.
std::optional<Path> FindTable(UserFiles& user, const Path& folder, std::string_view stem) {
  for (const std::string_view ending : {".csv.gz", ".csv", ".npz"}) {
    if (const std::string name = absl::StrCat(stem, ending); Holds(user, folder, name)) return folder / name;
  }
  return std::nullopt;
}

absl::Status AddOgbSplits(UserFiles& user, const Path& folder, GnnImportRequest& request) {
  const std::string& wanted = request.ogb_split();
  ASSIGN_OR_RETURN(std::vector<std::string> schemes, user.List(folder));
  std::erase_if(schemes, [&](const std::string& name) { return !user.IsFolder(folder / name); });
  if (wanted.empty() && schemes.empty()) return absl::OkStatus();
  if (wanted.empty() ? schemes.size() > 1 : std::ranges::count(schemes, wanted) == 0) {
    return BadInput(folder.native(), " holds ", schemes.empty() ? "no splits" : absl::StrJoin(schemes, ", "),
                    "; `ogb_split` must name one of its folders");
  }
  for (const char* name : {"train", "valid", "test"}) {
    const std::optional<Path> nodes = FindTable(user, folder / (wanted.empty() ? schemes[0] : wanted), name);
    if (!nodes) continue;
    v1::GnnSplitFile& split = *request.add_splits();
    split.set_name(name);
    *split.mutable_nodes() = FileAt(*nodes);
  }
  return absl::OkStatus();
}

// Fills in the files that the request does not name.
absl::Status AddOgbFiles(UserFiles& user, GnnImportRequest& request) {
  const bool has_edges = request.has_edges();
  const bool is_raw = !Holds(user, request.ogb(), "raw");
  const Path raw = is_raw ? Path(request.ogb()) : Path(request.ogb()) / "raw";
  // In the binary layout, one archive holds all but the labels.
  const bool is_binary = !FindTable(user, raw, "edge") && Holds(user, raw, "data.npz");
  const auto find = [&](std::string_view stem, bool given, auto field) {
    const std::optional<Path> path = is_binary && stem != "node-label" ? raw / "data.npz" : FindTable(user, raw, stem);
    if (path && !given) *(request.*field)() = FileAt(*path);
  };
  if (!is_binary && !FindTable(user, raw, "edge")) {
    return BadInput(request.ogb(), " is not an OGB folder: it has no raw/edge.csv.gz or raw/data.npz");
  }
  find("edge", has_edges, &GnnImportRequest::mutable_edges);
  find("node-feat", request.has_features(), &GnnImportRequest::mutable_features);
  find("node-label", request.has_labels(), &GnnImportRequest::mutable_labels);
  find("num-node-list", false, &GnnImportRequest::mutable_node_count);
  find("num-edge-list", has_edges, &GnnImportRequest::mutable_edge_count);
  if (!request.has_features()) return BadInput(raw.native(), " has no node-feat.csv.gz; give `features`");
  if (request.splits().empty() && request.has_labels())
    return AddOgbSplits(user, Path(request.ogb()) / (is_raw ? "../split" : "split"), request);
  return request.ogb_split().empty() ? absl::OkStatus() : BadInput("`ogb_split` needs labels, and excludes `splits`");
}

}  // namespace

absl::Status AddGraphFiles(UserFiles& user, GnnImportRequest& request) {
  if (!request.ogb().empty()) {
    RETURN_IF_ERROR(AddOgbFiles(user, request));
  } else if (!request.ogb_split().empty()) {
    return BadInput("`ogb_split` needs `ogb`");
  } else if (!request.has_edges() || !request.has_features()) {
    return BadInput("give `edges` and `features`, or `ogb`");
  }
  request.clear_ogb();
  request.clear_ogb_split();
  RETURN_IF_ERROR(OpenFolders(user, *request.mutable_edges(), *request.mutable_more_edges()));
  RETURN_IF_ERROR(OpenFolders(user, *request.mutable_features(), *request.mutable_more_features()));
  if (request.has_labels())
    RETURN_IF_ERROR(OpenFolders(user, *request.mutable_labels(), *request.mutable_more_labels()));
  if (request.has_node_ids())
    RETURN_IF_ERROR(OpenFolders(user, *request.mutable_node_ids(), *request.mutable_more_node_ids()));
  if (request.has_edge_weights())
    RETURN_IF_ERROR(OpenFolders(user, *request.mutable_edge_weights(), *request.mutable_more_edge_weights()));
  for (v1::GnnSplitFile& split : *request.mutable_splits()) {
    RETURN_IF_ERROR(OpenFolders(user, *split.mutable_nodes(), *split.mutable_more_nodes()));
  }
  return absl::OkStatus();
}

}  // namespace orrery::server
