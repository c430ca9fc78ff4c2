#include "client/cli/workload_files.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/input_folder.h"
#include "client/cli/terminal.h"

namespace orrery::cli {
namespace {

constexpr std::string_view kTagged = "et.";

// File names by prefix and rank.
using Traces = std::map<std::string, std::map<uint32_t, std::string>>;

struct RankFile {
  std::string_view prefix;
  uint32_t rank = 0;
};

std::optional<RankFile> ParseRankFile(std::string_view name) {
  std::string_view stem = absl::StripSuffix(name, ".gz");
  // macOS leaves a "._" file beside each file that it copies.
  if (name.starts_with("._") || !absl::ConsumeSuffix(&stem, ".et")) return std::nullopt;
  const size_t dot = stem.rfind('.');
  uint32_t rank = 0;
  if (dot == std::string_view::npos || !absl::SimpleAtoi(stem.substr(dot + 1), &rank)) return std::nullopt;
  return RankFile{stem.substr(0, dot), rank};
}

absl::StatusOr<Traces> ListTraces(const Path& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListInputFolder(folder));
  Traces traces;
  for (const std::string& name : names) {
    // Names come sorted, so a plain file wins over its compressed copy.
    if (const std::optional<RankFile> file = ParseRankFile(name))
      traces[std::string(file->prefix)].emplace(file->rank, name);
  }
  return traces;
}

absl::StatusOr<std::vector<Path>> InRankOrder(const Path& folder, const Traces::value_type& trace) {
  const auto& [prefix, names] = trace;
  std::vector<Path> files;
  for (const auto& [rank, name] : names) {
    if (rank != files.size()) {
      return BadInput((folder / prefix).native(), ".", files.size(), ".et: the file of rank ", files.size(),
                      " is missing, though there is one for rank ", rank);
    }
    files.push_back(folder / name);
  }
  return files;
}

std::string TagIn(std::string_view prefix) { return absl::ConsumePrefix(&prefix, kTagged) ? std::string(prefix) : ""; }

absl::StatusOr<WorkloadFiles> FindInFolder(const Path& folder, const std::string& tag) {
  ASSIGN_OR_RETURN(const Traces traces, ListTraces(folder));
  if (traces.empty()) RETURN_IF_ERROR(RefuseOtherProfiles(folder));
  if (traces.empty()) return BadInput(folder.native(), " holds no Chakra files named <prefix>.<rank>.et");
  auto chosen = traces.size() == 1 ? traces.begin() : traces.end();
  if (!tag.empty()) chosen = traces.find(absl::StrCat(kTagged, tag));
  if (!tag.empty() && chosen == traces.end()) chosen = traces.find(tag);
  if (chosen == traces.end()) {
    const std::string tags = absl::StrJoin(traces, ", ", [](std::string* out, const Traces::value_type& trace) {
      absl::StrAppend(out, absl::StripPrefix(trace.first, kTagged));
    });
    if (tag.empty()) return BadInput(folder.native(), " holds several workloads; pick one with --model-tag: ", tags);
    return BadInput(folder.native(), " holds no workload with the tag ", Quoted(tag), "; its tags are: ", tags);
  }
  ASSIGN_OR_RETURN(std::vector<Path> ranks, InRankOrder(folder, *chosen));
  return WorkloadFiles{std::move(ranks), tag.empty() ? TagIn(chosen->first) : tag};
}

}  // namespace

absl::StatusOr<std::vector<Path>> FilesWithPrefix(const Path& prefix) {
  const absl::StatusOr<Traces> traces = ListTraces(prefix.parent_path());
  if (!traces.ok()) {
    // Only a listing shows the last rank, but without a rank 0 this is no prefix.
    const auto absent = [&](const char* ending) { return !IsPresent(prefix.native() + ending).value_or(true); };
    if (absent(".0.et") && absent(".0.et.gz")) return std::vector<Path>();
    return traces.status();
  }
  const auto found = traces->find(prefix.filename());
  if (found == traces->end()) return std::vector<Path>();
  return InRankOrder(prefix.parent_path(), *found);
}

absl::StatusOr<WorkloadFiles> FindWorkload(const Path& path, const std::string& tag) {
  ASSIGN_OR_RETURN(std::vector<Path> ranks, FilesWithPrefix(path));
  if (!ranks.empty()) return WorkloadFiles{std::move(ranks), tag.empty() ? TagIn(path.filename().native()) : tag};
  if (IsFolder(path)) return FindInFolder(path, tag);
  if (std::error_code ignored; std::filesystem::exists(path, ignored)) return WorkloadFiles{{path}, tag};
  return BadInput("there is no workload at ", path.native(), ": it is no file or folder, and there is no ",
                  path.native(), ".0.et");
}

absl::Status RemoveStaleRanks(const Path& folder, const std::vector<std::string>& written) {
  RankFile highest;
  for (const std::string& name : written) {
    if (const std::optional<RankFile> file = ParseRankFile(name); file && file->rank >= highest.rank) highest = *file;
  }
  if (highest.prefix.empty()) return absl::OkStatus();
  const std::string groups = absl::StrCat("comm_groups.", TagIn(highest.prefix), ".json");
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListInputFolder(folder));
  size_t removed = 0;
  for (const std::string& name : names) {
    const std::optional<RankFile> file = ParseRankFile(name);
    const bool stale = file ? file->prefix == highest.prefix && file->rank > highest.rank
                            : name == groups && std::ranges::count(written, groups) == 0;
    if (!stale) continue;
    if (unlink((folder / name).c_str()) != 0) return SystemError("remove the stale file", (folder / name).native());
    ++removed;
  }
  if (removed > 0) {
    Say("note", absl::StrCat("removed ", Counted(removed, "file"), " of an earlier ", highest.prefix, " from ",
                             folder.native()));
  }
  return absl::OkStatus();
}

}  // namespace orrery::cli
