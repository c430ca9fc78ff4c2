#include "server/rpc/read_slots.h"

#include <algorithm>

namespace orrery::server {

ReadSlots::Slot::Slot(ReadSlots& slots) : slots_(slots) {
  constexpr std::chrono::milliseconds kLease{1000};
  const auto is_held = [](Clock::time_point expiry) { return expiry > Clock::now(); };
  std::unique_lock lock(slots.mutex_);
  while (std::ranges::count_if(slots.expiries_, is_held) >= kSlots) slots.freed_.wait_for(lock, kLease / 4);
  expiry_ = slots.expiries_.insert(slots.expiries_.end(), Clock::now() + kLease);
}

ReadSlots::Slot::~Slot() {
  const std::scoped_lock lock(slots_.mutex_);
  slots_.expiries_.erase(expiry_);
  slots_.freed_.notify_one();
}

void ReadSlots::Slot::Keep() {
  const std::scoped_lock lock(slots_.mutex_);
  *expiry_ = Clock::time_point::max();
}

}  // namespace orrery::server
