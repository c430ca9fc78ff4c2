// Proves that a group of flows is periodic: finds two moments at which every packet, timer and window is in the same
// place, and only the packets' numbers have moved on. It compares moments that lie equally long after the first flow
// has had a whole number of windows acknowledged. Not thread-safe.
#pragma once

#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/network/packet/parts.h"

namespace orrery::cluster::packet {

class Recurrence {
 public:
  // The spans must outlive this object.
  Recurrence(const Parts& parts, std::span<const uint32_t> pairs, std::span<const LinkId> links)
      : parts_(parts), pairs_(pairs), links_(links), poll_interval_(4 * parts.pairs[pairs[0]].round_trip) {}

  struct Finding {
    Picos next_look = 0;
    // The state has been seen before, and should be seen again at the next look.
    bool begins_period = false;
    bool ends_period = false;
  };

  // The ticks up to `now` have run.
  Finding Look(Picos now);

  // After a jump, whose time the earlier moments lack.
  void Forget();

 private:
  // Nothing if the state holds something that cannot be compared.
  std::optional<uint64_t> Fingerprint(Picos now);
  Picos AwaitMilestone(Picos now);

  Parts parts_;
  std::span<const uint32_t> pairs_;
  std::span<const LinkId> links_;
  Picos poll_interval_;  // grows until it holds a milestone

  bool awaits_milestone_ = false;
  Picos moment_ = kForever;           // at which to take the next fingerprint
  std::optional<uint64_t> expected_;  // then
  absl::flat_hash_map<uint64_t, Picos> seen_at_;
};

}  // namespace orrery::cluster::packet
