#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace orrery {

// Finds the earliest of a fixed set of times, each of which can be changed; of equal ones, the first player's.
// A time shares a word with its player's number, so a change is one pass to the root without a branch.
// Not thread-safe.
class Tournament {
 public:
  // Every player starts at never().
  explicit Tournament(uint32_t players = 1)
      : leaves_(std::bit_ceil(players)), player_bits_(std::countr_zero(leaves_)), keys_(2 * leaves_, INT64_MAX) {}

  // Later times count as this one.
  int64_t never() const { return INT64_MAX >> player_bits_; }

  int64_t earliest() const { return keys_[1] >> player_bits_; }
  uint32_t winner() const { return static_cast<uint32_t>(keys_[1]) & (leaves_ - 1); }
  int64_t time_of(uint32_t player) const { return keys_[leaves_ + player] >> player_bits_; }

  // `time` must not be negative.
  void Set(uint32_t player, int64_t time) {
    int64_t key = std::min(time, never()) << player_bits_ | player;
    int64_t* const keys = keys_.data();
    for (uint32_t at = leaves_ + player; at > 1; at >>= 1) {
      keys[at] = key;
      key = std::min(key, keys[at ^ 1]);
    }
    keys[1] = key;
  }

 private:
  uint32_t leaves_;
  int player_bits_;
  std::vector<int64_t> keys_;
};

}  // namespace orrery
