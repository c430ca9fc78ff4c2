// Uniform Progress, from "Can't Be Late" (NSDI'24). The whole cluster is idle, on spot or on on-demand. It takes spot
// whenever there is enough of it, and on-demand while it is behind the straight line from the start to the deadline.
//
// The paper lets no progress be lost. Here a preemption loses all since the last checkpoint, so the safety net rests on
// saved work alone. Let L be the last moment at which on-demand could start from the checkpoint and finish in time.
// The job is never off on-demand after L: it saves before L comes, which moves L later, or else changes over. So it
// meets every deadline that on-demand alone would meet.
//
// Every change of tier costs a restart. So each stay on spot that did not pay for itself doubles the wait before the
// next, and each wait for spot that was in vain doubles the lead that the job builds before it waits again.
#include <cmath>

#include "engine/spot/trial/strategy.h"

namespace orrery::spot {
namespace {

class Deadline final : public Strategy {
 public:
  explicit Deadline(const Parts& parts) : Strategy(parts) { Release(); }

  void OnJoin() override {
    if (tier_ == Tier::kNone || (tier_ == Tier::kOnDemand && job_.now() >= leaves_for_spot_)) job_.SetAlarm(job_.now());
  }

  void OnWarning(InstanceId id) override {
    if (!PositionOf(rented_, id)) return;
    if (job_.preparing()) return Release();
    leaving_ = true;
    job_.SetPause(Job::Pause::kAfterSave);
  }

  void OnLoss(InstanceId id, bool /*warned*/) override {
    if (!PositionOf(rented_, id)) return;
    job_.LoseModel();
    Release();
  }

  void OnPrepared() override {
    job_.Train(cluster_.step, cluster_.save, /*periodic_saves=*/tier_ == Tier::kSpot);
    if (tier_ == Tier::kSpot) return job_.SetAlarm(TimeToSave());
    // On on-demand the margin stays as it is, so it is known now whether leaving will be safe.
    if (job_.now() + cluster_.save >= LastCall()) return;
    leaves_for_spot_ = std::max(AheadBy(2 * Doubled(bad_stays_)), next_try_);
    leaves_to_wait_ = std::max(AheadBy(2 * Doubled(bad_stays_ + vain_waits_++)), next_try_);
    job_.SetAlarm(leaves_for_spot_);
  }

  void OnPaused() override {
    if (tier_ == Tier::kSpot && !leaving_ && job_.now() < TimeToSave()) return job_.SetAlarm(TimeToSave());
    Release();
  }

  void OnAlarm() override {
    if (tier_ == Tier::kNone) return Choose();
    if (tier_ == Tier::kSpot && job_.now() < TimeToSave()) return job_.SetAlarm(TimeToSave());
    if (tier_ == Tier::kOnDemand && job_.now() < leaves_to_wait_ && !spot_suffices())
      return job_.SetAlarm(leaves_to_wait_);
    job_.SetPause(Job::Pause::kAfterSave);
  }

 private:
  enum class Tier { kNone, kSpot, kOnDemand };

  Nanos delay() const { return cluster_.start_delay + cluster_.load; }
  double Doubled(int times) const {
    return std::ldexp(static_cast<double>(times > 0 ? std::max(delay(), cluster_.step) : delay()),
                      std::min(times, 100));
  }
  bool spot_suffices() const { return usable_count() >= cluster_.instances; }
  Nanos saved_work() const { return job_.saved_steps() * cluster_.step; }
  Nanos all_work() const { return job_.goal().steps * cluster_.step; }
  double pace() const { return static_cast<double>(all_work()) / static_cast<double>(job_.goal().deadline); }

  // From here, finishing the step and saving ends at L.
  Nanos TimeToSave() const {
    const Nanos latest_start = job_.goal().deadline - model_.detection_delay - delay() - (all_work() - saved_work());
    return latest_start - cluster_.save - cluster_.step;
  }

  // From here a spot cluster would not start in time to save anything.
  Nanos LastCall() const { return TimeToSave() - delay(); }

  Nanos Clamped(double time) const { return std::llround(std::min(time, static_cast<double>(job_.goal().deadline))); }

  // When an idle job drops below the line.
  Nanos FallsBehind() const { return Clamped(static_cast<double>(saved_work()) / pace()); }

  // When a job that trains from now on is `lead` ahead of the line.
  Nanos AheadBy(double lead) const {
    const double shortfall = pace() * (static_cast<double>(job_.now()) + lead) - static_cast<double>(saved_work());
    return job_.now() + Clamped(std::max(0.0, shortfall) / (1 - pace()));
  }

  // It paid if on-demand would have cost more for the work that it saved, less the restart that must follow.
  void JudgeStay() {
    const double worth = ToHours(saved_work() - work_before_ - delay()) * cluster_.instances * cluster_.price_per_hour;
    if (saved_work() > work_before_ && worth >= job_.ledger().dollars - dollars_before_) {
      bad_stays_ = vain_waits_ = 0;
    } else {
      next_try_ = job_.now() + Clamped(Doubled(bad_stays_++)) - delay();
    }
  }

  // The choice waits for the alarm, so that it sees all of the market's events of this moment.
  void Release() {
    if (tier_ == Tier::kSpot) JudgeStay();
    tier_ = Tier::kNone;
    leaves_for_spot_ = kNever;
    leaving_ = false;
    rented_.clear();
    job_.Rent(0, 0);
    job_.Idle();
    job_.SetAlarm(job_.now());
  }

  void Choose() {
    const Nanos patience = std::min(LastCall(), FallsBehind());
    if (job_.now() < LastCall() && job_.now() >= next_try_ && spot_suffices()) {
      tier_ = Tier::kSpot;
      work_before_ = saved_work();
      dollars_before_ = job_.ledger().dollars;
      rented_.assign(usable_.begin(), usable_.begin() + cluster_.instances);
      job_.Rent(cluster_.instances, 0);
    } else if (job_.now() >= patience) {
      tier_ = Tier::kOnDemand;
      job_.Rent(0, cluster_.instances);
    } else {
      return job_.SetAlarm(job_.now() < next_try_ ? std::min(patience, next_try_) : patience);
    }
    job_.PrepareGlobally(job_.saved_steps() > 0 ? delay() : cluster_.start_delay);
  }

  const OnDemand& cluster_ = model_.on_demand;
  Tier tier_ = Tier::kNone;
  Instances rented_;  // the spot instances
  bool leaving_ = false;

  int bad_stays_ = 0;  // on spot, since the last that paid
  int vain_waits_ = 0;
  Nanos next_try_ = 0;
  Nanos work_before_ = 0;  // the present stay
  double dollars_before_ = 0;
  // When on-demand is given up, if there is spot and if there is none.
  Nanos leaves_for_spot_ = kNever;
  Nanos leaves_to_wait_ = kNever;
};

}  // namespace

const StrategyKind kDeadline = {
    .name = "deadline",
    .make = Make<Deadline>,
    .fewest_instances = [](const Model&) { return 0; },
    .rents = true,
};

}  // namespace orrery::spot
