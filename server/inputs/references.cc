#include "server/inputs/references.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/formats/network_yaml.h"
#include "engine/formats/ns3_config.h"
#include "engine/formats/system_file.h"
#include "orrery/v1/planning.pb.h"
#include "server/inputs/workload_files.h"

namespace orrery::server {
namespace {

// These are parsed in the server's own process, before there is a job to charge. Real ones are a few kilobytes.
constexpr size_t kLargestFollowedFile = 4 * kMiB;

absl::StatusOr<std::string> BytesOf(UserFiles& user, const v1::InputFile& file) {
  ASSIGN_OR_RETURN(std::string bytes, user.Head(file, kLargestFollowedFile + 1));
  if (bytes.size() <= kLargestFollowedFile) return bytes;
  return OverLimit(file.name(), ": a configuration or a table of runs may hold at most ",
                   FormatBytes(kLargestFollowedFile));
}

absl::StatusOr<std::string> TextOf(UserFiles& user, const v1::InputFile& file) {
  ASSIGN_OR_RETURN(const std::string bytes, BytesOf(user, file));
  return DecodeText(bytes).value_or("");
}

std::vector<Path> Candidates(const Path& written, const Path& config) {
  return {written, config.parent_path() / written, config.parent_path() / written.filename()};
}

const v1::ReferencedFiles* Given(const v1::SimulateRequest& request, const std::string& written) {
  const auto found = std::ranges::find(request.references(), written, &v1::ReferencedFiles::path);
  return found == request.references().end() ? nullptr : &*found;
}

// Returns the file, or null.
const v1::InputFile* AddFile(UserFiles& user, const std::string& written, const std::vector<Path>& candidates,
                             v1::SimulateRequest& request) {
  for (const Path& candidate : candidates) {
    if (Given(request, written) == nullptr && user.IsFile(candidate)) AddReference(written, {candidate}, request);
  }
  const v1::ReferencedFiles* found = Given(request, written);
  return found != nullptr && !found->files().empty() ? &found->files(0) : nullptr;
}

absl::Status AddPrefix(UserFiles& user, const std::string& written, const Path& config, v1::SimulateRequest& request) {
  for (const Path& candidate : Candidates(written, config)) {
    if (written.empty() || Given(request, written) != nullptr) break;
    ASSIGN_OR_RETURN(const std::vector<Path> files, FilesWithPrefix(user, candidate));
    if (!files.empty()) AddReference(written, files, request);
  }
  return absl::OkStatus();
}

}  // namespace

void AddReference(const std::string& written, const std::vector<Path>& files, v1::SimulateRequest& request) {
  if (Given(request, written) != nullptr) return;
  v1::ReferencedFiles& reference = *request.add_references();
  reference.set_path(ToValidUtf8(written));
  for (const Path& file : files) *reference.add_files() = FileAt(file);
}

absl::Status AddSystemReferences(UserFiles& user, v1::SimulateRequest& request) {
  if (!request.has_system()) return absl::OkStatus();
  const std::string& name = request.system().name();
  ASSIGN_OR_RETURN(const std::string text, TextOf(user, request.system()));
  Warnings for_the_engine;
  const absl::StatusOr<cluster::SystemFile> system = cluster::ParseSystemFile(name, text, for_the_engine);
  if (!system.ok()) return absl::OkStatus();
  for (const std::string& prefix : system->custom_prefixes) RETURN_IF_ERROR(AddPrefix(user, prefix, name, request));
  const std::string& per_node = system->per_node_file;
  const v1::InputFile* yaml = per_node.empty() ? nullptr : AddFile(user, per_node, Candidates(per_node, name), request);
  if (yaml == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string list, TextOf(user, *yaml));
  const auto prefixes = cluster::ParsePerNodeFile(yaml->name(), list);
  if (!prefixes.ok()) return absl::OkStatus();
  for (const auto& [node, prefix] : *prefixes) RETURN_IF_ERROR(AddPrefix(user, prefix, yaml->name(), request));
  return absl::OkStatus();
}

absl::StatusOr<NetworkFile> ReadNetworkFile(UserFiles& user, const v1::SimulateRequest& request) {
  if (!request.has_network()) return NetworkFile();
  ASSIGN_OR_RETURN(const std::string text, TextOf(user, request.network()));
  if (cluster::LooksLikeNetworkYaml(text)) return NetworkFile{.is_yaml = true};
  Warnings for_the_engine;
  const absl::StatusOr<cluster::Ns3Config> config = cluster::Ns3Config::Parse("", text, for_the_engine);
  return NetworkFile{.topology = config.ok() ? config->Text("TOPOLOGY_FILE") : ""};
}

bool AddTopologyReference(UserFiles& user, const std::string& written, v1::SimulateRequest& request) {
  const Path beside = Path(request.network().name()).parent_path() / written;
  return !written.empty() && AddFile(user, written, {written, beside}, request) != nullptr;
}

absl::Status AddConfigReferences(UserFiles& user, v1::CalibrateRunsRequest& request) {
  constexpr std::string_view kModelKey[] = {"model"};
  if (!request.has_runs()) return absl::OkStatus();
  const Path path = request.runs().name();
  ASSIGN_OR_RETURN(const std::string bytes, BytesOf(user, request.runs()));
  absl::StatusOr<TextTable> table = TextTable::Parse(path.native(), bytes);
  if (!table.ok() || !table->TakeHeader(kModelKey).ok()) return absl::OkStatus();
  std::set<std::string_view> names;
  for (const TableRow& row : table->rows()) names.insert(row.cell(table->Column("model").value_or(0)));
  for (const v1::ReferencedFiles& given : request.configs()) names.erase(given.path());
  names.erase("");
  for (const std::string_view name : names) {
    const Path beside = path.parent_path() / name;
    const Path config = user.IsFolder(beside) ? beside / "config.json" : beside;
    if (!user.IsFile(config)) continue;
    v1::ReferencedFiles& reference = *request.add_configs();
    reference.set_path(ToValidUtf8(name));
    *reference.add_files() = FileAt(config);
  }
  return absl::OkStatus();
}

}  // namespace orrery::server
