#include "base/options/spot_options.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/options/model_options.h"
#include "base/options/setters.h"
#include "base/options/simulate_options.h"
#include "base/units.h"

namespace orrery::options {
namespace {

using v1::SpotRequest;

// The engine checks the range.
absl::StatusOr<Nanos> ParseTime(std::string_view text) {
  ASSIGN_OR_RETURN(const double nanos, ParseNanos(text));
  return std::llround(std::min(nanos, 9e18));
}

absl::StatusOr<uint64_t> ParseSeed(std::string_view text) {
  if (uint64_t seed = 0; absl::SimpleAtoi(text, &seed)) return seed;
  return BadInput(Quoted(text), " is not a whole number from 0");
}

void DeclareScenario(Command& command, Spot& options) {
  SpotRequest& request = options.request;
  DeclareProfile(command, options.profile);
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

void DeclareRecovery(Command& command, Spot& options, const char* strategy_value, const char* strategy_help) {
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

absl::StatusOr<SpotRequest> ScenarioOf(const Spot& options) {
  SpotRequest request = options.request;
  request.mutable_profile()->MergeFrom(options.profile);
  const bool describes_model = options.generated.ByteSizeLong() > 0;
  if (options.step_simulation.empty() && !describes_model && !options.spot_price) {
    if (options.ranks_per_instance > 0)
      return BadInput("--ranks-per-instance goes with --simulate-step or a generated model");
    return request;
  }
  v1::SpotStepSimulation& simulation = *request.mutable_step_simulation();
  if (!options.step_simulation.empty()) {
    ASSIGN_OR_RETURN(const std::vector<std::string> words, At("--simulate-step", SplitWords(options.step_simulation)));
    Simulation step;
    Command command("orrery simulate", "", "");
    DeclareSimulation(command, step);
    RETURN_IF_ERROR(At("--simulate-step", command.Apply(words)));
    RETURN_IF_ERROR(At("--simulate-step", Finish(step)));
    *simulation.mutable_simulation() = std::move(step.request);
    if (describes_model && !simulation.simulation().has_model())
      return BadInput(
          "options such as --tp and --cluster go with a generated model, and --simulate-step gives another workload");
  }
  simulation.mutable_simulation()->MergeFrom(options.generated);
  if (options.ranks_per_instance > 0) simulation.set_ranks_per_instance(options.ranks_per_instance);
  if (options.spot_price) simulation.set_spot_price(*options.spot_price);
  return request;
}

}  // namespace

void DeclareProfile(Command& command, v1::SpotProfileSource& profile) {
  command.Section("The job; each of these overrides the ones above it");
  // The server tells a preset of a generated model, or the path of its config, from one of Bamboo's profiles.
  command.Option("--model", "NAME",
                 "GPT-2, GPT-2-original, BERT, ResNet, GNMT, VGG or AlexNet; or a model as for `orrery simulate`",
                 Parsed(ParseText, [&](const std::string& name) { profile.set_model(name); }));
  command.Choices("GPT-2|GPT-2-original|BERT|ResNet|GNMT|VGG|AlexNet");
  command.Option("--calibration", "NAME", "A profile that `spot fit` stored",
                 Parsed(ParseText, [&](const std::string& name) { profile.mutable_calibration()->set_name(name); }));
  command.Option("--profile", "FILE", "Your own profile, as YAML or JSON",
                 Parsed(ParseFile, [&](const v1::InputFile& file) { *profile.mutable_file() = file; }));
  command.Option("--set", "KEY=VALUE", "One key of the profile, such as stages=4; repeatable",
                 Parsed(ParseText, [&](const std::string& setting) { profile.add_settings(setting); }));
}

void DeclareSpot(Command& command, Spot& options) {
  SpotRequest& request = options.request;
  DeclareScenario(command, options);
  DeclareRecovery(command, options, "NAME",
                  "bamboo, checkpoint, elastic, deadline or on-demand [bamboo; checkpoint for a generated model]");
  command.Flag("--checkpoints", "Make bamboo pay for checkpoints and lost work, as the others always do",
               [&request](bool on) { request.set_checkpoints(on); });
  command.Section("Output");
  command.Flag("--generate-graphs", "Draw instances, throughput, cost and value over time, as SVG",
               [&request](bool on) { request.set_generate_graphs(on); });
  command.Flag("--generate-table", "Write Bamboo's table as text, CSV and LaTeX",
               [&request](bool on) { request.set_generate_table(on); });
}

void DeclareComparison(Command& command, Spot& options) {
  DeclareScenario(command, options);
  DeclareRecovery(command, options, "A,B,...", "Any of bamboo, checkpoint, elastic and deadline [all that apply]");
}

absl::StatusOr<SpotRequest> RequestOf(const Spot& options) {
  if (options.strategies.size() > 1) return BadInput("give one --strategy; `orrery spot compare` takes several");
  ASSIGN_OR_RETURN(SpotRequest request, ScenarioOf(options));
  if (!options.strategies.empty()) request.set_strategy(options.strategies[0]);
  return request;
}

absl::StatusOr<v1::SpotCompareRequest> ComparisonOf(const Spot& options) {
  v1::SpotCompareRequest compare;
  ASSIGN_OR_RETURN(*compare.mutable_scenario(), ScenarioOf(options));
  compare.mutable_strategies()->Assign(options.strategies.begin(), options.strategies.end());
  return compare;
}

}  // namespace orrery::options
