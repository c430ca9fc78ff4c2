#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/planning_figures.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct Axis {
  std::string name;
  std::vector<std::string> values;
};

struct SweepOptions {
  std::vector<Axis> axes;
  std::vector<std::string> words;
  std::string executor = "local";
  v1::SlurmOptions slurm;
  std::string output;
};

absl::Status AddAxis(const std::string& text, std::vector<Axis>& axes) {
  const size_t equals = text.find('=');
  const std::string_view name = absl::StripPrefix(std::string_view(text).substr(0, equals), "--");
  if (equals == std::string::npos || name.empty()) return BadInput(Quoted(text), " is not like tp=1,2,4");
  if (std::ranges::count(axes, name, &Axis::name) > 0) return BadInput(Quoted(name), " is varied twice");
  Axis axis{.name = ToValidUtf8(name)};
  const std::string list = text.substr(equals + 1);
  for (const std::string_view value :
       absl::StrSplit(list, absl::StrContains(list, ';') ? ';' : ',', absl::SkipWhitespace())) {
    axis.values.emplace_back(absl::StripAsciiWhitespace(value));
  }
  if (axis.values.empty()) return BadInput(Quoted(name), " has no values");
  axes.push_back(std::move(axis));
  return absl::OkStatus();
}

// A value goes wherever the command has {name}, or else after the command as --name=value.
absl::Status SetWork(const SweepOptions& options, const std::vector<std::string>& values, v1::SweepPoint& point) {
  std::vector<std::string> words(options.words.begin() + 1, options.words.end());
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = options.axes[i].name;
    const std::string placeholder = absl::StrCat("{", name, "}");
    int uses = 0;
    for (std::string& word : words) uses += absl::StrReplaceAll({{placeholder, values[i]}}, &word);
    if (uses == 0) words.push_back(absl::StrCat("--", name, "=", values[i]));
  }
  if (options.words[0] == "spot") {
    ASSIGN_OR_RETURN(*point.mutable_spot(), ParseSpot(words));
  } else {
    ASSIGN_OR_RETURN(*point.mutable_simulate(), ParseSimulation(words));
  }
  return absl::OkStatus();
}

absl::Status AddPoints(const SweepOptions& options, v1::SweepRequest& sweep) {
  size_t count = 1;
  for (const Axis& axis : options.axes) {
    sweep.add_axes(axis.name);
    count *= axis.values.size();
    if (count > kMostSweepPoints) return OverLimit("a sweep may have at most ", kMostSweepPoints, " points");
  }
  std::vector<std::string> values(options.axes.size());
  for (size_t index = 0; index < count; ++index) {
    for (size_t i = values.size(), rest = index; i-- > 0; rest /= options.axes[i].values.size()) {
      values[i] = options.axes[i].values[rest % options.axes[i].values.size()];
    }
    v1::SweepPoint& point = *sweep.add_points();
    for (const std::string& value : values) point.add_values(ToValidUtf8(value));
    if (const absl::Status status = SetWork(options, values, point); !status.ok())
      point.set_error(ToValidUtf8(status.message()));
  }
  return std::ranges::all_of(sweep.points(), &v1::SweepPoint::has_error) ? BadInput(sweep.points(0).error())
                                                                         : absl::OkStatus();
}

absl::Status Sweep(Session& session, const SweepOptions& options) {
  if (options.words[0] != "simulate" && options.words[0] != "spot") {
    return BadInput("after -- comes simulate or spot, not ", Quoted(options.words[0]));
  }
  if (options.axes.empty()) return BadInput("say what to vary, such as --vary tp=1,2,4");
  if (IsFolder(options.output)) return BadInput("-o: ", options.output, " is a folder");
  if (absl::EndsWithIgnoreCase(options.output, ".json"))
    return BadInput("-o writes CSV; --json prints the rows as JSON");
  v1::JobRequest request;
  if (options.executor == "slurm") {
    *request.mutable_sweep()->mutable_slurm() = options.slurm;
  } else if (options.executor != "local") {
    return BadInput("--executor: ", Quoted(options.executor), " is not local or slurm");
  } else if (options.slurm.ByteSizeLong() > 0) {
    return BadInput("--partition, --account, --time-limit and --memory go with --executor slurm");
  }
  RETURN_IF_ERROR(AddPoints(options, *request.mutable_sweep()));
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
                     if (options->words.empty() || !session.TakeFlag(word)) options->words.push_back(word);
                     return absl::OkStatus();
                   });
  command.Option(
      "--vary", "NAME=A,B,...",
      "Values of the option --NAME, or of {NAME} in the command; between semicolons if they hold commas; repeatable",
      [options](const std::string& text) { return AddAxis(text, options->axes); });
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

}  // namespace orrery::cli
