#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/command_line/values.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/cli/commands.h"
#include "client/cli/model_options.h"
#include "client/cli/spot_profile_text.h"
#include "client/cli/terminal.h"
#include "client/local_files.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

using client::LocalFile;
using v1::SpotRequest;

constexpr const char* kDefaultFigDirectory = "res/simulator";

// All three commands fill the same options, since a subcommand also accepts those of `spot`.
struct SpotOptions {
  v1::SpotProfileSource profile;
  SpotRequest request;  // without the profile
  std::string step_simulation;
  uint32_t ranks_per_instance = 0;
  v1::SimulateRequest generated;
  std::optional<double> spot_price;
  std::vector<std::string> strategies;
  std::string fig_directory;

  std::string measurements;
  std::string name;
  bool replace = false;
  std::string output;
};

// The engine checks the range.
absl::StatusOr<Nanos> ParseTime(std::string_view text) {
  ASSIGN_OR_RETURN(const double nanos, ParseNanos(text));
  return std::llround(std::min(nanos, 9e18));
}

absl::StatusOr<uint64_t> ParseSeed(std::string_view text) {
  if (uint64_t seed = 0; absl::SimpleAtoi(text, &seed)) return seed;
  return BadInput(Quoted(text), " is not a whole number from 0");
}

absl::StatusOr<v1::InputFile> ParseFile(std::string_view path) {
  if (path.empty()) return BadInput("the value is empty");
  return LocalFile(path);
}

void DeclareProfile(Command& command, SpotOptions& options) {
  v1::SpotProfileSource& profile = options.profile;
  command.Section("The job; each of these overrides the ones above it");
  // The server tells a preset of a generated model from one of Bamboo's profiles.
  command.Option("--model", "NAME",
                 "GPT-2, GPT-2-original, BERT, ResNet, GNMT, VGG or AlexNet; or a model as for `orrery simulate`",
                 [&options](const std::string& value) -> absl::Status {
                   RETURN_IF_ERROR(ParseText(value).status());
                   v1::SimulateRequest named;
                   RETURN_IF_ERROR(NameModel(value, named));
                   if (named.model().has_config()) return NameModel(value, options.generated);
                   options.profile.set_model(named.model().preset());
                   return absl::OkStatus();
                 });
  command.Choices("GPT-2|GPT-2-original|BERT|ResNet|GNMT|VGG|AlexNet");
  command.Option("--calibration", "NAME", "A profile that `spot fit` stored",
                 Parsed(ParseText, [&](const std::string& name) { profile.mutable_calibration()->set_name(name); }));
  command.Option("--profile", "FILE", "Your own profile, as YAML or JSON",
                 Parsed(ParseFile, [&](const v1::InputFile& file) { *profile.mutable_file() = file; }));
  command.Option("--set", "KEY=VALUE", "One key of the profile, such as stages=4; repeatable",
                 Parsed(ParseText, [&](const std::string& setting) { profile.add_settings(setting); }));
}

void DeclareScenario(Command& command, SpotOptions& options) {
  SpotRequest& request = options.request;
  DeclareProfile(command, options);
  command.Option(
      "--simulate-step", "'FLAGS'",
      "Take step times from `orrery simulate FLAGS` at each cluster size; {world} in --phys-topo is that size",
      options.step_simulation);
  command.Option("--ranks-per-instance", "N",
                 "GPUs on each instance [1 for --simulate-step; a host's for a generated model]",
                 Into(options.ranks_per_instance, ParseCount));

  command.Section("A generated model");
  DeclareGpus(command, options.generated);
  DeclareClusterSource(command, [&options] { return options.generated.mutable_cluster(); });
  command.Option("--spot-price", "DOLLARS", "For one GPU-hour on spot; --price is that of on-demand",
                 Into(options.spot_price, ParseNonNegative));
  DeclareModelOptions(command, options.generated);

  command.Section("The market");
  command.Option("--spot-instance-trace", "FILE", "An event CSV, a SkyPilot JSON file or a count log [hourly draws]",
                 Parsed(ParseFile, [&](const v1::InputFile& file) { *request.mutable_trace() = file; }));
  command.Flag("--random-victims",
               "Draw which instance each removal in the trace takes [the named, or the newest; in a comparison, drawn "
               "for counts]",
               [&](bool on) {
                 request.set_random_victims(on);
                 request.set_newest_victims(!on);
               });
  command.Option("--spot-price-history", "FILE", "The output of `aws ec2 describe-spot-price-history`",
                 Parsed(ParseFile, [&](const v1::InputFile& file) { *request.mutable_price_history() = file; }));
  command.Option("--zone", "NAME", "The zone to take from that, if it has several",
                 Parsed(ParseText, [&](const std::string& name) { request.set_zone(name); }));
  command.Option("--instance-type", "NAME", "The type, likewise",
                 Parsed(ParseText, [&](const std::string& name) { request.set_instance_type(name); }));
  command.Option("--start-hour", "0..23", "The hour of day at which hourly draws start [0]",
                 Field(request, &SpotRequest::set_start_hour, ParseIndex));
  command.Option("--removal-probability", "P", "An instance's chance of preemption in each hour [by hour of day]",
                 Field(request, &SpotRequest::set_removal_probability, ParseNonNegative));
  command.Flag("--generate-addition-probabilities", "Draw the hourly chances of gaining an instance for each run",
               [&](bool on) { request.set_generate_addition_probabilities(on); });
  command.Option("--mean-lifetime", "TIME", "Instead, exponential lifetimes; a lost instance is replaced at once",
                 Field(request, &SpotRequest::set_mean_lifetime_ns, ParseTime));
  command.Option("--warning-period", "TIME", "How long before a preemption the job is told, such as 2min [0]",
                 Field(request, &SpotRequest::set_warning_period_ns, ParseTime));
  command.Option("--detection-delay", "TIME", "How long the job hangs before it notices a loss without a warning [0]",
                 Field(request, &SpotRequest::set_detection_delay_ns, ParseTime));

  command.Section("The runs");
  command.Option("--duration", "TIME", "When a run ends [12h, or at completion]",
                 Field(request, &SpotRequest::set_duration_ns, ParseTime));
  command.Option("--steps", "N", "Run until N steps are done",
                 Field(request, &SpotRequest::set_steps, ParseLargeCount));
  command.Flag("--to-completion", "Run until the profile's steps_to_finish are done",
               [&](bool on) { request.set_to_completion(on); });
  command.Option("--deadline", "TIME", "Run to completion, and give the chance of finishing by then",
                 Field(request, &SpotRequest::set_deadline_ns, ParseTime));
  command.Option("--runs", "N", "Trials, run on all cores [1]", Field(request, &SpotRequest::set_runs, ParseCount));
  command.Option("--seed", "N", "Fixes the random numbers [0]", Field(request, &SpotRequest::set_seed, ParseSeed));
}

void DeclareRecovery(Command& command, SpotOptions& options, const char* strategy_value, const char* strategy_help) {
  command.Section("Recovery");
  command.Option("--strategy", strategy_value, strategy_help, Parsed(ParseText, [&](const std::string& names) {
                   for (const std::string_view name : absl::StrSplit(names, ',', absl::SkipWhitespace())) {
                     options.strategies.emplace_back(name);
                   }
                 }));
  command.Choices("bamboo|checkpoint|elastic|deadline|on-demand");
  command.Option("--on-demand-after-wait", "TIME", "Move to on-demand for good after waiting this long for instances",
                 Field(options.request, &SpotRequest::set_on_demand_after_wait_ns, ParseTime));
  command.Option("--on-demand-after-preemptions", "N", "The same after N preemptions that interrupt the job",
                 Field(options.request, &SpotRequest::set_on_demand_after_preemptions, ParseCount));
  command.Option("--checkpoint-interval", "TIME", "Training time between checkpoints [Daly's best]",
                 Field(options.request, &SpotRequest::set_checkpoint_interval_ns, ParseTime));
}

absl::StatusOr<SpotRequest> ScenarioOf(const SpotOptions& options) {
  SpotRequest request = options.request;
  *request.mutable_profile() = options.profile;
  const bool describes_model = options.generated.ByteSizeLong() > 0;
  if (options.step_simulation.empty() && !describes_model && !options.spot_price) {
    if (options.ranks_per_instance > 0)
      return BadInput("--ranks-per-instance goes with --simulate-step or a generated model");
    return request;
  }
  v1::SpotStepSimulation& simulation = *request.mutable_step_simulation();
  if (!options.step_simulation.empty()) {
    ASSIGN_OR_RETURN(const std::vector<std::string> words, At("--simulate-step", SplitWords(options.step_simulation)));
    ASSIGN_OR_RETURN(*simulation.mutable_simulation(), At("--simulate-step", ParseSimulation(words)));
    if (describes_model && !simulation.simulation().has_model())
      return BadInput(
          "options such as --tp and --cluster go with a generated model, and --simulate-step gives another workload");
  }
  simulation.mutable_simulation()->MergeFrom(options.generated);
  simulation.set_ranks_per_instance(options.ranks_per_instance);
  if (options.spot_price) simulation.set_spot_price(*options.spot_price);
  return request;
}

absl::Status Simulate(Session& session, const SpotOptions& options) {
  if (options.strategies.size() > 1) return BadInput("give one --strategy; `orrery spot compare` takes several");
  v1::JobRequest request;
  ASSIGN_OR_RETURN(*request.mutable_spot(), ScenarioOf(options));
  if (!options.strategies.empty()) request.mutable_spot()->set_strategy(options.strategies[0]);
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
  v1::SpotCompareRequest& compare = *request.mutable_spot_compare();
  ASSIGN_OR_RETURN(*compare.mutable_scenario(), ScenarioOf(options));
  compare.mutable_strategies()->Assign(options.strategies.begin(), options.strategies.end());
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
  *fit.mutable_measurements() = LocalFile(options.measurements);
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

absl::StatusOr<SpotRequest> ParseSpot(const std::vector<std::string>& arguments) {
  SpotOptions options;
  Command command("orrery spot", "", "");
  DeclareScenario(command, options);
  DeclareRecovery(command, options, "NAME", "");
  command.Flag("--checkpoints", "", [&options](bool on) { options.request.set_checkpoints(on); });
  RETURN_IF_ERROR(ParseWords(command, arguments));
  if (options.strategies.size() > 1) return BadInput("give one --strategy");
  if (!options.strategies.empty()) options.request.set_strategy(options.strategies[0]);
  return ScenarioOf(options);
}

void AddSpotCommand(Command& program, Session& session) {
  const auto options = std::make_shared<SpotOptions>();
  SpotRequest& request = options->request;
  Command& spot = program.Subcommand("spot", "Predict the cost and finish time of training on spot instances",
                                     "orrery spot --model GPT-2 --spot-instance-trace p3-trace.csv --generate-graphs\n"
                                     "orrery spot --model BERT --removal-probability 0.05 --deadline 24h --runs 1000");
  DeclareScenario(spot, *options);
  DeclareRecovery(spot, *options, "NAME",
                  "bamboo, checkpoint, elastic, deadline or on-demand [bamboo; checkpoint for a generated model]");
  spot.Flag("--checkpoints", "Make bamboo pay for checkpoints and lost work, as the others always do",
            [&request](bool on) { request.set_checkpoints(on); });
  spot.Section("Output");
  spot.Flag("--generate-graphs", "Draw instances, throughput, cost and value over time, as SVG",
            [&request](bool on) { request.set_generate_graphs(on); });
  spot.Flag("--generate-table", "Write Bamboo's table as text, CSV and LaTeX",
            [&request](bool on) { request.set_generate_table(on); });
  spot.Option("--fig-directory", "DIR", absl::StrCat("Where graphs and tables go [", kDefaultFigDirectory, "]"),
              options->fig_directory);
  spot.Action([&session, options] { return Simulate(session, *options); });

  Command& compare =
      spot.Subcommand("compare", "Rank recovery strategies on the same traces, and on-demand",
                      "orrery spot compare --model BERT --spot-instance-trace p3-trace.csv --deadline 24h --runs 1000");
  DeclareScenario(compare, *options);
  DeclareRecovery(compare, *options, "A,B,...", "Any of bamboo, checkpoint, elastic and deadline [all that apply]");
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
  DeclareProfile(fit, *options);
  fit.Action([&session, options] { return Fit(session, *options); });
}

}  // namespace orrery::cli
