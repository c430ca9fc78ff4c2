#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/cluster/traffic/run.h"
#include "engine/core/event_budget.h"
#include "engine/core/thread_pool.h"

namespace orrery::cluster {

// Simulates a burst: all communication from one moment when none is in progress to the next. Times and tickets
// count from the start of the burst, and what happens depends on nothing but its requests. Not thread-safe.
class BurstSimulator {
 public:
  BurstSimulator(const Scenario& scenario, Router& router, EventBudget& budget, ThreadPool& threads);

  // When the burst begins, in the time of the whole simulation.
  void SetOrigin(Nanos origin) { network_->SetOrigin(origin); }

  // `time` must lie between now() and NextTime().
  void Start(Nanos time, Ticket ticket, const Request& request);

  // kNever if nothing can move without a further request.
  Nanos NextTime() const {
    if (unsettled_) return agenda_.now();
    return moving() ? agenda_.NextTime() : kNever;
  }

  // Handles all events at NextTime(), and appends what they complete.
  void Step(std::vector<Completion>& completions);

  Nanos now() const { return agenda_.now(); }
  bool over() const { return owner_by_first_ticket_.empty() && mailbox_.empty() && delayed_sends_.in_use() == 0; }

  // Ends a burst that is over.
  TrafficTotals Restart();

  uint64_t messages_sent() const { return mailbox_.messages_sent(); }

  // How many requests' worth of work the collectives in progress have done.
  double PartialWork() const;

 private:
  struct Slot {
    std::unique_ptr<Run> run;
    Ticket first_ticket = 0;
  };

  bool moving() const { return context_.timers + mailbox_.in_flight() > 0; }

  void Send(const Request& request, uint32_t ticket);
  void Join(Ticket ticket, const Request& request);
  int64_t Priority(Ticket ticket, const Request& request) const;
  void Dispatch(const Event& event);
  void Arrive(uint32_t message_id);
  void Review(uint32_t owner);
  void Unstick();

  EventBudget& budget_;
  Agenda agenda_;
  std::unique_ptr<Network> network_;
  Mailbox mailbox_;
  RunContext context_;
  bool unsettled_ = false;

  SlotPool<Slot> slots_;
  SlotPool<Request> delayed_sends_;
  std::map<Ticket, uint32_t> owner_by_first_ticket_;
  std::vector<uint32_t> runs_on_rank_;
};

}  // namespace orrery::cluster
