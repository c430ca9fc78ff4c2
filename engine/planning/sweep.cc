#include "base/status.h"
#include "base/text.h"
#include "engine/core/discarded_artifacts.h"
#include "engine/planning/planning.h"
#include "engine/simulate/simulate.h"
#include "engine/spot/spot.h"

namespace orrery::planning {
namespace {

void Add(v1::SweepRow& row, std::string_view name, double value) {
  v1::Figure& figure = *row.add_figures();
  figure.set_name(name);
  figure.set_value(value);
}

absl::Status Simulate(const v1::SimulateRequest& request, const JobContext& context, v1::SweepRow& row) {
  if (request.dry_run() || request.what_if() || request.has_timeline()) {
    return BadInput("a row has no place for `dry_run`, `what_if` or `timeline`");
  }
  ASSIGN_OR_RETURN(const v1::SimulateResult result, simulate::Simulate(request, context));
  *row.mutable_warnings() = result.warnings();
  Add(row, "step_ms", result.step_ms());
  if (request.seeds() > 1) {
    Add(row, "mean_step_ms", result.spread().mean_ms());
    Add(row, "min_step_ms", result.spread().min_ms());
    Add(row, "max_step_ms", result.spread().max_ms());
  }
  Add(row, "world", result.world());
  if (!result.has_training()) {
    Add(row, "wall_ns", static_cast<double>(result.wall_ns()));
    Add(row, "exposed_comm_ns", static_cast<double>(result.exposed_comm_ns()));
    return absl::OkStatus();
  }
  const v1::TrainingFigures& training = result.training();
  Add(row, "tokens_per_second", training.tokens_per_second());
  Add(row, "mfu", training.mfu());
  Add(row, "bubble", training.bubble());
  Add(row, "memory_bytes", static_cast<double>(training.memory_bytes()));
  Add(row, "fits", training.fits() ? 1 : 0);
  if (result.has_run()) Add(row, "days", result.run().days());
  if (result.run().has_cost()) Add(row, "cost", result.run().cost());
  return absl::OkStatus();
}

absl::Status Spot(const v1::SpotRequest& request, const JobContext& context, v1::SweepRow& row) {
  if (request.generate_graphs() || request.generate_table()) return BadInput("a row has no place for graphs or tables");
  ASSIGN_OR_RETURN(const v1::SpotResult result, spot::Simulate(request, context));
  *row.mutable_warnings() = result.warnings();
  Add(row, "samples_per_second", result.samples_per_second());
  Add(row, "cost_per_hour", result.cost_per_hour());
  Add(row, "value", result.value());
  Add(row, "steps", result.steps());
  Add(row, "preemptions", result.preemptions());
  Add(row, "fatal_failures", result.fatal_failures());
  Add(row, "average_instances", result.average_instances());
  Add(row, "cost", result.cost());
  Add(row, "elapsed_s", result.elapsed_s());
  if (result.has_deadline_probability()) Add(row, "deadline_probability", result.deadline_probability());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::SweepResult> Sweep(const v1::SweepRequest& request, const JobContext& context) {
  DiscardedArtifacts artifacts;
  JobContext quiet = artifacts.Within(context);
  quiet.threads = context.threads;
  v1::SweepResult result;
  for (const v1::SweepPoint& point : request.points()) {
    v1::SweepRow& row = *result.add_rows();
    *row.mutable_values() = point.values();
    absl::Status status = point.has_simulate() ? Simulate(point.simulate(), quiet, row)
                          : point.has_spot()   ? Spot(point.spot(), quiet, row)
                                               : BadInput(point.error().empty() ? "nothing to run" : point.error());
    if (context.stop.stop_requested()) return absl::CancelledError("cancelled");
    if (IsShortage(status)) return status;
    row.set_error(ToValidUtf8(status.message()));
  }
  return result;
}

}  // namespace orrery::planning
