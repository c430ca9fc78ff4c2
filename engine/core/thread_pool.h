#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace orrery {

// Threads for a loop that forks and joins every few microseconds, where ParallelFor() would spend all its time on
// starting them. Task i goes to thread i, whose cache holds its state, unless another is free first; so on a busy
// machine the caller does the work itself and waits for nobody. One thread at a time may call Run().
class ThreadPool {
 public:
  // The caller of Run() counts as one. The others start when they are first needed.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  uint32_t size() const { return static_cast<uint32_t>(slots_.size()); }

  // Calls task(0) to task(count - 1), and returns when all have. `count` is at most size().
  void Run(uint32_t count, absl::FunctionRef<void(uint32_t)> task);

 private:
  struct alignas(64) Slot {
    std::atomic<bool> unclaimed = false;
    std::exception_ptr exception;
  };

  void Serve(uint32_t own);
  void Work(uint32_t own);

  std::vector<Slot> slots_;
  const absl::FunctionRef<void(uint32_t)>* task_ = nullptr;
  uint32_t started_ = 1;
  std::atomic<bool> closing_ = false;
  std::atomic<uint32_t> round_ = 0;
  std::atomic<uint32_t> unfinished_ = 0;
  std::vector<std::jthread> others_;
};

}  // namespace orrery
