// What is the same under every strategy: the clock, steps, checkpoints, the bill, and where the time went.
//
// A strategy starts a phase, and the job carries on alone until something needs a decision. Steps and checkpoints in
// between are counted by division, so a run costs the same however short its steps are.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/spot/trial/limits.h"
#include "engine/spot/trial/price_curve.h"

namespace orrery::spot {

struct Goal {
  int64_t steps = kNever;
  // Without checkpoints no finished step is ever lost, as in Bamboo's model.
  bool checkpoints = false;
  Nanos checkpoint_interval = kNever;
  Nanos deadline = kNever;
};

struct Ledger {
  // These six add up to the time elapsed.
  Nanos useful = 0;
  Nanos redone = 0;
  Nanos global_prepare = 0;
  Nanos local_prepare = 0;
  Nanos saving = 0;
  Nanos idle = 0;

  Nanos fallback = 0;
  Nanos on_spot = 0;
  Nanos on_demand = 0;
  double instance_hours = 0;
  double dollars = 0;
  int64_t fatal_failures = 0;
};

// The state of a run from `time` until the next sample.
struct Sample {
  Nanos time;
  int instances;
  double dollars_per_hour;
  double steps_per_second;
};

class Job {
 public:
  enum class Phase { kIdle, kGlobalPrepare, kLocalPrepare, kTraining, kSaving, kFinished };
  // Where the strategy wants control back: nowhere, at the end of the step or save in flight, or once all is saved.
  enum class Pause { kNone, kAfterStep, kAfterSave };
  enum class Wake { kNone, kPrepared, kPaused, kAlarm };

  // Appends to `history`, if given, whenever the cluster or the pace changes.
  Job(const Goal& goal, double spot_price_per_hour, double on_demand_price_per_hour, std::vector<Sample>* history);

  const Goal& goal() const { return goal_; }
  Nanos now() const { return now_; }
  Phase phase() const { return phase_; }
  bool preparing() const { return phase_ == Phase::kGlobalPrepare || phase_ == Phase::kLocalPrepare; }
  bool running() const { return phase_ == Phase::kTraining || phase_ == Phase::kSaving; }
  int64_t steps() const { return steps_; }
  int64_t saved_steps() const { return saved_steps_; }
  // What remains of the step in flight.
  Nanos rest_of_step() const { return phase_ == Phase::kTraining ? due_ - now_ : 0; }
  // When the present phase began, and how often the pace has been set anew.
  Nanos phase_start() const { return phase_start_; }
  int64_t changes() const { return changes_; }
  // Counts work that is not yet saved as useful.
  Ledger ledger() const;

  // Each of these abandons the step, save or preparation in flight.
  void Idle() { Begin(Phase::kIdle, kNever); }
  void PrepareGlobally(Nanos delay) { Begin(Phase::kGlobalPrepare, std::max(now_, hangs_until_) + delay); }
  void PrepareLocally(Nanos delay) { Begin(Phase::kLocalPrepare, std::max(now_, hangs_until_) + delay); }
  void Train(Nanos step, Nanos save, bool periodic_saves = true);
  // Pauses when done. A save already in flight carries on.
  void SaveNow();

  // Until the next phase, steps take `step`; the one in flight ends later by `delay`.
  void FallBack(Nanos step, Nanos delay);
  // What the strategy has just begun starts only when the job has noticed its cause.
  void Hang(Nanos delay);
  void SetPause(Pause pause) { pause_ = pause; }
  // Wakes the strategy at `time`, after the market's events of that time. Replaces an earlier alarm.
  void SetAlarm(Nanos time) { alarm_ = time; }
  // The model is gone from memory. With checkpoints, the job goes back to the last one. It is a fatal failure if the
  // job was running or had unsaved steps. The strategy starts a new phase next.
  void LoseModel();

  void Rent(int spot_instances, int on_demand_instances);
  void SetSpotPrice(double per_hour);
  // In place of all other spot prices. The run starts `offset` into `curve`, which must outlive the job.
  void FollowPrices(const PriceCurve& curve, Nanos offset);

  // Runs through what falls due up to and including `limit`, or to the first thing that the strategy must hear of.
  // After a pause the next step has begun, unless the strategy says otherwise.
  Wake Run(Nanos limit) { return due_ > limit && alarm_ > limit ? Wake::kNone : RunDue(limit); }
  // Nothing may fall due before `time`.
  void MoveTo(Nanos time);

 private:
  Wake RunDue(Nanos limit);
  void Begin(Phase phase, Nanos due);
  void FinishSteps(Nanos limit);
  void FinishSave(Nanos limit);
  int64_t StepsUntilSave(Nanos work) const;
  void UpdateBill();
  void Record();

  const Goal goal_;
  Nanos now_ = 0;
  Phase phase_ = Phase::kIdle;
  Nanos due_ = kNever;  // the end of the preparation, step or save in flight
  Nanos alarm_ = kNever;
  Nanos phase_start_ = 0;
  Nanos hangs_until_ = 0;
  int64_t changes_ = 0;
  Pause pause_ = Pause::kNone;

  Nanos step_ = 0;
  Nanos save_ = 0;
  Nanos interval_ = kNever;
  bool fallback_ = false;
  int64_t steps_ = 0;
  int64_t saved_steps_ = 0;
  Nanos work_in_flight_ = 0;
  Nanos unsaved_work_ = 0;  // in finished steps

  int spot_instances_ = 0;
  int on_demand_instances_ = 0;
  double spot_price_;
  const double on_demand_price_;
  const PriceCurve* prices_ = nullptr;
  Nanos price_offset_ = 0;
  Nanos billed_until_ = 0;

  Ledger ledger_;
  std::vector<Sample>* history_;
};

}  // namespace orrery::spot
