#include "client/cli/commands/run_folder.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/commands/run_table.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

constexpr const char* kTimeline = "timeline.json";

std::string FolderName(const v1::Job& job, std::string run_name) {
  constexpr size_t kLongestRunName = 200;
  run_name.resize(std::min(run_name.size(), kLongestRunName));
  std::ranges::replace_if(run_name, [](char c) { return !absl::ascii_isalnum(c) && c != '-' && c != '.'; }, '_');
  const absl::Time submitted = absl::FromUnixSeconds(job.create_time().seconds());
  return absl::StrCat(absl::FormatTime("%Y%m%d-%H%M%S%z", submitted, absl::LocalTimeZone()), "_", run_name);
}

v1::RunTable MetricsOf(const v1::SimulateResult& result) {
  v1::RunTable table;
  v1::RunRow& row = *table.add_rows();
  for (const v1::NamedValue& metric : result.metrics()) {
    table.add_columns(metric.name());
    row.add_cells(metric.value());
  }
  return table;
}

// Makes `folder`, or if that exists the first free one of `folder`-2, `folder`-3 and so on.
absl::StatusOr<Path> MakeNewFolder(const Path& folder) {
  if (folder.has_parent_path()) RETURN_IF_ERROR(MakeFolders(folder.parent_path()));
  for (int copy = 1;; ++copy) {
    Path candidate = copy == 1 ? folder.native() : absl::StrCat(folder.native(), "-", copy);
    if (mkdir(candidate.c_str(), 0777) == 0) return candidate;
    if (errno != EEXIST) return SystemError("make the folder", candidate.native());
  }
}

}  // namespace

v1::SimulateResult& SimulationIn(v1::JobResult& result) {
  return result.has_calibrate_step() ? *result.mutable_calibrate_step()->mutable_simulation()
                                     : *result.mutable_simulate();
}

absl::StatusOr<std::string> WriteRunFolder(client::Client& client, const v1::Job& job, const std::string& command_line,
                                           const RunFolderOptions& options, v1::SimulateResult& result) {
  std::string written;
  bool wrote_timeline = false;
  Path folder;
  const auto destination = [&](const std::string& name) {
    if (name != kTimeline || options.timeline.empty()) return folder / name;
    wrote_timeline = true;
    return Path(options.timeline);
  };
  if (options.log_dir.empty()) {
    if (!options.timeline.empty()) RETURN_IF_ERROR(client.Download(job.id(), {kTimeline}, destination));
  } else {
    ASSIGN_OR_RETURN(folder, MakeNewFolder(Path(options.log_dir) / FolderName(job, result.run_name())));
    for (v1::NamedValue& metric : *result.mutable_metrics()) {
      if (metric.name() == "run_dir") metric.set_value(ToValidUtf8(folder.native()));
    }
    RETURN_IF_ERROR(WriteFile(folder / "command.txt", command_line + "\n"));
    if (!result.dry_run()) RETURN_IF_ERROR(WriteFile(folder / "out/metrics.csv", WriteRunTable(MetricsOf(result))));
    RETURN_IF_ERROR(client.Download(job.id(), {}, destination));
    if (options.print_log && !result.dry_run()) {
      ASSIGN_OR_RETURN(const SharedBytes log, SharedBytes::Read(folder / "stdout.log"));
      Print(log.view());
    }
    written = absl::StrCat("\nRun folder: ", folder.native(), "\n");
  }
  if (result.has_calibration() && !options.calib_db.empty()) {
    ASSIGN_OR_RETURN(const bool added, AppendRun(options.calib_db, MetricsOf(result)));
    absl::StrAppend(&written, added ? "Added its row to " : "Its row is already in ", options.calib_db, "\n");
  }
  if (!result.has_calibration() && !options.calib_db.empty()) {
    Say("note", "--calib-db has no effect: only a traced run, simulated as it was, is calibrated");
  }
  if (wrote_timeline) return absl::StrCat(written, "Timeline: ", options.timeline, " (open it at ui.perfetto.dev)\n");
  if (!options.timeline.empty()) return BadInput("job ", job.id(), " made no timeline; simulate with --timeline");
  return written;
}

}  // namespace orrery::cli
