#include "engine/spot/trial/job.h"

#include <algorithm>
#include <utility>

namespace orrery::spot {

Job::Job(const Goal& goal, double spot_price_per_hour, double on_demand_price_per_hour, std::vector<Sample>* history)
    : goal_(goal), spot_price_(spot_price_per_hour), on_demand_price_(on_demand_price_per_hour), history_(history) {
  Record();
}

Ledger Job::ledger() const {
  Job closed = *this;
  closed.UpdateBill();
  closed.ledger_.useful += unsaved_work_ + work_in_flight_;
  return closed.ledger_;
}

void Job::Begin(Phase phase, Nanos due) {
  ledger_.redone += std::exchange(work_in_flight_, 0);
  if (std::exchange(phase_, phase) != phase) phase_start_ = now_;
  ++changes_;
  due_ = due;
  pause_ = Pause::kNone;
  fallback_ = false;
  Record();
}

void Job::Train(Nanos step, Nanos save, bool periodic_saves) {
  step_ = step;
  save_ = save;
  interval_ = periodic_saves ? goal_.checkpoint_interval : kNever;
  Begin(Phase::kTraining, now_ + step);
}

void Job::SaveNow() {
  if (phase_ != Phase::kSaving) Begin(Phase::kSaving, now_ + save_);
  pause_ = Pause::kAfterSave;
}

void Job::FallBack(Nanos step, Nanos delay) {
  step_ = step;
  due_ += delay;
  fallback_ = true;
  ++changes_;
  Record();
}

void Job::Hang(Nanos delay) {
  if (hangs_until_ > now_) return;
  hangs_until_ = now_ + delay;
  if (due_ != kNever) due_ += delay;
}

void Job::LoseModel() {
  if (running() || (goal_.checkpoints && steps_ > saved_steps_)) ++ledger_.fatal_failures;
  if (!goal_.checkpoints) return;
  ledger_.redone += std::exchange(unsaved_work_, 0);
  steps_ = saved_steps_;
}

void Job::Rent(int spot_instances, int on_demand_instances) {
  UpdateBill();
  spot_instances_ = spot_instances;
  on_demand_instances_ = on_demand_instances;
  Record();
}

void Job::SetSpotPrice(double per_hour) {
  UpdateBill();
  spot_price_ = per_hour;
  Record();
}

void Job::FollowPrices(const PriceCurve& curve, Nanos offset) {
  prices_ = &curve;
  price_offset_ = offset;
}

Job::Wake Job::RunDue(Nanos limit) {
  while (phase_ != Phase::kFinished && due_ <= std::min(limit, alarm_)) {
    if (preparing()) {
      MoveTo(std::exchange(due_, kNever));
      return Wake::kPrepared;
    }
    if (phase_ == Phase::kTraining) {
      FinishSteps(std::min(limit, alarm_));
    } else {
      FinishSave(std::min(limit, alarm_));
    }
    if (phase_ == Phase::kTraining && std::exchange(pause_, Pause::kNone) != Pause::kNone) return Wake::kPaused;
  }
  if (phase_ == Phase::kFinished || alarm_ > limit) return Wake::kNone;
  MoveTo(std::max(now_, std::exchange(alarm_, kNever)));
  return Wake::kAlarm;
}

void Job::MoveTo(Nanos time) {
  const Nanos passed = time - std::exchange(now_, time);
  switch (phase_) {
    case Phase::kTraining:
      work_in_flight_ += passed;
      if (fallback_) ledger_.fallback += passed;
      break;
    case Phase::kGlobalPrepare:
      ledger_.global_prepare += passed;
      break;
    case Phase::kLocalPrepare:
      ledger_.local_prepare += passed;
      break;
    case Phase::kSaving:
      ledger_.saving += passed;
      break;
    case Phase::kIdle:
    case Phase::kFinished:
      ledger_.idle += passed;
  }
}

// A save follows the step that ends nearest to the interval. `work` is what is unsaved after the first step.
int64_t Job::StepsUntilSave(Nanos work) const {
  if (interval_ == kNever) return kNever;
  return 1 + std::max<Nanos>(0, interval_ - work + step_ / 2) / step_;
}

void Job::FinishSteps(Nanos limit) {
  const int64_t until_save = StepsUntilSave(unsaved_work_ + work_in_flight_ + rest_of_step());
  const int64_t count =
      pause_ != Pause::kNone ? 1 : std::min({1 + (limit - due_) / step_, goal_.steps - steps_, until_save});
  MoveTo(due_ + (count - 1) * step_);
  steps_ += count;
  unsaved_work_ += std::exchange(work_in_flight_, 0);
  if (steps_ == goal_.steps) {
    phase_ = Phase::kFinished;
  } else if (count == until_save || pause_ == Pause::kAfterSave) {
    phase_ = Phase::kSaving;
    due_ = now_ + save_;
  } else {
    due_ = now_ + step_;
  }
}

void Job::FinishSave(Nanos limit) {
  MoveTo(due_);
  if (pause_ == Pause::kNone && interval_ != kNever) {
    const int64_t cycle_steps = StepsUntilSave(step_);
    const int64_t cycles =
        std::min((limit - now_) / (cycle_steps * step_ + save_), (goal_.steps - steps_ - 1) / cycle_steps);
    MoveTo(now_ + cycles * save_);
    phase_ = Phase::kTraining;
    MoveTo(now_ + cycles * cycle_steps * step_);
    steps_ += cycles * cycle_steps;
  }
  saved_steps_ = steps_;
  ledger_.useful += std::exchange(unsaved_work_, 0) + std::exchange(work_in_flight_, 0);
  phase_ = Phase::kTraining;
  due_ = now_ + step_;
}

void Job::UpdateBill() {
  const Nanos passed = now_ - std::exchange(billed_until_, now_);
  const double hours = ToHours(passed);
  if (spot_instances_ > 0) ledger_.on_spot += passed;
  if (on_demand_instances_ > 0) ledger_.on_demand += passed;
  ledger_.instance_hours += (spot_instances_ + on_demand_instances_) * hours;
  if (prices_ == nullptr) {
    ledger_.dollars += (spot_instances_ * spot_price_ + on_demand_instances_ * on_demand_price_) * hours;
    return;
  }
  ledger_.dollars += spot_instances_ * prices_->Dollars(price_offset_ + now_ - passed, price_offset_ + now_) +
                     on_demand_instances_ * on_demand_price_ * hours;
}

void Job::Record() {
  if (history_ == nullptr) return;
  const double spot_price = prices_ != nullptr ? prices_->At(price_offset_ + now_) : spot_price_;
  if (!history_->empty() && history_->back().time == now_) history_->pop_back();
  history_->push_back({.time = now_,
                       .instances = spot_instances_ + on_demand_instances_,
                       .dollars_per_hour = spot_instances_ * spot_price + on_demand_instances_ * on_demand_price_,
                       .steps_per_second = running() ? 1 / ToSeconds(step_) : 0});
}

}  // namespace orrery::spot
