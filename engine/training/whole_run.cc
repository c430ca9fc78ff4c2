#include "engine/training/whole_run.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/document/scalars.h"
#include "engine/spot/trial/failures.h"
#include "engine/training/memory.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {

absl::Status CheckRun(const v1::TrainingRun& run) {
  constexpr auto kLongestDelay = static_cast<double>(spot::kLongestDelay);
  if (run.has_tokens()) RETURN_IF_ERROR(At("`tokens`", CheckRange(run.tokens(), 1, 1e18).status()));
  RETURN_IF_ERROR(At("`price`", CheckRange(run.price(), 0, 1e6).status()));
  if (run.has_gpu_mtbf_ns())
    RETURN_IF_ERROR(At("`gpu_mtbf_ns`, in ns", CheckRange(run.gpu_mtbf_ns(), 1e9, 1e21).status()));
  RETURN_IF_ERROR(At("`checkpoint_ns`, in ns", CheckRange(run.checkpoint_ns(), 0, kLongestDelay).status()));
  return At("`restart_ns`, in ns", CheckRange(run.restart_ns(), 0, kLongestDelay).status());
}

int64_t StepsOf(const v1::TrainingRun& run, const Model& model, uint32_t global_batch) {
  return std::llround(std::ceil(run.tokens() / static_cast<double>(model.sequence) / global_batch));
}

double StorageNs(const Hardware& hardware, double bytes, uint32_t gpus) {
  const double hosts = std::ceil(static_cast<double>(gpus) / hardware.host_gpus);
  return bytes / std::min(hosts * hardware.host_storage_rate, hardware.storage_rate);
}

absl::StatusOr<v1::RunFigures> DescribeRun(const v1::TrainingRun& run, const Recipe& recipe, const Blocks& blocks,
                                           Nanos step, const std::stop_token& stop) {
  const uint32_t gpus = recipe.layout.world();
  const int64_t steps = StepsOf(run, recipe.model, recipe.layout.global_batch());
  const auto days = [](double ns) { return ns / spot::kDay; };
  v1::RunFigures figures;
  figures.set_steps(steps);
  figures.set_training_days(days(static_cast<double>(steps) * static_cast<double>(step)));
  figures.set_checkpoint_bytes(CheckpointBytes(recipe, blocks));
  if (run.has_gpu_mtbf_ns()) {
    const double storage_ns = StorageNs(recipe.hardware, figures.checkpoint_bytes(), gpus);
    const spot::FailingJob job{.steps = steps,
                               .step = step,
                               .save_ns = run.has_checkpoint_ns() ? run.checkpoint_ns() : storage_ns,
                               .restart_ns = run.has_restart_ns() ? run.restart_ns() : kUsualRestartNs + storage_ns,
                               .between_failures_ns = run.gpu_mtbf_ns() / gpus};
    ASSIGN_OR_RETURN(const spot::Losses losses, At("with `gpu_mtbf_ns`", ExpectedLosses(job, stop)));
    figures.set_failures(losses.failures);
    figures.set_checkpoint_interval_s(losses.interval_ns / 1e9);
    figures.set_checkpoint_s(job.save_ns / 1e9);
    figures.set_restart_s(job.restart_ns / 1e9);
    figures.set_checkpoint_days(days(losses.saving_ns));
    figures.set_redone_days(days(losses.redone_ns));
    figures.set_restart_days(days(losses.restarting_ns));
  }
  figures.set_days(figures.training_days() + figures.checkpoint_days() + figures.redone_days() +
                   figures.restart_days());
  figures.set_gpu_hours(figures.days() * 24 * gpus);
  if (run.has_price()) figures.set_cost(figures.gpu_hours() * run.price());
  return figures;
}

}  // namespace orrery::training
