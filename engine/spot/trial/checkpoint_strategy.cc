// Checkpoint and restart, as in Varuna (EuroSys'22). The loss of any worker sends the job back to its last checkpoint.
// It restarts in the fastest shape that fits, at the same global batch. When it can grow, or is warned, it saves first.
#include "engine/spot/trial/strategy.h"

namespace orrery::spot {
namespace {

class Checkpoint final : public Strategy {
 public:
  using Strategy::Strategy;

  void OnJoin() override {
    if (job_.phase() == Job::Phase::kIdle) return Restart();
    if (job_.preparing()) Enlist();  // a newcomer takes part in the rendezvous under way
    Review();
  }

  void OnWarning(InstanceId id) override {
    if (PositionOf(workers_, id)) {
      if (job_.preparing()) return Restart();
      any_warned_ = true;
    }
    Review();
  }

  void OnLoss(InstanceId id, bool /*warned*/) override {
    if (!PositionOf(workers_, id)) return Review();
    job_.LoseModel();
    Restart();
  }

  void OnPrepared() override {
    current_ = Enlist().timing;
    any_warned_ = false;
    job_.Train(FromMillis(current_->step_ms), current_->save);
  }

  void OnPaused() override { Restart(); }

 private:
  struct Shape {
    const Timing* timing = nullptr;
    int instances = 0;
  };

  Shape Fastest() const {
    Shape best;
    for (const Depth& depth : model_.depths) {
      const int pipelines = depth.timings[usable_count() / depth.stages].fastest_pipelines;
      const Timing& timing = depth.timings[pipelines];
      if (pipelines > 0 && (best.timing == nullptr || timing.step_ms < best.timing->step_ms)) {
        best = {&timing, pipelines * depth.stages};
      }
    }
    return best;
  }

  Shape Enlist() {
    const Shape shape = Fastest();
    workers_.assign(usable_.begin(), usable_.begin() + shape.instances);
    return shape;
  }

  void Restart() {
    if (Enlist().timing != nullptr) return job_.PrepareGlobally(current_->Restart(job_.saved_steps() > 0));
    current_ = model_.depths[0].timings.data();
    job_.Idle();
  }

  void Review() {
    if (!job_.running()) return;
    const bool restart = any_warned_ || Fastest().timing->step_ms < current_->step_ms;
    job_.SetPause(restart ? Job::Pause::kAfterSave : Job::Pause::kNone);
  }

  const Timing* current_ = model_.depths[0].timings.data();  // of the shape that trained last
  Instances workers_;
  bool any_warned_ = false;
};

}  // namespace

const StrategyKind kCheckpoint = {
    .name = "checkpoint",
    .make = Make<Checkpoint>,
    .fewest_instances = [](const Model& model) { return model.fewest_stages; },
};

}  // namespace orrery::spot
