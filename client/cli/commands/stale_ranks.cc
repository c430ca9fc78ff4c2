#include "client/cli/commands/stale_ranks.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/trace_name.h"
#include "client/cli/commands/input_folder.h"
#include "client/cli/print/terminal.h"

namespace orrery::cli {

absl::Status RemoveStaleRanks(const Path& folder, const std::vector<std::string>& written) {
  RankFile highest;
  for (const std::string& name : written) {
    if (const std::optional<RankFile> file = ParseRankFile(name); file && file->rank >= highest.rank) highest = *file;
  }
  if (highest.prefix.empty()) return absl::OkStatus();
  const std::string groups = absl::StrCat("comm_groups.", absl::StripPrefix(highest.prefix, "et."), ".json");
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
