#include "engine/spot/scenario.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/spot/profile.h"
#include "engine/spot/simulated_steps.h"
#include "engine/spot/spot.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::spot {
namespace {

constexpr Nanos kDefaultDuration = 12 * kHour;
constexpr int64_t kDefaultTableRuns = 10'000;
constexpr uint64_t kMostSteps = 1'000'000'000'000'000;

absl::Status CheckTime(std::string_view flag, Nanos time, Nanos least, Nanos most = kLongestRun) {
  if (time < least) return BadInput(flag, " must be at least ", FormatNanos(static_cast<double>(least)));
  if (time > most) return OverLimit(flag, " may be at most ", most / kDay, " days");
  return absl::OkStatus();
}

absl::Status CheckRanges(const v1::SpotRequest& request) {
  if (request.has_duration_ns()) RETURN_IF_ERROR(CheckTime("--duration", request.duration_ns(), kMillisecond));
  if (request.has_deadline_ns()) RETURN_IF_ERROR(CheckTime("--deadline", request.deadline_ns(), kMillisecond));
  if (request.has_mean_lifetime_ns())
    RETURN_IF_ERROR(CheckTime("--mean-lifetime", request.mean_lifetime_ns(), kSecond));
  RETURN_IF_ERROR(CheckTime("--checkpoint-interval", request.checkpoint_interval_ns(), 0));
  RETURN_IF_ERROR(CheckTime("--warning-period", request.warning_period_ns(), 0, kLongestDelay));
  if (request.start_hour() > 23) return BadInput("--start-hour must be from 0 to 23, not ", request.start_hour());
  if (!(request.removal_probability() >= 0 && request.removal_probability() <= 1)) {
    return BadInput("--removal-probability must be from 0 to 1, not ", request.removal_probability());
  }
  if (request.has_runs() && request.runs() == 0) return BadInput("--runs must be at least 1");
  return CheckSize(request);
}

absl::Status ResolveMarket(const v1::SpotRequest& request, const v1::SpotProfile& profile, FileSource& files,
                           Scenario& scenario, Warnings& warnings) {
  scenario.mean_lifetime = request.mean_lifetime_ns();
  scenario.warning_period = request.warning_period_ns();
  if (request.has_trace()) {
    if (request.has_mean_lifetime_ns()) return BadInput("give --spot-instance-trace or --mean-lifetime, not both");
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, request.trace()));
    ASSIGN_OR_RETURN(scenario.trace, ReadTrace(request.trace().name(), text, warnings));
    if (profile.has_capacity() && std::cmp_less(profile.capacity(), scenario.trace->peak)) {
      if (profile.capacity() == 0) return BadInput("the profile's capacity must be at least 1");
      warnings.Add(request.trace().name(), " offers up to ", scenario.trace->peak,
                   " instances, of which the profile's capacity takes ", profile.capacity());
      scenario.trace = Capped(*scenario.trace, static_cast<int>(profile.capacity()));
    }
    scenario.peak_instances = scenario.trace->peak;
    scenario.random_victims = request.random_victims();
    if (request.has_seed() && scenario.runs == 1 && !scenario.random_victims) {
      warnings.Add("--seed has no effect on a single run of a trace");
    }
  } else if (request.random_victims()) {
    return BadInput("--random-victims goes with --spot-instance-trace; drawn markets always choose at random");
  } else if (profile.capacity() < 1 || profile.capacity() > kMostInstances) {
    return BadInput("without --spot-instance-trace the profile needs a capacity from 1 to ", kMostInstances,
                    ", such as --set capacity=32");
  } else {
    scenario.peak_instances = static_cast<int>(profile.capacity());
  }
  if (scenario.hourly()) {
    scenario.draws.start_hour = static_cast<int>(request.start_hour());
    if (request.has_removal_probability()) scenario.draws.removal_probability = request.removal_probability();
    scenario.draws.random_addition_probabilities =
        request.generate_addition_probabilities() || request.generate_table();
  } else if (request.has_start_hour() || request.has_removal_probability() ||
             request.generate_addition_probabilities()) {
    warnings.Add("--start-hour, --removal-probability and --generate-addition-probabilities have no effect with ",
                 scenario.trace ? "a trace" : "--mean-lifetime");
  }
  return absl::OkStatus();
}

absl::Status ResolveGoal(const v1::SpotRequest& request, const v1::SpotProfile& profile, Scenario& scenario) {
  if (request.has_steps() || request.to_completion() || request.has_deadline_ns()) {
    const uint64_t steps = request.has_steps() ? request.steps() : profile.steps_to_finish();
    if (steps == 0) {
      return BadInput(request.has_steps()
                          ? "--steps must be at least 1"
                          : "the profile has no steps_to_finish, so give the job's length with --steps");
    }
    if (steps > kMostSteps) return OverLimit("--steps may be at most ", kMostSteps);
    scenario.steps = static_cast<int64_t>(steps);
  }
  if (request.has_duration_ns() || scenario.steps == kNever) {
    scenario.duration = request.has_duration_ns() ? request.duration_ns() : kDefaultDuration;
  }
  if (request.has_deadline_ns()) scenario.deadline = request.deadline_ns();
  if (request.has_deadline_ns() && scenario.duration < scenario.deadline) {
    return BadInput("--duration would end the runs before --deadline");
  }
  if (request.has_checkpoint_interval_ns()) scenario.checkpoint_interval = request.checkpoint_interval_ns();
  scenario.checkpoints = request.checkpoints() || request.has_checkpoint_interval_ns();
  return absl::OkStatus();
}

void WarnOfExtrapolation(const v1::SpotCalibration& fitted, const v1::SpotProfile& profile, int pipelines,
                         Warnings& warnings) {
  for (const v1::TimingFit& fit : fitted.fits()) {
    if (fit.key() == "step_ms" && profile.step_ms().formula() == fit.formula() &&
        pipelines > static_cast<int64_t>(fit.most_pipelines())) {
      warnings.Add("step_ms was measured on at most ", fit.most_pipelines(), " pipelines, but the job can reach ",
                   pipelines);
    }
  }
}

// What errors about the profile's values start with.
std::string ProfileLabel(const v1::SpotProfileSource& source, const v1::SpotProfile& profile) {
  return source.has_file() && source.settings().empty() ? source.file().name()
                                                        : absl::StrCat("profile ", Quoted(profile.name()));
}

}  // namespace

absl::Status CheckSize(const v1::SpotRequest& request) {
  return request.runs() > kMostRuns ? OverLimit("--runs may be at most ", kMostRuns) : absl::OkStatus();
}

absl::StatusOr<const StrategyKind*> FindStrategy(std::string_view name) {
  if (name.empty()) return &kBamboo;
  std::vector<std::string_view> names;
  for (const StrategyKind* kind : {&kBamboo, &kCheckpoint, &kElastic, &kDeadline}) {
    if (kind->name == ColumnKey(name)) return kind;
    names.push_back(kind->name);
  }
  return BadInput("unknown strategy ", Quoted(name), "; the strategies are ", absl::StrJoin(names, ", "));
}

absl::StatusOr<Scenario> ResolveScenario(const v1::SpotRequest& request,
                                         std::span<const StrategyKind* const> strategies, const JobContext& context,
                                         Warnings& warnings) {
  RETURN_IF_ERROR(CheckRanges(request));
  const auto uses = [&](const StrategyKind& kind) { return std::ranges::count(strategies, &kind) > 0; };
  if (uses(kDeadline) && !request.has_deadline_ns()) return BadInput("the deadline strategy needs --deadline");
  v1::SpotProfileSource source = request.profile();
  if (source.model().empty() && !source.has_file() && !source.has_calibration()) source.set_model("GPT-2");
  ASSIGN_OR_RETURN(v1::SpotProfile profile, ResolveProfile(source, context.files, request.has_trace()));

  Scenario scenario;
  scenario.seed = request.seed();
  scenario.runs = request.has_runs()                                 ? request.runs()
                  : request.generate_table() && !request.has_trace() ? kDefaultTableRuns
                                                                     : 1;
  RETURN_IF_ERROR(ResolveMarket(request, profile, context.files, scenario, warnings));
  RETURN_IF_ERROR(ResolveGoal(request, profile, scenario));

  const ModelNeeds needs{.peak_instances = scenario.peak_instances,
                         .spot_price = !scenario.trace || scenario.trace->prices.empty(),
                         .bamboo = uses(kBamboo),
                         .elastic = uses(kElastic),
                         .checkpoints = scenario.checkpoints || strategies.size() > 1 || !uses(kBamboo)};
  if (request.has_step_simulation()) {
    ASSIGN_OR_RETURN(scenario.simulated_steps,
                     SimulateSteps(request.step_simulation(), needs, context, profile, warnings));
  }
  ASSIGN_OR_RETURN(scenario.model, At(ProfileLabel(source, profile), BuildModel(profile, needs, warnings)));
  WarnOfExtrapolation(source.calibration().record().spot(), profile,
                      scenario.peak_instances / scenario.model.depths[0].stages, warnings);
  if (needs.bamboo && strategies.size() > 1 && !profile.has_redundancy_overhead()) {
    warnings.Add(
        "the profile has no redundancy_overhead, so a step takes as long without Bamboo's redundancy as with it");
  }
  if (needs.bamboo && strategies.size() > 1 && scenario.trace && scenario.trace->counted && !scenario.random_victims) {
    warnings.Add(
        "the trace has only counts, so the newest instances go first; they are neighbours, the worst case for bamboo. "
        "--random-victims draws them instead");
  }
  return scenario;
}

}  // namespace orrery::spot
