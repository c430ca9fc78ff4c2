// A priority queue for simulated time, which never runs backwards. Events of one instant leave in the order they
// were pushed.
//
// It is a radix heap with 64 buckets a level. An event is filed under the highest base-64 digit in which its time
// differs from now, and moves down a level each time that its bucket comes up, so a push and a pop cost a few
// appends however many events wait. Not thread-safe.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/log/absl_check.h"
#include "base/units.h"

namespace orrery {

inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

template <typename Event>
class EventQueue {
 public:
  // `time` must not precede now().
  void Push(Nanos time, const Event& event) {
    ABSL_CHECK(time >= now_);
    if (time == now_) {
      due_.push_back({time, event});
      return;
    }
    const int level = (std::bit_width(static_cast<uint64_t>(time ^ now_)) - 1) / kDigitBits;
    const int digit = static_cast<int>((time >> (level * kDigitBits)) & (kDigits - 1));
    Bucket& bucket = buckets_[level * kDigits + digit];
    if (bucket.entries.empty() || time < bucket.earliest) bucket.earliest = time;
    bucket.entries.push_back({time, event});
    used_digits_[level] |= uint64_t{1} << digit;
    used_levels_ |= 1U << level;
  }

  Nanos now() const { return now_; }

  // kNever if the queue is empty.
  Nanos NextTime() const {
    if (next_due_ < due_.size()) return now_;
    return used_levels_ == 0 ? kNever : buckets_[FirstBucket()].earliest;
  }

  // `time` must lie between now() and NextTime().
  void AdvanceTo(Nanos time) {
    AdvanceTo(time, [](const Event&) {});
  }

  // Also shows `soon` some events that are at most 64 ns away, so that their state can be prefetched.
  template <typename Soon>
  void AdvanceTo(Nanos time, Soon soon) {
    if (time == now_) return;
    due_.clear();
    next_due_ = 0;
    now_ = time;
    if (used_levels_ == 0) return;
    // Only the first bucket can span the new time; all others keep their place.
    const int first = FirstBucket();
    if (((buckets_[first].earliest ^ time) >> (first / kDigits * kDigitBits)) != 0) return;
    MarkUnused(first);
    std::vector<Entry>& entries = buckets_[first].entries;
    for (const Entry& entry : entries) {
      if (first / kDigits == 1) soon(entry.event);
      Push(entry.time, entry.event);
    }
    Recycle(entries);
  }

  // Takes the next event of the present instant, if there is one.
  bool PopDue(Event& event) {
    if (next_due_ == due_.size()) return false;
    event = due_[next_due_++].event;
    return true;
  }

  // Drops all events and sets the time to 0.
  void Reset() {
    while (used_levels_ != 0) {
      Recycle(buckets_[FirstBucket()].entries);
      MarkUnused(FirstBucket());
    }
    due_.clear();
    next_due_ = 0;
    now_ = 0;
  }

 private:
  static constexpr int kDigitBits = 6;
  static constexpr int kDigits = 1 << kDigitBits;
  static constexpr int kLevels = 11;

  struct Entry {
    Nanos time;
    Event event;
  };
  struct Bucket {
    std::vector<Entry> entries;
    Nanos earliest = 0;
  };

  int FirstBucket() const {
    const int level = std::countr_zero(used_levels_);
    return level * kDigits + std::countr_zero(used_digits_[level]);
  }

  void MarkUnused(int bucket) {
    const int level = bucket / kDigits;
    used_digits_[level] &= ~(uint64_t{1} << (bucket % kDigits));
    if (used_digits_[level] == 0) used_levels_ &= ~(1U << level);
  }

  // A crowd of simultaneous events passes through every bucket in turn; each must not keep room for it.
  static void Recycle(std::vector<Entry>& entries) {
    constexpr size_t kMostKept = 8192;
    if (entries.capacity() > kMostKept) std::vector<Entry>().swap(entries);
    entries.clear();
  }

  Nanos now_ = 0;
  std::vector<Entry> due_;
  size_t next_due_ = 0;
  uint32_t used_levels_ = 0;
  std::array<uint64_t, kLevels> used_digits_{};
  std::vector<Bucket> buckets_ = std::vector<Bucket>(kLevels * kDigits);
};

}  // namespace orrery
