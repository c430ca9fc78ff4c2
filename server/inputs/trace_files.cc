#include "server/inputs/trace_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/trace_name.h"
#include "base/units.h"
#include "orrery/v1/trace.pb.h"
#include "server/inputs/workload_files.h"

namespace orrery::server {
namespace {

struct Candidate {
  Path path;
  TraceName name;
};

absl::StatusOr<std::vector<Candidate>> InFolder(UserFiles& user, const Path& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, user.List(folder));
  std::vector<Candidate> found;
  for (const std::string& file : names) {
    const TraceName name = ParseTraceName(file);
    // A killed job leaves its trace as <name>.tmp, and the reader says what is wrong with it.
    const bool unfinished = file.ends_with(".json.tmp");
    if ((!name.is_json && !unfinished) || name.is_host_trace || file.starts_with("._") || user.IsFolder(folder / file))
      continue;
    const bool has_plain_twin =
        (unfinished || file.ends_with(".gz")) && user.IsFile((folder / file).replace_extension());
    if (!has_plain_twin)
      found.push_back({folder / file, unfinished ? ParseTraceName(Path(file).stem().native()) : name});
  }
  return found;
}

// Returns the tag of the files that are left.
absl::StatusOr<std::string> KeepTag(const std::string& place, const std::string& wanted,
                                    std::vector<Candidate>& files) {
  std::set<std::string> tags;
  for (const Candidate& file : files) tags.insert(file.name.tag);
  tags.erase("");
  if (tags.empty()) return wanted;
  if (wanted.empty() && tags.size() > 1) {
    return BadInput(place, " holds the traces of several models; pick one with `tag`: ", absl::StrJoin(tags, ", "));
  }
  std::string tag = wanted.empty() ? *tags.begin() : wanted;
  if (!tags.contains(tag))
    return BadInput(place, " holds no traces with the tag ", Quoted(tag),
                    "; its tags are: ", absl::StrJoin(tags, ", "));
  std::erase_if(files, [&](const Candidate& file) { return file.name.tag != tag; });
  return tag;
}

std::optional<uint32_t> KeepEpoch(std::vector<Candidate>& files) {
  std::map<uint32_t, size_t, std::greater<>> counts;
  for (const Candidate& file : files) {
    if (file.name.epoch) ++counts[*file.name.epoch];
  }
  if (counts.empty()) return std::nullopt;
  const uint32_t epoch = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
  std::erase_if(files, [&](const Candidate& file) { return file.name.epoch != epoch; });
  return epoch;
}

}  // namespace

absl::StatusOr<v1::KinetoTraces> FindTraces(UserFiles& user, const std::vector<std::string>& paths,
                                            const std::string& tag, std::vector<std::string>& notes) {
  std::vector<Candidate> files;
  for (const std::string& path : paths) {
    if (!user.Exists(path)) return BadInput("there is no file or folder ", path);
    if (!user.IsFolder(path)) {
      files.push_back({path, ParseTraceName(path)});
      continue;
    }
    ASSIGN_OR_RETURN(const std::vector<Candidate> found, InFolder(user, path));
    if (found.empty()) RETURN_IF_ERROR(RefuseOtherProfiles(user, path));
    if (found.empty()) return BadInput(path, " holds no profiler trace, whose name ends in .json or .json.gz");
    files.insert(files.end(), found.begin(), found.end());
  }
  const size_t candidates = files.size();
  v1::KinetoTraces traces;
  ASSIGN_OR_RETURN(const std::string chosen, KeepTag(paths.size() == 1 ? paths[0] : "the list of files", tag, files));
  traces.set_tag(ToValidUtf8(chosen));
  if (const std::optional<uint32_t> epoch = KeepEpoch(files)) traces.set_epoch(absl::StrCat(*epoch));
  for (const Candidate& file : files) *traces.add_files() = FileAt(file.path);
  if (files.size() < candidates) {
    notes.push_back(absl::StrCat(
        "using ", files.front().path.native(),
        files.size() > 1 ? absl::StrCat(files.size() > 2 ? " to " : " and ", files.back().path.filename().native())
                         : "",
        ", and leaving out ", Counted(candidates - files.size(), "file"), " of other tags or epochs"));
  }
  return traces;
}

absl::StatusOr<bool> HasTracesTagged(UserFiles& user, const Path& folder, const std::string& tag) {
  if (tag.empty()) return false;
  ASSIGN_OR_RETURN(const std::vector<Candidate> found, InFolder(user, folder));
  return std::ranges::any_of(found, [&](const Candidate& file) { return file.name.tag == tag; });
}

absl::StatusOr<bool> LooksLikeTraces(UserFiles& user, const Path& path) {
  if (user.IsFolder(path)) {
    ASSIGN_OR_RETURN(const std::vector<Candidate> found, InFolder(user, path));
    return !found.empty();
  }
  const std::string name = path.filename();
  if (absl::StrContainsIgnoreCase(name, ".json")) return true;
  if (absl::StrContains(name, ".et") || !user.IsFile(path)) return false;
  ASSIGN_OR_RETURN(const std::string head, user.Head(FileAt(path), 64 * kKiB));
  return absl::StrContains(head, "\"traceEvents\"");
}

}  // namespace orrery::server
