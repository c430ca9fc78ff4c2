// On-demand instances, which are never taken and so need no checkpoints. Another strategy's job can move to them.
#include "engine/spot/trial/strategy.h"

namespace orrery::spot {
namespace {

class OnDemandOnly final : public Strategy {
 public:
  // A job that is still training saves its work first.
  explicit OnDemandOnly(const Parts& parts) : Strategy(parts) {
    job_.SetAlarm(kNever);
    if (job_.running() && job_.steps() > job_.saved_steps()) {
      job_.SaveNow();
    } else {
      Start();
    }
  }

  void OnJoin() override {}
  void OnWarning(InstanceId) override {}
  void OnLoss(InstanceId, bool) override {
    if (job_.phase() == Job::Phase::kSaving) Start();
  }
  void OnPrepared() override { job_.Train(cluster_.step, cluster_.save, /*periodic_saves=*/false); }
  void OnPaused() override { Start(); }

 private:
  void Start() {
    job_.Idle();
    job_.LoseModel();
    job_.Rent(0, cluster_.instances);
    job_.PrepareGlobally(cluster_.start_delay + (job_.saved_steps() > 0 ? cluster_.load : 0));
  }

  const OnDemand& cluster_ = model_.on_demand;
};

}  // namespace

const StrategyKind kOnDemand = {
    .name = "on-demand",
    .make = Make<OnDemandOnly>,
    .fewest_instances = [](const Model&) { return 0; },
    .rents = true,
};

}  // namespace orrery::spot
