#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/planning_figures.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct SweepOptions {
  v1::SweepRequest sweep;
  std::string executor = "local";
  v1::SlurmOptions slurm;
  std::string output;
};

absl::Status AddAxis(const std::string& text, v1::SweepRequest& sweep) {
  const size_t equals = text.find('=');
  const std::string_view name = absl::StripPrefix(std::string_view(text).substr(0, equals), "--");
  if (equals == std::string::npos || name.empty()) return BadInput(Quoted(text), " is not like tp=1,2,4");
  v1::SweepAxis& axis = *sweep.add_vary();
  axis.set_name(ToValidUtf8(name));
  const std::string list = ToValidUtf8(text.substr(equals + 1));
  for (const std::string_view value :
       absl::StrSplit(list, absl::StrContains(list, ';') ? ';' : ',', absl::SkipWhitespace())) {
    axis.add_values(absl::StripAsciiWhitespace(value));
  }
  return absl::OkStatus();
}

absl::Status Sweep(Session& session, const SweepOptions& options) {
  if (IsFolder(options.output)) return BadInput("-o: ", options.output, " is a folder");
  if (absl::EndsWithIgnoreCase(options.output, ".json"))
    return BadInput("-o writes CSV; --json prints the rows as JSON");
  v1::JobRequest request;
  *request.mutable_sweep() = options.sweep;
  if (options.executor == "slurm") {
    *request.mutable_sweep()->mutable_slurm() = options.slurm;
  } else if (options.executor != "local") {
    return BadInput("--executor: ", Quoted(options.executor), " is not local or slurm");
  } else if (options.slurm.ByteSizeLong() > 0) {
    return BadInput("--partition, --account, --time-limit and --memory go with --executor slurm");
  }
  const Delivery deliver = [&](const v1::Job& job, v1::JobResult&) -> absl::StatusOr<std::string> {
    if (options.output.empty()) return "";
    ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
    RETURN_IF_ERROR(client->Download(job.id(), {"sweep.csv"}, [&](const std::string&) { return options.output; }));
    return absl::StrCat("\nWrote ", options.output, "\n");
  };
  return session.RunJob(std::move(request), deliver, options.output.empty() ? "" : "--artifacts DIR");
}

}  // namespace

std::string Summary(const v1::SweepResult& result) {
  std::vector<std::vector<std::string>> rows(1);
  rows[0].assign(result.axes().begin(), result.axes().end());
  const auto column_of = [&](const std::string& name) {
    const size_t column = std::find(rows[0].begin() + result.axes_size(), rows[0].end(), name) - rows[0].begin();
    if (column == rows[0].size()) rows[0].push_back(name);
    return column;
  };
  for (const v1::SweepRow& row : result.rows()) {
    std::vector<std::string> cells(row.values().begin(), row.values().end());
    for (const v1::Figure& figure : row.figures()) {
      const size_t column = column_of(figure.name());
      cells.resize(rows[0].size());
      cells[column] = FigureText(figure);
    }
    rows.push_back(std::move(cells));
  }
  const size_t columns = rows[0].size();
  size_t failed = 0;
  for (int i = 0; i < result.rows_size(); ++i) {
    rows[i + 1].resize(columns);
    rows[i + 1].push_back(result.rows(i).error());
    failed += result.rows(i).error().empty() ? 0 : 1;
  }
  rows[0].emplace_back(failed > 0 ? "error" : "");
  return absl::StrCat(Counted(result.rows_size(), "point"),
                      failed > 0 ? absl::StrCat(", of which ", failed, " failed") : "", "\n",
                      Table(std::string(columns, 'r') + "l", rows));
}

void AddSweepCommand(Command& program, Session& session) {
  Command& command =
      program.Subcommand("sweep", "Run `simulate` or `spot` over a grid of options, as one job",
                         "orrery sweep --vary tp=2,4,8 --vary pp=4,8 -- simulate --model llama3-70b "
                         "--cluster dgx-h100 --gpus 256 --global-batch 512 --zero 1 --sequence-parallel\n"
                         "orrery sweep --vary bw=100,400 -- simulate --collective all_reduce --size "
                         "1GiB --phys-topo fattree:64,bw={bw}Gbps");
  const auto options = std::make_shared<SweepOptions>();
  command.Argument("COMMAND", Command::Count::kOneOrMore,
                   "After --, simulate or spot with the options that all points share",
                   [&session, options](const std::string& word) {
                     if (options->sweep.command().empty() || !session.TakeFlag(word))
                       options->sweep.add_command(ToValidUtf8(word));
                     return absl::OkStatus();
                   });
  command.Option(
      "--vary", "NAME=A,B,...",
      "Values of the option --NAME, or of {NAME} in the command; between semicolons if they hold commas; repeatable",
      [options](const std::string& text) { return AddAxis(text, options->sweep); });
  command.Option("-o,--output", "FILE", "Also write the rows as CSV", options->output);
  command.Option("--executor", "local|slurm", "Run on the server's cores, or as Slurm job arrays [local]",
                 options->executor);
  command.Section("Passed to sbatch");
  const auto pass = [&](const char* name, const char* value_name, const char* help, std::string* target) {
    command.Option(name, value_name, help, [target](const std::string& value) {
      *target = ToValidUtf8(value);
      return absl::OkStatus();
    });
  };
  pass("--partition", "NAME", "The partition", options->slurm.mutable_partition());
  pass("--account", "NAME", "The account", options->slurm.mutable_account());
  pass("--time-limit", "TIME", "For one point, such as 30:00", options->slurm.mutable_time_limit());
  pass("--memory", "SIZE", "For one point, such as 4G", options->slurm.mutable_memory());
  command.Action([&session, options] { return Sweep(session, *options); });
}

const Printer<v1::SweepResult> kSweepPrinter(Summary);
const CommandRow kSweepCommand(30, AddSweepCommand);

}  // namespace orrery::cli
