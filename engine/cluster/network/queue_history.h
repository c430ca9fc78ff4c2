#pragma once

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/units.h"
#include "engine/cluster/routing/router.h"

namespace orrery::cluster {

// The deepest that each queue was in each interval of time. The intervals double whenever there are too many samples,
// so a run of any length fits. Not thread-safe.
class QueueHistory {
 public:
  struct Sample {
    Nanos time = 0;
    LinkId link = 0;
    Bytes bytes = 0;
  };

  // A queue reached a depth in every interval that holds a time from `first` to `last`.
  struct Stretch {
    Nanos first = 0;
    Nanos last = 0;
    LinkId link = 0;
    Bytes bytes = 0;
  };

  // Or two for each queue, on a fabric that has more than half as many.
  static constexpr size_t kMostSamples = 200'000;

  // Shallower queues are left out, as in ns-3's log.
  static constexpr Bytes kLeastBytes = 1000;

  // Intervals start at its multiples.
  Nanos interval() const { return interval_; }

  // Their order does not matter.
  void Add(std::span<const Stretch> stretches);
  void Append(const QueueHistory& later, Nanos offset);

  // One for each interval and queue, at the interval's start, in order of time and link.
  std::vector<Sample> Samples() const;

  // About the memory that it takes.
  size_t Footprint() const { return 2 * size_ * sizeof(Peak) + peaks_.size() * 2 * sizeof(*peaks_.begin()); }

 private:
  struct Peak {
    Nanos time;
    Bytes bytes;
  };

  void Raise(std::vector<Peak>& peaks, Nanos time, Bytes bytes);
  void Coarsen();

  Nanos interval_ = 1000;
  size_t size_ = 0;
  absl::flat_hash_map<LinkId, std::vector<Peak>> peaks_;  // in order of time
};

}  // namespace orrery::cluster
