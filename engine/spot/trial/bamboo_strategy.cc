// Redundant computation, from Bamboo (NSDI'23). Each stage also holds the layers of the next, so the job trains through
// a loss, more slowly, until it reconfigures at the end of a step. Two neighbouring losses in one pipeline are fatal.
#include <cmath>

#include "engine/spot/trial/strategy.h"

namespace orrery::spot {
namespace {

// Bamboo cuts slowed times down to whole milliseconds. The margin keeps an exact product from rounding down.
Nanos Truncated(double millis) { return static_cast<Nanos>(std::floor(millis + 1e-6)) * kMillisecond; }

class Bamboo final : public Strategy {
 public:
  using Strategy::Strategy;

  void OnJoin() override {
    if (job_.phase() == Job::Phase::kIdle) Prepare(/*globally=*/true);
    Review();
  }

  void OnWarning(InstanceId id) override {
    if (job_.preparing()) spoiled_ = true;
    if (const std::optional<int> slot = PositionOf(workers_, id)) {
      slots_[*slot] = Slot::kWarned;
      any_warned_ = true;
    }
    Review();
  }

  void OnLoss(InstanceId id, bool warned) override {
    if (job_.preparing() && !warned) spoiled_ = true;
    if (const std::optional<int> slot = PositionOf(workers_, id)) {
      slots_[*slot] = Slot::kVacant;
      if (job_.running()) {
        Cover(*slot);
      } else if (job_.goal().checkpoints && !HoldsEveryStage(Slot::kWarned)) {
        LoseModel();
        spoiled_ = globally_ = true;
      }
    }
    Review();
  }

  void OnPrepared() override {
    if (spoiled_) return Prepare(globally_);
    pipelines_ = usable_count() / stages_;
    if (pipelines_ == 0) {
      LoseModel();
      return job_.Idle();
    }
    workers_.assign(usable_.begin(), usable_.begin() + pipelines_ * stages_);
    slots_.assign(workers_.size(), Slot::kWorking);
    vacancies_ = 0;
    any_warned_ = false;
    job_.Train(FromMillis(step_ms()), timing().save);
  }

  void OnPaused() override { Prepare(/*globally=*/false); }

 private:
  enum class Slot : char { kWorking, kWarned, kVacant };

  const Timing& timing() const { return model_.depths[0].timings[pipelines_]; }
  double step_ms() const { return timing().step_ms * model_.redundancy_overhead; }
  Slot At(int pipeline, int stage) const { return slots_[pipeline * stages_ + (stage + stages_) % stages_]; }

  // The delay is that of the old number of pipelines, as the new one is not yet known.
  void Prepare(bool globally) {
    globally_ = globally;
    spoiled_ = false;
    if (globally) return job_.PrepareGlobally(timing().Restart(job_.saved_steps() > 0));
    job_.PrepareLocally(timing().local_prepare);
  }

  void LoseModel() {
    job_.LoseModel();
    workers_.clear();
  }

  void Cover(int slot) {
    const int pipeline = slot / stages_;
    const int stage = slot % stages_;
    // With one stage, the slot is its own neighbour.
    if (At(pipeline, stage - 1) == Slot::kVacant || At(pipeline, stage + 1) == Slot::kVacant) {
      LoseModel();
      return Prepare(/*globally=*/true);
    }
    if (++vacancies_ > 1) return;
    const double slow_step_ms = step_ms() * timing().slowdown;
    const double rest_ms = static_cast<double>(job_.rest_of_step()) / kMillisecond;
    job_.FallBack(slow_step_ms >= 1 ? Truncated(slow_step_ms) : FromMillis(slow_step_ms),
                  Truncated(rest_ms * (timing().slowdown - 1)));
  }

  // Whether slots no worse than `worst` hold a copy of the whole model between them.
  bool HoldsEveryStage(Slot worst) const {
    for (int stage = 0; stage < stages_; ++stage) {
      int pipeline = 0;
      while (pipeline < pipelines_ && At(pipeline, stage) > worst && At(pipeline, stage - 1) > worst) ++pipeline;
      if (pipeline == pipelines_) return false;
    }
    return true;
  }

  // Decides whether to reconfigure at the end of this step.
  void Review() {
    if (!job_.running()) return;
    const int slots = pipelines_ * stages_;
    const bool room_to_grow = usable_count() >= slots + stages_;
    // A vacancy affects two workers, so this is over 5% of them.
    const bool many_affected = 40 * vacancies_ > slots - vacancies_;
    const bool worth_filling = vacancies_ > 0 && (usable_count() >= slots || many_affected);
    if (!room_to_grow && !worth_filling && !any_warned_) return job_.SetPause(Job::Pause::kNone);
    const bool at_risk = job_.goal().checkpoints && (usable_count() < stages_ || !HoldsEveryStage(Slot::kWorking));
    job_.SetPause(at_risk ? Job::Pause::kAfterSave : Job::Pause::kAfterStep);
  }

  const int stages_ = model_.depths[0].stages;
  int pipelines_ = 0;
  Instances workers_;  // who holds the model, by slot
  std::vector<Slot> slots_;
  int vacancies_ = 0;
  bool any_warned_ = false;
  bool globally_ = true;
  bool spoiled_ = false;  // the preparation must be repeated once it has run out
};

}  // namespace

const StrategyKind kBamboo = {
    .name = "bamboo",
    .make = Make<Bamboo>,
    .fewest_instances = [](const Model& model) { return model.depths[0].stages; },
};

}  // namespace orrery::spot
