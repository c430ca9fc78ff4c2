#pragma once

#include <cstdint>
#include <stop_token>
#include <utility>

#include "base/status.h"

namespace orrery {

// Counts a simulation's events, and holds the reason why it has to end early: a stop request, too many events, or
// a fault found deep inside the event loop. The first reason stays. Not thread-safe.
class EventBudget {
 public:
  EventBudget(uint64_t limit, std::stop_token stop) : limit_(limit), stop_(std::move(stop)) {}

  // Counts one event; false once the run has to end.
  bool Spend() {
    constexpr uint64_t kEventsBetweenPolls = 256;
    if (++spent_ > limit_) Fail(OverLimit("the simulation needs more than ", limit_, " events; raise `max_events`"));
    if (spent_ % kEventsBetweenPolls == 0 && stop_.stop_requested()) Fail(absl::CancelledError("cancelled"));
    return status_.ok();
  }

  // Counts a batch of events.
  void Spend(uint64_t count) {
    if (count == 0) return;
    spent_ += count - 1;
    if (Spend() && stop_.stop_requested()) Fail(absl::CancelledError("cancelled"));
  }

  void Fail(const absl::Status& reason) { status_.Update(reason); }

  const absl::Status& status() const { return status_; }
  uint64_t spent() const { return spent_; }
  uint64_t limit() const { return limit_; }

 private:
  uint64_t limit_;
  std::stop_token stop_;
  uint64_t spent_ = 0;
  absl::Status status_;
};

}  // namespace orrery
