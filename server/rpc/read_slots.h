// Bounds how many large requests are in memory at once.
//
// gRPC tells a request's size only once it has arrived, so every call that may carry a large one takes a slot first. A
// sender that stalls loses its slot after a second, and then counts only against gRPC's own bound on buffers.
#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

namespace orrery::server {

// Thread-safe.
class ReadSlots {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr int kSlots = 2;

  class Slot {
   public:
    // Waits until one is free.
    explicit Slot(ReadSlots& slots);
    Slot(const Slot&) = delete;
    ~Slot();

    // Holds it for as long as this object lives.
    void Keep();

   private:
    ReadSlots& slots_;
    std::list<Clock::time_point>::iterator expiry_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::list<Clock::time_point> expiries_;
};

}  // namespace orrery::server
