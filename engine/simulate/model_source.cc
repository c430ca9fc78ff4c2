#include <algorithm>
#include <memory>

#include "base/status.h"
#include "engine/simulate/workload_source.h"
#include "engine/training/figures.h"
#include "engine/training/graphs.h"
#include "engine/training/layout_text.h"
#include "engine/training/pricing.h"
#include "engine/training/training.h"
#include "engine/training/whole_run.h"

namespace orrery::simulate {
namespace {

class ModelSource final : public WorkloadSource {
 public:
  explicit ModelSource(const v1::TrainingWorkload& given) : given_(given) {}

  absl::StatusOr<LoadedWorkload> Load(const Request& request, const JobContext& context, Warnings& warnings) override {
    constexpr uint32_t kStagesInTimeline = 16;
    const WorkloadRequest& asked = request.workload;
    if (asked.virtual_world > 0 || asked.strong_scaling || asked.steps > 1) {
      return BadInput("`virtual_world`, `scaling` and `simulate.steps` are for recorded workloads; ",
                      "`world` or `dp` sets the size of a generated one");
    }
    if (request.calibrations.step != nullptr &&
        (request.calibrations.network != nullptr || !request.network.is_measured())) {
      warnings.Add("the step calibration has no effect: a generated model takes only its network, and has another");
    }
    ASSIGN_OR_RETURN(setup_, ReadSetup(given_, *request.hardware, request.calibrations.runs, context.files, warnings));
    const training::Model& model = setup_.model;
    ASSIGN_OR_RETURN(const training::Layout layout, ResolveLayout(given_.layout(), model, setup_.framework));
    ASSIGN_OR_RETURN(blocks_, MakeBlocks(setup_.With(layout), asked.comm_scale));
    WarnOfChoices(given_, setup_.With(layout), blocks_, warnings);
    ASSIGN_OR_RETURN(program_, MakeProgram(setup_.With(layout), blocks_, asked.comm_scale));

    LoadedWorkload loaded{.description = absl::StrCat(model.name, " with ", model.sequence, " tokens a sequence and ",
                                                      model.flash_attention ? "flash" : "standard", " attention, by ",
                                                      setup_.framework.name, " on ", setup_.hardware.gpu, ": ",
                                                      OptionsOf(layout, model, setup_.framework)),
                          .recorded_world = layout.world()};
    ASSIGN_OR_RETURN(loaded.workload, WorkloadOf(program_));
    for (uint32_t stage = 0; stage < std::min(layout.pp, kStagesInTimeline); ++stage) {
      loaded.timeline_ranks.push_back(stage * layout.stage_size());
    }
    return loaded;
  }

  absl::Status AddFigures(const Request& request, const Scenario& scenario, const Outcome& outcome,
                          const JobContext& context, v1::SimulateResult& result) const override {
    // Only NCCL's plan says which bytes stay inside a host.
    std::unique_ptr<training::SizedCluster> own_cluster;
    if (!scenario.nccl) {
      ASSIGN_OR_RETURN(own_cluster, training::SizedCluster::Create(*request.hardware, result.world()));
    }
    const auto cost_of = [&](uint32_t stage, const Op& op) -> absl::StatusOr<Cost> {
      const auto found = outcome.costs[stage].find(ExchangeKey(op));
      if (found == outcome.costs[stage].end()) return Cost();
      if (own_cluster == nullptr) return found->second;
      ASSIGN_OR_RETURN(Cost cost, own_cluster->CostOf(program_.layout, stage, op));
      cost.time = found->second.time;
      return cost;
    };
    ASSIGN_OR_RETURN(const training::Program program, Priced(program_, scenario.compute_scale, cost_of));
    v1::TrainingFigures& figures = *result.mutable_training();
    const training::Recipe recipe = setup_.With(program.layout);
    DescribeStep(recipe, blocks_, program, result.wall_ns(), request.network.kind == NetworkKind::kCluster, figures);
    if (given_.run().has_tokens()) {
      ASSIGN_OR_RETURN(*result.mutable_run(),
                       DescribeRun(given_.run(), recipe, blocks_, result.wall_ns(), context.stop));
    }
    if (const v1::RunsCalibration* fit = request.calibrations.runs) {
      figures.set_calibration_error(fit->has_held_out_error() ? fit->held_out_error() : fit->fit_error());
    }
    // It shows each stage as one rank.
    const bool ranks_are_alike = scenario.rank_slowdown.empty() && scenario.slow_links.empty();
    const std::optional<std::string> timeline = ranks_are_alike ? PipelineTimeline(program) : std::nullopt;
    return timeline ? context.artifacts.Write("pipeline.json", *timeline) : absl::OkStatus();
  }

  training::StepRange range() const override {
    return setup_.model.experts() != nullptr ? setup_.framework.expert_range : setup_.framework.dense_range;
  }

 private:
  const v1::TrainingWorkload& given_;
  training::Setup setup_;
  training::Blocks blocks_;
  training::Program program_;
};

}  // namespace

std::unique_ptr<WorkloadSource> SourceOf(const v1::TrainingWorkload* model) {
  return std::make_unique<ModelSource>(*model);
}

}  // namespace orrery::simulate
