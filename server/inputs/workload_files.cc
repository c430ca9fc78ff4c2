#include "server/inputs/workload_files.h"

#include <map>
#include <optional>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/trace_kinds.h"
#include "base/trace_name.h"

namespace orrery::server {
namespace {

constexpr std::string_view kTagged = "et.";

// File names by prefix and rank.
using Traces = std::map<std::string, std::map<uint32_t, std::string>>;

Traces ByPrefix(const std::vector<std::string>& names) {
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

absl::StatusOr<WorkloadFiles> FindInFolder(UserFiles& user, const Path& folder, const std::string& tag) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, user.List(folder));
  const Traces traces = ByPrefix(names);
  if (traces.empty()) RETURN_IF_ERROR(RefuseOtherProfiles(user, folder));
  if (traces.empty()) return BadInput(folder.native(), " holds no Chakra files named <prefix>.<rank>.et");
  auto chosen = traces.size() == 1 ? traces.begin() : traces.end();
  if (!tag.empty()) chosen = traces.find(absl::StrCat(kTagged, tag));
  if (!tag.empty() && chosen == traces.end()) chosen = traces.find(tag);
  if (chosen == traces.end()) {
    const std::string tags = absl::StrJoin(traces, ", ", [](std::string* out, const Traces::value_type& trace) {
      absl::StrAppend(out, absl::StripPrefix(trace.first, kTagged));
    });
    if (tag.empty()) return BadInput(folder.native(), " holds several workloads; pick one with `tag`: ", tags);
    return BadInput(folder.native(), " holds no workload with the tag ", Quoted(tag), "; its tags are: ", tags);
  }
  ASSIGN_OR_RETURN(std::vector<Path> ranks, InRankOrder(folder, *chosen));
  return WorkloadFiles{std::move(ranks), tag.empty() ? TagIn(chosen->first) : tag};
}

}  // namespace

absl::StatusOr<std::vector<Path>> FilesWithPrefix(UserFiles& user, const Path& prefix) {
  const absl::StatusOr<std::vector<std::string>> names = user.Extensions(prefix);
  if (!names.ok()) {
    // Only a listing shows the last rank, but without a rank 0 this is no prefix.
    const bool has_first = user.IsFile(prefix.native() + ".0.et") || user.IsFile(prefix.native() + ".0.et.gz");
    return has_first ? absl::StatusOr<std::vector<Path>>(names.status()) : std::vector<Path>();
  }
  const Traces traces = ByPrefix(*names);
  const auto found = traces.find(prefix.filename());
  if (found == traces.end()) return std::vector<Path>();
  return InRankOrder(prefix.parent_path(), *found);
}

absl::StatusOr<WorkloadFiles> FindWorkload(UserFiles& user, const Path& path, const std::string& tag) {
  ASSIGN_OR_RETURN(std::vector<Path> ranks, FilesWithPrefix(user, path));
  if (!ranks.empty()) return WorkloadFiles{std::move(ranks), tag.empty() ? TagIn(path.filename().native()) : tag};
  if (user.IsFolder(path)) return FindInFolder(user, path, tag);
  if (user.IsFile(path)) return WorkloadFiles{{path}, tag};
  return BadInput("there is no workload at ", path.native(), ": it is no file or folder, and there is no ",
                  path.native(), ".0.et");
}

absl::Status RefuseOtherProfiles(UserFiles& user, const Path& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, user.List(folder));
  for (const std::string& name : names) RETURN_IF_ERROR(RefuseOtherProfile((folder / name).native(), ""));
  return absl::OkStatus();
}

}  // namespace orrery::server
