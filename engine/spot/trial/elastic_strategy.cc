// Elastic re-planning, as in Oobleck (SOSP'23). Pipelines may differ in length, so no instance is idle. After a loss
// the job drops the step in flight, re-plans, and copies the missing layers from the other pipelines. It needs a
// checkpoint only when every copy of some layer is gone, or when too few instances remain for f + 1 pipelines.
//
// Oobleck shrinks a pipeline, borrows for it or merges it. From as many pipelines as fit, that leaves as many as fit,
// so the plan here depends only on the number of instances. Microbatches are shared out by speed, so N instances
// train at the throughput of N / stages pipelines, on the straight line between the two whole numbers.
#include "engine/spot/trial/strategy.h"

namespace orrery::spot {
namespace {

int FewestInstances(const Model& model) { return (model.tolerated_failures + 1) * model.fewest_stages; }

// How many copies there are of each part of the model, when workers fill pipelines of n and then of n + 1 stages.
class Copies {
 public:
  void Reset(int workers, int pipelines) {
    const int longer = workers % pipelines;
    short_.assign(workers / pipelines, pipelines - longer);
    long_.assign(short_.size() + 1, longer);
    first_long_worker_ = short_.size() * (pipelines - longer);
  }

  void Remove(size_t worker) {
    --(worker < first_long_worker_ ? short_[worker % short_.size()]
                                   : long_[(worker - first_long_worker_) % long_.size()]);
  }

  // The layers of a short pipeline's stage j lie in stages j and j + 1 of a long one.
  bool Complete() const {
    for (size_t stage = 0; stage < short_.size(); ++stage) {
      if (short_[stage] == 0 && (long_[stage] == 0 || long_[stage + 1] == 0)) return false;
    }
    return true;
  }

 private:
  std::vector<int> short_;
  std::vector<int> long_;
  size_t first_long_worker_ = 0;
};

class Elastic final : public Strategy {
 public:
  using Strategy::Strategy;

  void OnJoin() override {
    if (job_.phase() == Job::Phase::kIdle) Recover();
    Review();
  }

  void OnWarning(InstanceId id) override {
    if (const std::optional<int> worker = PositionOf(workers_, id)) {
      staying_.Remove(*worker);
      any_warned_ = true;
    }
    if (job_.preparing()) Recover();
    Review();
  }

  void OnLoss(InstanceId id, bool warned) override {
    const std::optional<int> worker = PositionOf(workers_, id);
    if (worker) {
      present_.Remove(*worker);
      if (!warned) staying_.Remove(*worker);
      if (!present_.Complete()) {
        job_.LoseModel();
        workers_.clear();
        return Recover();
      }
    }
    if (job_.preparing() ? !warned : worker.has_value()) return Recover();
    Review();
  }

  void OnPrepared() override {
    const Plan plan = Fastest();
    current_ = plan.timing;
    step_ms_ = plan.step_ms;
    workers_ = usable_;
    present_.Reset(usable_count(), plan.pipelines);
    staying_ = present_;
    any_warned_ = stopping_ = false;
    job_.Train(FromMillis(step_ms_), current_->save);
  }

  void OnPaused() override { Recover(); }

 private:
  struct Plan {
    const Timing* timing = nullptr;
    int pipelines = 0;
    double step_ms = 0;
  };

  bool enough() const { return usable_count() >= FewestInstances(model_); }

  Plan Fastest() const {
    Plan best;
    for (const Depth& depth : model_.depths) {
      const int pipelines = usable_count() / depth.stages;
      if (pipelines <= model_.tolerated_failures) continue;
      double step_ms = depth.timings[pipelines].step_ms;
      if (const int extra = usable_count() % depth.stages; extra > 0) {
        const double share = static_cast<double>(extra) / depth.stages;
        step_ms = 1 / ((1 - share) / step_ms + share / depth.timings[pipelines + 1].step_ms);
      }
      if (best.timing == nullptr || step_ms < best.step_ms) best = {&depth.timings[pipelines], pipelines, step_ms};
    }
    return best;
  }

  void Recover() {
    const bool in_memory = !workers_.empty();
    const bool unsaved = in_memory && job_.steps() > job_.saved_steps();
    stopping_ = unsaved && (!enough() || !staying_.Complete());
    if (stopping_) return job_.SaveNow();
    if (enough() && in_memory) return job_.PrepareLocally(current_->replan);
    if (enough()) return job_.PrepareGlobally(current_->Restart(job_.saved_steps() > 0));
    workers_.clear();
    current_ = model_.depths[0].timings.data();
    job_.Idle();
  }

  void Review() {
    if (!job_.running() || stopping_) return;
    // The margin keeps rounding on a flat stretch of the step model from counting as a gain.
    const bool replan = any_warned_ || Fastest().step_ms < step_ms_ * (1 - 1e-9);
    job_.SetPause(replan ? Job::Pause::kAfterStep : Job::Pause::kNone);
  }

  const Timing* current_ = model_.depths[0].timings.data();  // of the plan that trained last
  double step_ms_ = 0;
  Instances workers_;  // who holds the model
  Copies present_;
  Copies staying_;  // without the workers that have had a warning
  bool any_warned_ = false;
  bool stopping_ = false;  // saving, because training cannot go on
};

}  // namespace

const StrategyKind kElastic = {.name = "elastic", .make = Make<Elastic>, .fewest_instances = FewestInstances};

}  // namespace orrery::spot
