#include "engine/spot/build_model.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/spot/profile.h"
#include "engine/spot/timing_model.h"
#include "engine/spot/trial/limits.h"
#include "orrery/v1/spot_profile.pb.h"

namespace orrery::spot {
namespace {

struct Range {
  double least;
  double most;
  std::string_view rule;
};

constexpr double kLongestDelayMs = static_cast<double>(kLongestDelay) / kMillisecond;
constexpr Range kDelay{0, kLongestDelayMs, "a time must be from 0 ms to 30 days"};
constexpr Range kStep{0.001, kLongestDelayMs, "a step must take from 0.001 ms to 30 days"};
constexpr Range kFactor{1, kLargestFactor, "it must be from 1 to 10"};
constexpr Range kPrice{0, 1e9, "it must be from 0 to 1e9"};
constexpr Range kCount{1, kMostInstances, "it must be from 1 to 65536"};

bool Within(double value, const Range& range) { return value >= range.least && value <= range.most; }

absl::Status Check(std::string_view key, double value, const Range& range) {
  return Within(value, range) ? absl::OkStatus() : BadInput(key, " is ", value, ", but ", range.rule);
}

absl::Status CheckScalars(const v1::SpotProfile& profile) {
  RETURN_IF_ERROR(
      Check("samples_per_step", profile.samples_per_step(), {1e-9, 1e15, "it must be above 0 and at most 1e15"}));
  RETURN_IF_ERROR(Check("stages", profile.stages(), kCount));
  RETURN_IF_ERROR(Check("startup_ms", profile.startup_ms(), kDelay));
  RETURN_IF_ERROR(Check("spot_price_per_hour", profile.spot_price_per_hour(), kPrice));
  RETURN_IF_ERROR(Check("on_demand_price_per_hour", profile.on_demand_price_per_hour(), kPrice));
  RETURN_IF_ERROR(Check("redundancy_overhead", profile.redundancy_overhead(), kFactor));
  RETURN_IF_ERROR(Check("tolerated_failures", profile.tolerated_failures(), {0, 1000, "it must be at most 1000"}));
  if (profile.has_on_demand_instances())
    RETURN_IF_ERROR(Check("on_demand_instances", profile.on_demand_instances(), kCount));
  if (profile.has_on_demand_step_ms()) RETURN_IF_ERROR(Check("on_demand_step_ms", profile.on_demand_step_ms(), kStep));
  if (profile.stage_choices_size() > 64) return OverLimit("stage_choices may list at most 64 depths");
  for (const uint32_t stages : profile.stage_choices()) {
    RETURN_IF_ERROR(Check("one of stage_choices", stages, kCount));
    if (stages != profile.stages() && !DependsOnStages(profile.step_ms())) {
      return BadInput("stage_choices needs step_ms to be a formula in stages or instances");
    }
  }
  return absl::OkStatus();
}

v1::SpotProfile WithDefaults(v1::SpotProfile profile, const ModelNeeds& needs, Warnings& warnings) {
  std::vector<std::string_view> assumed;
  const auto lacks = [&](bool has, bool needed, std::string_view assumption) {
    if (!has && needed) assumed.push_back(assumption);
    return !has;
  };
  if (lacks(profile.has_startup_ms(), true, "startup_ms=45000")) profile.set_startup_ms(kUsualStartupMs);
  if (lacks(profile.has_slowdown(), needs.bamboo, "slowdown=1.5")) profile.mutable_slowdown()->set_constant(1.5);
  if (lacks(profile.has_checkpoint_save_ms(), needs.checkpoints, "checkpoint_save_ms=30000")) {
    profile.mutable_checkpoint_save_ms()->set_constant(30'000);
  }
  if (lacks(profile.has_checkpoint_load_ms(), needs.checkpoints, "checkpoint_load_ms=25000")) {
    profile.mutable_checkpoint_load_ms()->set_constant(25'000);
  }
  if (lacks(profile.has_local_prepare_ms(), needs.bamboo || (needs.elastic && !profile.has_replan_ms()),
            "local_prepare_ms=global_prepare_ms")) {
    *profile.mutable_local_prepare_ms() = profile.global_prepare_ms();
  }
  if (lacks(profile.has_replan_ms(), needs.elastic, "replan_ms=local_prepare_ms")) {
    *profile.mutable_replan_ms() = profile.local_prepare_ms();
  }
  if (!profile.has_tolerated_failures()) {
    uint32_t fewest_stages = profile.stages();
    for (const uint32_t stages : profile.stage_choices()) fewest_stages = std::min(fewest_stages, stages);
    const bool room_for_two = needs.peak_instances >= int64_t{2} * fewest_stages;
    profile.set_tolerated_failures(room_for_two ? 1 : 0);
    if (needs.elastic) assumed.emplace_back(room_for_two ? "tolerated_failures=1" : "tolerated_failures=0");
  }
  if (!profile.has_redundancy_overhead()) profile.set_redundancy_overhead(1);
  if (!assumed.empty()) warnings.Add("the profile leaves keys out; assumed ", absl::StrJoin(assumed, ", "));
  return profile;
}

absl::StatusOr<Depth> BuildDepth(const v1::SpotProfile& profile, int stages, int most) {
  Depth depth{.stages = stages, .timings = std::vector<Timing>(most + 1)};
  const auto fill = [&](std::string_view key, const v1::TimingModel& model, const Range& range, int fewest,
                        auto Timing::* field) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<double> values, At(key, Evaluate(model, stages, fewest, most)));
    for (int pipelines = fewest; pipelines <= most; ++pipelines) {
      const double value = values[pipelines - fewest];
      if (!Within(value, range)) {
        return BadInput(key, " gives ", value, " for pipelines = ", pipelines, " and stages = ", stages, ", but ",
                        range.rule, pipelines == 0 ? " (a job that starts from nothing has 0 pipelines)" : "");
      }
      auto& figure = depth.timings[pipelines].*field;
      figure = std::is_same_v<decltype(figure), Nanos&> ? FromMillis(value) : value;
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(fill("step_ms", profile.step_ms(), kStep, 1, &Timing::step_ms));
  RETURN_IF_ERROR(fill("global_prepare_ms", profile.global_prepare_ms(), kDelay, 0, &Timing::global_prepare));
  RETURN_IF_ERROR(fill("local_prepare_ms", profile.local_prepare_ms(), kDelay, 1, &Timing::local_prepare));
  RETURN_IF_ERROR(fill("slowdown", profile.slowdown(), kFactor, 1, &Timing::slowdown));
  RETURN_IF_ERROR(fill("replan_ms", profile.replan_ms(), kDelay, 1, &Timing::replan));
  RETURN_IF_ERROR(fill("checkpoint_save_ms", profile.checkpoint_save_ms(), kDelay, 1, &Timing::save));
  RETURN_IF_ERROR(fill("checkpoint_load_ms", profile.checkpoint_load_ms(), kDelay, 1, &Timing::load));
  depth.timings[0].load = depth.timings[1].load;
  for (int pipelines = 1, fastest = 1; pipelines <= most; ++pipelines) {
    if (depth.timings[pipelines].step_ms < depth.timings[fastest].step_ms) fastest = pipelines;
    depth.timings[pipelines].fastest_pipelines = fastest;
  }
  return depth;
}

OnDemand BuildOnDemand(const v1::SpotProfile& profile, const Model& model, int instances, Warnings& warnings) {
  const Depth& depth = model.depths[0];
  const Timing& timing = depth.timings[std::max(1, instances / depth.stages)];
  double step_ms = profile.on_demand_step_ms();
  if (step_ms == 0 && instances >= depth.stages) step_ms = timing.step_ms;
  if (step_ms == 0 || instances == 0) {
    step_ms = 0;
    warnings.Add("an on-demand cluster of ", instances, " cannot fill a pipeline of ", depth.stages,
                 "; set on_demand_instances");
  }
  return {.instances = instances,
          .step = FromMillis(step_ms),
          .step_ms = step_ms,
          .price_per_hour = profile.on_demand_price_per_hour(),
          .start_delay = model.startup + depth.timings[0].global_prepare,
          .save = timing.save,
          .load = timing.load};
}

}  // namespace

int MostPipelines(const ModelNeeds& needs, int stages) {
  return std::max(1, (needs.peak_instances + (needs.elastic ? stages - 1 : 0)) / stages);
}

absl::StatusOr<Model> BuildModel(const v1::SpotProfile& given, const ModelNeeds& needs, Warnings& warnings) {
  std::vector<std::string_view> missing = MissingKeys(given);
  if (!needs.spot_price) std::erase(missing, "spot_price_per_hour");
  if (!missing.empty()) return BadInput("the profile lacks ", absl::StrJoin(missing, ", "));
  const v1::SpotProfile profile = WithDefaults(given, needs, warnings);
  RETURN_IF_ERROR(CheckScalars(profile));

  const auto stages = static_cast<int>(profile.stages());
  const int on_demand =
      profile.has_on_demand_instances() ? static_cast<int>(profile.on_demand_instances()) : needs.peak_instances;
  Model model{.name = profile.name(),
              .samples_per_step = profile.samples_per_step(),
              .startup = FromMillis(profile.startup_ms()),
              .spot_price_per_hour = profile.spot_price_per_hour(),
              .redundancy_overhead = profile.redundancy_overhead(),
              .tolerated_failures = static_cast<int>(profile.tolerated_failures()),
              .fewest_stages = stages};
  ASSIGN_OR_RETURN(model.depths.emplace_back(),
                   BuildDepth(profile, stages, std::max(MostPipelines(needs, stages), on_demand / stages)));
  for (const uint32_t choice : profile.stage_choices()) {
    const auto depth = static_cast<int>(choice);
    if (depth == stages) continue;
    ASSIGN_OR_RETURN(model.depths.emplace_back(), BuildDepth(profile, depth, MostPipelines(needs, depth)));
    model.fewest_stages = std::min(model.fewest_stages, depth);
  }
  model.on_demand = BuildOnDemand(profile, model, on_demand, warnings);
  return model;
}

}  // namespace orrery::spot
