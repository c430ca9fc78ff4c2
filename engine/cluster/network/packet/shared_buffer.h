// A switch's buffer, which accounts for packets by the port at which they came in, and says when to pause it.
//
// Each port has a small reserve of its own. Beyond it, it takes from the shared pool up to a threshold, and is then
// paused. What still arrives goes into its headroom. Not thread-safe.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/units.h"

namespace orrery::cluster::packet {

struct alignas(64) BufferAccount {
  Bytes held = 0;  // in the reserve and the pool
  Bytes in_headroom = 0;
  Bytes headroom = 0;
  Bytes calm = 0;       // while no port holds more than this, none can reach its threshold
  int share_shift = 0;  // a dynamic threshold is the free pool over 2 to this power
  bool paused = false;
};

class SharedBuffer {
 public:
  static constexpr Bytes kReserve = 4 * kKiB;

  SharedBuffer() = default;

  // A `static_threshold` of 0 makes it dynamic.
  SharedBuffer(Bytes pool, Bytes static_threshold) : pool_(pool), free_(pool), static_threshold_(static_threshold) {}

  // With at most so much in each of the `ports`, half of the pool is free and each is within its share of that half.
  Bytes CalmLimit(const BufferAccount& account, Bytes ports) const {
    return kReserve + std::min(pool_ / 2 / ports, pool_ / 2 >> account.share_shift);
  }

  // Of a calm switch, only the accounts are kept up. These two bring the pool up to date.
  void Clear() { free_ = pool_; }
  void Count(const BufferAccount& account) { free_ -= Pooled(account.held); }

  Bytes pooled() const { return pool_ - free_; }

  // False if there is no room, not even in the headroom.
  bool Admit(BufferAccount& account, Bytes bytes) {
    const Bytes pooled = Pooled(account.held + bytes);
    if (pooled <= Threshold(account)) {
      free_ -= pooled - Pooled(account.held);
      account.held += bytes;
      return true;
    }
    if (account.in_headroom + bytes > account.headroom) return false;
    account.in_headroom += bytes;
    return true;
  }

  void Release(BufferAccount& account, Bytes bytes) {
    const Bytes from_headroom = std::min(account.in_headroom, bytes);
    account.in_headroom -= from_headroom;
    free_ += Pooled(account.held);
    account.held -= bytes - from_headroom;
    free_ -= Pooled(account.held);
  }

  static bool ShouldPause(const BufferAccount& account) { return !account.paused && account.in_headroom > 0; }

  bool ShouldResume(const BufferAccount& account) const {
    constexpr Bytes kHysteresis = 3 * kKiB;
    if (!account.paused || account.in_headroom > 0) return false;
    return Pooled(account.held) == 0 || Pooled(account.held) + kHysteresis <= Threshold(account);
  }

 private:
  static Bytes Pooled(Bytes held) { return std::max<Bytes>(0, held - kReserve); }

  Bytes Threshold(const BufferAccount& account) const {
    return static_threshold_ > 0 ? static_threshold_ : free_ >> account.share_shift;
  }

  Bytes pool_ = 0;
  Bytes free_ = 0;
  Bytes static_threshold_ = 0;
};

}  // namespace orrery::cluster::packet
