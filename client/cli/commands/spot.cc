#include <memory>

#include "base/options/spot_options.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/spot_profile_text.h"
#include "client/cli/print/terminal.h"
#include "client/local_files.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

constexpr const char* kDefaultFigDirectory = "res/simulator";

// All three commands fill the same options, since a subcommand also accepts those of `spot`.
struct SpotOptions : options::Spot {
  std::string fig_directory;
  std::string measurements;
  std::string name;
  bool replace = false;
  std::string output;
};

absl::Status Simulate(Session& session, const SpotOptions& options) {
  v1::JobRequest request;
  ASSIGN_OR_RETURN(*request.mutable_spot(), RequestOf(options));
  if (!request.spot().generate_graphs() && !request.spot().generate_table()) {
    if (!options.fig_directory.empty())
      Say("note", "--fig-directory has no effect without --generate-graphs or --generate-table");
    return session.RunJob(std::move(request));
  }
  const Path folder = options.fig_directory.empty() ? kDefaultFigDirectory : options.fig_directory;
  const Delivery deliver = [&](const v1::Job& job, v1::JobResult&) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
    std::string written = "\n";
    RETURN_IF_ERROR(client->Download(job.id(), {}, [&](const std::string& name) {
      absl::StrAppend(&written, "Wrote ", (folder / name).native(), "\n");
      return folder / name;
    }));
    return written;
  };
  return session.RunJob(std::move(request), deliver, "--artifacts " + ShellWord(folder.native()));
}

absl::Status Compare(Session& session, const SpotOptions& options) {
  if (options.request.generate_graphs() || options.request.generate_table() || !options.fig_directory.empty()) {
    return BadInput("graphs and tables are of one strategy: use `orrery spot --strategy NAME`");
  }
  v1::JobRequest request;
  ASSIGN_OR_RETURN(*request.mutable_spot_compare(), ComparisonOf(options));
  return session.RunJob(std::move(request));
}

absl::Status Fit(Session& session, const SpotOptions& options) {
  if (options.request.ByteSizeLong() > 0 || !options.step_simulation.empty() || options.ranks_per_instance > 0 ||
      !options.strategies.empty() || !options.fig_directory.empty() || options.generated.ByteSizeLong() > 0 ||
      options.spot_price) {
    return BadInput("a fit runs no trials, and takes only the options in `orrery spot fit --help`");
  }
  v1::JobRequest request;
  v1::SpotFitRequest& fit = *request.mutable_spot_fit();
  *fit.mutable_measurements() = client::LocalFile(options.measurements);
  *fit.mutable_base() = options.profile;
  fit.mutable_target()->set_name(
      ToValidUtf8(options.name.empty() ? Path(options.measurements).stem().native() : options.name));
  fit.mutable_target()->set_replace(options.replace);
  if (options.output.empty()) return session.RunJob(std::move(request));
  RETURN_IF_ERROR(At("--output cannot wait for the job", session.RefuseDetach()));
  return session.RunJob(std::move(request), [&](const v1::Job&, v1::JobResult& result) -> absl::StatusOr<std::string> {
    RETURN_IF_ERROR(WriteFile(options.output, ProfileText(result.spot_fit().calibration().spot().profile())));
    return absl::StrCat("Wrote ", options.output, "\n");
  });
}

}  // namespace

void AddSpotCommand(Command& program, Session& session) {
  const auto options = std::make_shared<SpotOptions>();
  Command& spot = program.Subcommand("spot", "Predict the cost and finish time of training on spot instances",
                                     "orrery spot --model GPT-2 --spot-instance-trace p3-trace.csv --generate-graphs\n"
                                     "orrery spot --model BERT --removal-probability 0.05 --deadline 24h --runs 1000");
  DeclareSpot(spot, *options);
  spot.Option("--fig-directory", "DIR", absl::StrCat("Where graphs and tables go [", kDefaultFigDirectory, "]"),
              options->fig_directory);
  spot.Action([&session, options] { return Simulate(session, *options); });

  Command& compare =
      spot.Subcommand("compare", "Rank recovery strategies on the same traces, and on-demand",
                      "orrery spot compare --model BERT --spot-instance-trace p3-trace.csv --deadline 24h --runs 1000");
  DeclareComparison(compare, *options);
  compare.Action([&session, options] { return Compare(session, *options); });

  Command& fit =
      spot.Subcommand("fit", "Fit a profile to measurements, and store it",
                      "orrery spot fit measured.csv --name gpt --profile prices.yaml\norrery spot --calibration gpt");
  fit.Argument("CSV", Command::Count::kOne,
               "A column pipelines or instances, and any of step_ms, global_prepare_ms, local_prepare_ms and slowdown",
               [options](const std::string& path) {
                 options->measurements = path;
                 return absl::OkStatus();
               });
  fit.Option("--name", "NAME", "The name to store it under [that of the CSV]", options->name);
  fit.Flag("--replace", "Replace a calibration of that name", options->replace);
  fit.Option("-o,--output", "FILE", "Also write the profile as YAML", options->output);
  options::DeclareProfile(fit, options->profile);
  fit.Action([&session, options] { return Fit(session, *options); });
}

const CommandRow kSpotCommand(100, AddSpotCommand);

}  // namespace orrery::cli
