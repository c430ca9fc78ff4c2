#include "engine/spot/trial/trial.h"

#include <algorithm>
#include <memory>

#include "base/status.h"

namespace orrery::spot {
namespace {

using Kind = MarketEvent::Kind;

// Boots and warnings lie at a fixed distance from adds and removes, so three cursors over the market's events take the
// place of a priority queue.
class Trial {
 public:
  Trial(const TrialPlan& plan, Market& market, std::vector<Sample>* history)
      : plan_(plan),
        market_(market),
        startup_(plan.strategy->rents ? 0 : plan.model->startup),
        job_(plan.goal, plan.model->spot_price_per_hour, plan.model->on_demand.price_per_hour, history),
        strategy_(plan.strategy->make({*plan.model, job_, usable_})) {
    constexpr int kTypicalEvents = 256;
    events_.reserve(kTypicalEvents);
    if (plan.price_history != nullptr) job_.FollowPrices(*plan.price_history, plan.price_offset);
    instances_.reserve(kTypicalEvents);
  }

  absl::StatusOr<TrialResult> Run(const std::stop_token& stop) {
    const Nanos end = std::min(plan_.duration, kLongestRun);
    Nanos complete_before = 0;  // no event of any cursor is missing before this
    while (true) {
      const Nanos next_event = next_ < events_.size() ? events_[next_].time : kNever;
      const Nanos next_warning = NextWarning();
      const Nanos next_boot = NextBoot();
      const Nanos time = std::min({next_event, next_warning, next_boot, complete_before, end + 1});
      RunJob(time - 1);
      if (job_.phase() == Job::Phase::kIdle && !rents_ && plan_.longest_wait < time - job_.phase_start()) {
        job_.MoveTo(std::max(job_.now(), job_.phase_start() + plan_.longest_wait));
        MoveToOnDemand();
        continue;
      }
      if (wakes_ + std::ssize(events_) > kMostRunEvents) {
        // A run that has stood still for half of its time is short of instances, not of events.
        if (plan_.patience != kNever) RETURN_IF_ERROR(CheckProgress(job_.now() / 2));
        return OverLimit("a run may have at most ", kMostRunEvents, " events, which this one reached after ",
                         FormatNanos(job_.now()));
      }
      if (finished() || time > end) break;
      job_.MoveTo(time);
      if (time == complete_before) {
        if (stop.stop_requested()) return absl::CancelledError("cancelled");
        RETURN_IF_ERROR(CheckProgress(plan_.patience));
        const Nanos known = market_.Extend(events_);
        complete_before = known == kNever ? kNever : std::max(time, known - plan_.warning_period);
      } else if (time == next_event) {
        Apply(events_[next_++]);
      } else if (time == next_warning) {
        Warn(events_[next_warning_++].subject);
      } else {
        Boot(events_[next_boot_++].subject);
      }
    }
    if (!finished()) {
      job_.MoveTo(end);
      if (plan_.duration == kNever)
        return GiveUp(job_.phase() == Job::Phase::kIdle && complete_before == kNever
                          ? "the trace ends with too few instances"
                          : "the limit of 10 years is reached");
    }
    return Result();
  }

 private:
  enum class State : char { kBooting, kUsable, kWarned, kOut };

  struct Instance {
    Nanos added = 0;
    State state = State::kBooting;
  };

  bool finished() const { return job_.phase() == Job::Phase::kFinished; }

  // A warning can come before the add.
  Instance& instance(InstanceId id) {
    while (std::ssize(instances_) <= id) instances_.emplace_back();
    return instances_[id];
  }

  Nanos NextBoot() {
    while (next_boot_ < events_.size() && events_[next_boot_].kind != Kind::kAdd) ++next_boot_;
    return next_boot_ < events_.size() ? events_[next_boot_].time + startup_ : kNever;
  }

  Nanos NextWarning() {
    if (plan_.warning_period == 0) return kNever;
    while (next_warning_ < events_.size() && events_[next_warning_].kind != Kind::kRemove) ++next_warning_;
    return next_warning_ < events_.size() ? std::max<Nanos>(0, events_[next_warning_].time - plan_.warning_period)
                                          : kNever;
  }

  void RunJob(Nanos limit) {
    for (Job::Wake wake; wakes_ <= kMostRunEvents && (wake = job_.Run(limit)) != Job::Wake::kNone; ++wakes_) {
      if (wake == Job::Wake::kPrepared) strategy_->OnPrepared();
      if (wake == Job::Wake::kPaused) strategy_->OnPaused();
      if (wake == Job::Wake::kAlarm) strategy_->OnAlarm();
    }
  }

  void Apply(const MarketEvent& event) {
    if (event.kind == Kind::kPrice) return job_.SetSpotPrice(plan_.prices[event.subject]);
    live_ += event.kind == Kind::kAdd ? 1 : -1;
    if (!rents_) job_.Rent(live_, 0);
    Instance& subject = instance(event.subject);
    if (event.kind == Kind::kAdd) {
      subject.added = event.time;
      return;
    }
    // A job that has moved to on-demand has left the market.
    if (rents_ == plan_.strategy->rents) {
      if (preemptions_++ == 0) first_preemption_ = event.time;
      last_preemption_ = event.time;
      lifetimes_s_ += ToSeconds(event.time - subject.added);
    }
    const State before = std::exchange(subject.state, State::kOut);
    if (before == State::kUsable) usable_.erase(std::ranges::lower_bound(usable_, event.subject));
    if (before != State::kUsable && before != State::kWarned) return;
    const int64_t changes = job_.changes();
    const bool warned = before == State::kWarned;
    strategy_->OnLoss(event.subject, warned);
    const bool noticed = job_.changes() != changes;
    if (noticed && !warned) job_.Hang(plan_.model->detection_delay);
    if ((noticed || warned) && ++interruptions_ == plan_.most_interruptions && !rents_) MoveToOnDemand();
  }

  void MoveToOnDemand() {
    rents_ = true;
    strategy_ = kOnDemand.make({*plan_.model, job_, usable_});
  }

  void Warn(InstanceId id) {
    State& state = instance(id).state;
    state = state == State::kUsable ? State::kWarned : State::kOut;
    if (state == State::kOut) return;
    usable_.erase(std::ranges::lower_bound(usable_, id));
    strategy_->OnWarning(id);
  }

  void Boot(InstanceId id) {
    if (instances_[id].state != State::kBooting) return;
    instances_[id].state = State::kUsable;
    usable_.push_back(id);
    strategy_->OnJoin();
  }

  // Unsaved steps count while the model stays in memory, but only a new record resets the clock.
  absl::Status CheckProgress(Nanos patience) {
    if (job_.steps() > furthest_steps_) {
      furthest_steps_ = job_.steps();
      furthest_at_ = job_.now();
    }
    if (job_.now() - furthest_at_ <= patience || rents_) return absl::OkStatus();
    return GiveUp(absl::StrCat("it has got no further for ", FormatNanos(job_.now() - furthest_at_),
                               ", as instances are too few or are taken too soon"));
  }

  absl::Status GiveUp(std::string_view why) const {
    return absl::FailedPreconditionError(
        absl::StrCat("after ", job_.steps(), " of ", plan_.goal.steps, " steps ", why));
  }

  TrialResult Result() const {
    const auto count = static_cast<double>(preemptions_);
    return {.elapsed = job_.now(),
            .steps = job_.steps(),
            .finished = finished(),
            .preemptions = preemptions_,
            .mean_preemption_gap_s = count > 1 ? ToSeconds(last_preemption_ - first_preemption_) / (count - 1) : 0,
            .mean_lifetime_s = count > 0 ? lifetimes_s_ / count : 0,
            .ledger = job_.ledger()};
  }

  const TrialPlan& plan_;
  Market& market_;
  const Nanos startup_;
  Job job_;
  Instances usable_;
  std::unique_ptr<Strategy> strategy_;
  bool rents_ = plan_.strategy->rents;
  int64_t interruptions_ = 0;

  std::vector<MarketEvent> events_;
  size_t next_ = 0;
  size_t next_warning_ = 0;
  size_t next_boot_ = 0;
  int64_t wakes_ = 0;

  std::vector<Instance> instances_;
  int live_ = 0;
  int64_t preemptions_ = 0;
  Nanos first_preemption_ = 0;
  Nanos last_preemption_ = 0;
  double lifetimes_s_ = 0;
  int64_t furthest_steps_ = 0;
  Nanos furthest_at_ = 0;
};

}  // namespace

absl::StatusOr<TrialResult> RunTrial(const TrialPlan& plan, Market& market, const std::stop_token& stop,
                                     std::vector<Sample>* history) {
  return Trial(plan, market, history).Run(stop);
}

}  // namespace orrery::spot
