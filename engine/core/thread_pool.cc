#include "engine/core/thread_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

namespace orrery {
namespace {

// Spins for some tens of microseconds first, which is what falling asleep and waking up would cost.
uint32_t AwaitChange(const std::atomic<uint32_t>& value, uint32_t seen) {
  constexpr int kSpins = 1 << 17;
  for (int spin = 0; spin < kSpins; ++spin) {
    if (const uint32_t now = value.load(); now != seen) return now;
  }
  value.wait(seen);
  return value.load();
}

}  // namespace

ThreadPool::ThreadPool(int threads) : slots_(std::max(1, threads)) {}

ThreadPool::~ThreadPool() {
  closing_ = true;
  ++round_;
  round_.notify_all();
}

void ThreadPool::Run(uint32_t count, absl::FunctionRef<void(uint32_t)> task) {
  try {
    while (started_ < count) others_.emplace_back(&ThreadPool::Serve, this, started_++);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same result
  }
  task_ = &task;
  unfinished_ = count;
  for (uint32_t i = 0; i < count; ++i) slots_[i].unclaimed = true;
  ++round_;
  round_.notify_all();
  Work(0);
  for (uint32_t left = unfinished_; left > 0;) left = AwaitChange(unfinished_, left);
  for (uint32_t i = 0; i < count; ++i) {
    if (slots_[i].exception) std::rethrow_exception(std::exchange(slots_[i].exception, nullptr));
  }
}

void ThreadPool::Serve(uint32_t own) {
  for (uint32_t round = round_; !closing_; round = AwaitChange(round_, round)) Work(own);
}

void ThreadPool::Work(uint32_t own) {
  for (uint32_t step = 0; step < size(); ++step) {
    const uint32_t index = (own + step) % size();
    Slot& slot = slots_[index];
    if (!slot.unclaimed || !slot.unclaimed.exchange(false)) continue;
    try {
      (*task_)(index);
    } catch (...) {
      slot.exception = std::current_exception();
    }
    if (--unfinished_ == 0) unfinished_.notify_one();
  }
}

}  // namespace orrery
