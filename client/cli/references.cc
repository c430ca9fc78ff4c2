#include "client/cli/references.h"

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/workload_files.h"
#include "client/local_files.h"
#include "orrery/v1/planning.pb.h"
#include "yaml-cpp/yaml.h"

namespace orrery::cli {
namespace {

std::array<Path, 3> Candidates(const std::string& written, const Path& config) {
  const Path path = written;
  return {path, config.parent_path() / path, config.parent_path() / path.filename()};
}

void AddReference(const std::string& written, const std::vector<Path>& files, v1::SimulateRequest& request) {
  const auto same = [&](const v1::ReferencedFiles& other) { return other.path() == written; };
  if (std::ranges::any_of(request.references(), same)) return;
  v1::ReferencedFiles& reference = *request.add_references();
  reference.set_path(ToValidUtf8(written));
  for (const Path& file : files) *reference.add_files() = client::LocalFile(file);
}

// Returns the file, or an empty path.
Path AddFile(const std::string& written, std::span<const Path> candidates, v1::SimulateRequest& request) {
  for (const Path& candidate : candidates) {
    if (!IsFile(candidate)) continue;
    AddReference(written, {candidate}, request);
    return candidate;
  }
  return {};
}

absl::Status AddPrefix(const std::string& written, const Path& config, v1::SimulateRequest& request) {
  for (const Path& candidate : Candidates(written, config)) {
    ASSIGN_OR_RETURN(const std::vector<Path> files, FilesWithPrefix(candidate));
    if (files.empty()) continue;
    AddReference(written, files, request);
    break;
  }
  return absl::OkStatus();
}

// Each string value of a JSON text, with the letters of the key before it. Judging the syntax is the engine's business,
// and a scan cannot refuse what the engine would accept.
std::vector<std::pair<std::string, std::string>> StringValues(std::string_view json) {
  std::vector<std::pair<std::string, std::string>> values;
  std::string key;
  for (size_t open = json.find('"'); open != std::string_view::npos;) {
    size_t close = open + 1;
    while (close < json.size() && json[close] != '"') close += json[close] == '\\' ? 2 : 1;
    if (close >= json.size()) break;
    std::string text;
    if (!absl::CUnescape(absl::StrReplaceAll(json.substr(open + 1, close - open - 1), {{"\\\\", "\\\\"}, {"\\/", "/"}}),
                         &text)) {
      text.clear();
    }
    if (absl::StripLeadingAsciiWhitespace(json.substr(close + 1)).starts_with(':')) {
      key = FoldedName(text);
    } else if (!text.empty()) {
      values.emplace_back(key, text);
    }
    open = json.find('"', close + 1);
  }
  return values;
}

// The values of a YAML map from node ids to prefixes.
std::vector<std::string> PrefixesIn(const Path& yaml) {
  std::vector<std::string> prefixes;
  try {
    const std::string text = DecodeText(SharedBytes::Read(yaml).value_or(SharedBytes()).view()).value_or("");
    const YAML::Node root = YAML::Load(text);
    if (!root.IsMap()) return {};
    for (const auto& entry : root) {
      if (entry.second.IsScalar()) prefixes.push_back(entry.second.Scalar());
    }
  } catch (const YAML::Exception&) {
    return {};
  }
  std::ranges::sort(prefixes);
  prefixes.erase(std::ranges::unique(prefixes).begin(), prefixes.end());
  return prefixes;
}

// The last value of TOPOLOGY_FILE. As for the engine, it may follow '=' or ':' and be quoted, and '#' starts a comment.
std::string TopologyFileIn(std::string_view config) {
  std::string_view value;
  bool value_is_next = false;
  for (const std::string_view line : absl::StrSplit(config, '\n')) {
    for (std::string_view word : absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
      if (word.starts_with('#')) break;
      const std::string_view head = word.substr(0, word.find_first_of("=:,;|"));
      const bool is_key = FoldedName(head) == "topologyfile";
      if (is_key && word.find_first_of(",;|") == head.size())
        word = word.substr(0, word.find(word[head.size()], head.size() + 1));
      if (is_key || head.empty()) word.remove_prefix(std::min(head.size() + 1, word.size()));
      value_is_next = value_is_next || is_key;
      if (!word.empty() && std::exchange(value_is_next, false)) value = word;
    }
  }
  return std::string(absl::StripSuffix(absl::StripPrefix(value, "\""), "\""));
}

}  // namespace

absl::Status AddSystemReferences(const ConfigText& system, v1::SimulateRequest& request) {
  for (const auto& [key, written] : StringValues(system.text)) {
    if (key.ends_with("implementationcustom") || key.ends_with("implementationchakra")) {
      RETURN_IF_ERROR(AddPrefix(written, system.path, request));
    } else if (key == "pernodecustomimplementation") {
      const Path yaml = AddFile(written, Candidates(written, system.path), request);
      for (const std::string& prefix : PrefixesIn(yaml)) RETURN_IF_ERROR(AddPrefix(prefix, yaml, request));
    }
  }
  return absl::OkStatus();
}

bool AddTopologyReference(const ConfigText& ns3_config, v1::SimulateRequest& request) {
  const std::string written = TopologyFileIn(ns3_config.text);
  const std::array<Path, 2> candidates = {written, ns3_config.path.parent_path() / written};
  return !written.empty() && !AddFile(written, candidates, request).empty();
}

bool ReplaceTopologyReference(const ConfigText& ns3_config, const Path& file, v1::SimulateRequest& request) {
  const std::string written = TopologyFileIn(ns3_config.text);
  if (!written.empty()) AddReference(written, {file}, request);
  return !written.empty();
}

void AddConfigReferences(v1::CalibrateRunsRequest& request) {
  constexpr std::string_view kModelKey[] = {"model"};
  const Path path = request.runs().name();
  // Reading a pipe would use it up.
  if (!IsFile(path)) return;
  absl::StatusOr<TextTable> table =
      TextTable::Parse(path.native(), SharedBytes::Read(path).value_or(SharedBytes()).view());
  if (!table.ok() || !table->TakeHeader(kModelKey).ok()) return;
  std::set<std::string_view> names;
  for (const TableRow& row : table->rows()) names.insert(row.cell(table->Column("model").value_or(0)));
  for (const std::string_view name : names) {
    const Path beside = path.parent_path() / name;
    const Path config = IsFile(beside) ? beside : beside / "config.json";
    if (name.empty() || !IsFile(config)) continue;
    v1::ReferencedFiles& reference = *request.add_configs();
    reference.set_path(ToValidUtf8(name));
    *reference.add_files() = client::LocalFile(config.native());
  }
}

}  // namespace orrery::cli
