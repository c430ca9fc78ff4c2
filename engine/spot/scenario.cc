#include "engine/spot/scenario.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/spot/generated_job.h"
#include "engine/spot/price_history.h"
#include "engine/spot/profile.h"
#include "engine/spot/simulated_steps.h"
#include "engine/spot/spot.h"
#include "engine/spot/trace.h"
#include "engine/training/presets.h"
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
  if (request.has_duration_ns()) RETURN_IF_ERROR(CheckTime("`duration_ns`", request.duration_ns(), kMillisecond));
  if (request.has_deadline_ns()) RETURN_IF_ERROR(CheckTime("`deadline_ns`", request.deadline_ns(), kMillisecond));
  if (request.has_mean_lifetime_ns())
    RETURN_IF_ERROR(CheckTime("`mean_lifetime_ns`", request.mean_lifetime_ns(), kSecond));
  RETURN_IF_ERROR(CheckTime("`checkpoint_interval_ns`", request.checkpoint_interval_ns(), 0));
  RETURN_IF_ERROR(CheckTime("`warning_period_ns`", request.warning_period_ns(), 0, kLongestDelay));
  RETURN_IF_ERROR(CheckTime("`detection_delay_ns`", request.detection_delay_ns(), 0, kLongestDelay));
  RETURN_IF_ERROR(CheckTime("`on_demand_after_wait_ns`", request.on_demand_after_wait_ns(), 0));
  if (request.has_on_demand_after_preemptions() && request.on_demand_after_preemptions() == 0)
    return BadInput("`on_demand_after_preemptions` must be at least 1");
  if (request.start_hour() > 23) return BadInput("`start_hour` must be from 0 to 23, not ", request.start_hour());
  if (!(request.removal_probability() >= 0 && request.removal_probability() <= 1)) {
    return BadInput("`removal_probability` must be from 0 to 1, not ", request.removal_probability());
  }
  if (request.has_runs() && request.runs() == 0) return BadInput("`runs` must be at least 1");
  return CheckSize(request);
}

absl::Status ResolveMarket(const v1::SpotRequest& request, const v1::SpotProfile& profile, bool compares,
                           FileSource& files, Scenario& scenario, Warnings& warnings) {
  scenario.mean_lifetime = request.mean_lifetime_ns();
  scenario.warning_period = request.warning_period_ns();
  if (request.has_trace()) {
    if (request.has_mean_lifetime_ns()) return BadInput("give `trace` or `mean_lifetime_ns`, not both");
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, request.trace()));
    if (IsPriceHistory(text)) {
      return BadInput(request.trace().name(), ": holds prices, but not which instances there were; give it as ",
                      "`price_history`, alone or beside a trace");
    }
    ASSIGN_OR_RETURN(scenario.trace, ReadTrace(request.trace().name(), text, warnings));
    if (profile.has_capacity() && std::cmp_less(profile.capacity(), scenario.trace->peak)) {
      if (profile.capacity() == 0) return BadInput("the profile's capacity must be at least 1");
      warnings.Add(request.trace().name(), " offers up to ", scenario.trace->peak,
                   " instances, of which the profile's capacity takes ", profile.capacity());
      scenario.trace = Capped(*scenario.trace, static_cast<int>(profile.capacity()));
    }
    scenario.peak_instances = scenario.trace->peak;
    // The newest instances are neighbours, which is the worst case for one strategy only.
    scenario.random_victims =
        request.random_victims() || (compares && scenario.trace->counted && !request.newest_victims());
    if (request.has_seed() && scenario.runs == 1 && !scenario.random_victims) {
      warnings.Add("`seed` has no effect on a single run of a trace");
    }
  } else if (request.random_victims()) {
    return BadInput("`random_victims` goes with `trace`; drawn markets always choose at random");
  } else if (profile.capacity() < 1 || profile.capacity() > kMostInstances) {
    return BadInput("without `trace` the profile needs a capacity from 1 to ", kMostInstances,
                    ", such as `settings` capacity=32");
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
    warnings.Add("`start_hour`, `removal_probability` and `generate_addition_probabilities` have no effect with ",
                 scenario.trace ? "a trace" : "`mean_lifetime_ns`");
  }
  return absl::OkStatus();
}

absl::Status ResolvePrices(const v1::SpotRequest& request, FileSource& files, Scenario& scenario, Warnings& warnings) {
  if (!request.has_price_history()) {
    return request.zone().empty() && request.instance_type().empty()
               ? absl::OkStatus()
               : BadInput("`zone` and `instance_type` go with `price_history`");
  }
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, request.price_history()));
  ASSIGN_OR_RETURN(scenario.price_history,
                   ReadPriceHistory(request.price_history().name(), text, request.zone(), request.instance_type()));
  if ((scenario.trace && !scenario.trace->prices.empty()) || request.step_simulation().has_spot_price())
    warnings.Add("`price_history` replaces the other spot prices");
  return absl::OkStatus();
}

absl::StatusOr<const StrategyKind*> FindStrategy(std::string_view name) {
  std::vector<std::string_view> names;
  for (const StrategyKind* kind : {&kBamboo, &kCheckpoint, &kElastic, &kDeadline, &kOnDemand}) {
    if (ColumnKey(kind->name) == ColumnKey(name)) return kind;
    names.push_back(kind->name);
  }
  return BadInput("unknown strategy ", Quoted(name), "; the strategies are ", absl::StrJoin(names, ", "));
}

// Empty if it can run the job.
std::string_view Obstacle(const StrategyKind& kind, const v1::SpotRequest& request,
                          const std::optional<GeneratedJob>& generated) {
  if (&kind == &kDeadline && !request.has_deadline_ns()) return "needs `deadline_ns`";
  if (!generated || (&kind != &kBamboo && &kind != &kElastic)) return "";
  if (!generated->is_replicated())
    return "recovers from other replicas' copies of the optimizer's state, so needs `zero` 0";
  return &kind == &kBamboo && generated->profile().stages() == 1 ? "needs a pipeline of several instances" : "";
}

absl::Status ResolveStrategies(const v1::SpotRequest& request, std::span<const std::string> names, bool compares,
                               const std::optional<GeneratedJob>& generated, Scenario& scenario) {
  std::vector<const StrategyKind*>& all = scenario.strategies;
  const auto add = [&](const StrategyKind* kind) {
    if (std::ranges::count(all, kind) == 0) all.push_back(kind);
  };
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const StrategyKind* kind, FindStrategy(name));
    if (const std::string_view obstacle = Obstacle(*kind, request, generated); !obstacle.empty())
      return BadInput("the ", kind->name, " strategy ", obstacle);
    add(kind);
  }
  if (names.empty() && !compares) add(generated ? &kCheckpoint : &kBamboo);
  for (const StrategyKind* kind : {&kBamboo, &kCheckpoint, &kElastic, &kDeadline}) {
    if (names.empty() && compares && Obstacle(*kind, request, generated).empty()) add(kind);
  }
  if (compares) add(&kOnDemand);
  if (request.has_on_demand_after_wait_ns()) scenario.longest_wait = request.on_demand_after_wait_ns();
  if (request.has_on_demand_after_preemptions()) scenario.most_interruptions = request.on_demand_after_preemptions();
  if (scenario.moves_to_on_demand() && std::ranges::all_of(all, &StrategyKind::rents))
    return BadInput("the ", all[0]->name,
                    " strategy has its own rule for on-demand, so `on_demand_after_wait_ns` and "
                    "`on_demand_after_preemptions` do not apply");
  return absl::OkStatus();
}

// A name that is none of Bamboo's profiles is a preset of the generated model.
absl::StatusOr<std::optional<GeneratedJob>> ResolveGenerated(v1::SpotStepSimulation simulation,
                                                             v1::SpotProfileSource& source, FileSource& files,
                                                             Warnings& warnings) {
  const bool has_shape = simulation.simulation().model().source_case() != v1::TrainingWorkload::SOURCE_NOT_SET;
  if (!has_shape && training::FindPreset("models", source.model()).ok()) {
    simulation.mutable_simulation()->mutable_model()->set_preset(source.model());
    source.clear_model();
  } else if (!has_shape) {
    const v1::SimulateRequest& step = simulation.simulation();
    const bool lacks_workload = step.has_cluster() && step.workload_case() == v1::SimulateRequest::WORKLOAD_NOT_SET;
    if (!step.has_model() && !simulation.has_spot_price() && !lacks_workload) return std::nullopt;
    return BadInput("options such as `tp`, `cluster` and `spot_price` go with a generated model",
                    source.model().empty()
                        ? ""
                        : absl::StrCat(", and ", training::FindPreset("models", source.model()).status().message()));
  }
  if (!source.model().empty()) return BadInput("give one model, not ", Quoted(source.model()), " and a generated one");
  return GeneratedJob::Create(simulation, files, warnings);
}

absl::Status ResolveGoal(const v1::SpotRequest& request, const v1::SpotProfile& profile, Scenario& scenario) {
  const bool has_tokens = request.step_simulation().simulation().model().run().has_tokens();
  if (has_tokens && request.has_steps()) return BadInput("give `tokens` or `steps`, not both");
  if (has_tokens || request.has_steps() || request.to_completion() || request.has_deadline_ns()) {
    const uint64_t steps = request.has_steps() ? request.steps() : profile.steps_to_finish();
    if (steps == 0) {
      return BadInput(request.has_steps()
                          ? "`steps` must be at least 1"
                          : "the profile has no steps_to_finish, so give the job's length with `steps`");
    }
    if (steps > kMostSteps) return OverLimit("`steps` may be at most ", kMostSteps);
    scenario.steps = static_cast<int64_t>(steps);
  }
  if (request.has_duration_ns() || scenario.steps == kNever) {
    scenario.duration = request.has_duration_ns() ? request.duration_ns() : kDefaultDuration;
  }
  if (request.has_deadline_ns()) scenario.deadline = request.deadline_ns();
  if (request.has_deadline_ns() && scenario.duration < scenario.deadline) {
    return BadInput("`duration_ns` would end the runs before `deadline_ns`");
  }
  if (request.has_checkpoint_interval_ns()) scenario.checkpoint_interval = request.checkpoint_interval_ns();
  scenario.checkpoints = request.checkpoints() || request.has_checkpoint_interval_ns() || scenario.moves_to_on_demand();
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
  return request.runs() > kMostRuns ? OverLimit("`runs` may be at most ", kMostRuns) : absl::OkStatus();
}

absl::StatusOr<Scenario> ResolveScenario(const v1::SpotRequest& request, std::span<const std::string> strategies,
                                         bool compares, const JobContext& context, Warnings& warnings) {
  RETURN_IF_ERROR(CheckRanges(request));
  v1::SpotProfileSource source = request.profile();
  ASSIGN_OR_RETURN(const std::optional<GeneratedJob> generated,
                   ResolveGenerated(request.step_simulation(), source, context.files, warnings));
  Scenario scenario;
  RETURN_IF_ERROR(ResolveStrategies(request, strategies, compares, generated, scenario));
  const auto uses = [&](const StrategyKind& kind) { return std::ranges::count(scenario.strategies, &kind) > 0; };
  if (!generated && source.model().empty() && !source.has_file() && !source.has_calibration())
    source.set_model("GPT-2");
  ASSIGN_OR_RETURN(v1::SpotProfile profile, ResolveProfile(source, context.files, request.has_trace()));
  if (generated) {
    if (profile.has_stages() || profile.has_step_ms() || profile.has_samples_per_step() ||
        profile.stage_choices_size() > 0)
      return BadInput("a generated model gives the keys stages, stage_choices, step_ms and samples_per_step itself");
    Overlay(std::exchange(profile, generated->profile()), profile);
  }

  scenario.seed = request.seed();
  scenario.runs = request.has_runs()                                 ? request.runs()
                  : request.generate_table() && !request.has_trace() ? kDefaultTableRuns
                                                                     : 1;
  RETURN_IF_ERROR(ResolveMarket(request, profile, compares, context.files, scenario, warnings));
  RETURN_IF_ERROR(ResolvePrices(request, context.files, scenario, warnings));
  RETURN_IF_ERROR(ResolveGoal(request, profile, scenario));

  const ModelNeeds needs{.peak_instances = scenario.peak_instances,
                         .spot_price = !scenario.price_history && (!scenario.trace || scenario.trace->prices.empty()),
                         .bamboo = uses(kBamboo),
                         .elastic = uses(kElastic),
                         .checkpoints = scenario.checkpoints || !uses(kBamboo)};
  if (generated) {
    if ((needs.spot_price && !profile.has_spot_price_per_hour()) || !profile.has_on_demand_price_per_hour())
      return BadInput("a generated model needs the dollars for a GPU-hour: `spot_price`, and `price` for on-demand");
    ASSIGN_OR_RETURN(scenario.simulated_steps, SimulateSteps(*generated, needs, context, profile, warnings));
  } else if (request.has_step_simulation()) {
    ASSIGN_OR_RETURN(scenario.simulated_steps,
                     SimulateSteps(request.step_simulation(), needs, context, profile, warnings));
  }
  ASSIGN_OR_RETURN(scenario.model, At(ProfileLabel(source, profile), BuildModel(profile, needs, warnings)));
  scenario.model.detection_delay = request.detection_delay_ns();
  if (scenario.moves_to_on_demand() && scenario.model.on_demand.step == 0)
    return BadInput("on_demand_instances are too few for one pipeline, so the job cannot move to them");
  WarnOfExtrapolation(source.calibration().record().spot(), profile,
                      scenario.peak_instances / scenario.model.depths[0].stages, warnings);
  if (needs.bamboo && (compares || generated) && !profile.has_redundancy_overhead()) {
    warnings.Add(
        "the profile has no redundancy_overhead, so a step takes as long without Bamboo's redundancy as with it");
  }
  return scenario;
}

}  // namespace orrery::spot
