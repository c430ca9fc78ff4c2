#pragma once

#include <cstdint>
#include <vector>

namespace orrery {

// Objects named by small integers, whose slots are reused so that a steady state allocates nothing.
// Acquire() invalidates references. Not thread-safe.
template <typename T>
class SlotPool {
 public:
  // A reused slot still holds its last value.
  uint32_t Acquire() {
    if (free_.empty()) {
      slots_.emplace_back();
      return static_cast<uint32_t>(slots_.size() - 1);
    }
    const uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void Reserve(size_t count) { slots_.reserve(count); }
  void Release(uint32_t slot) { free_.push_back(slot); }

  T& operator[](uint32_t slot) { return slots_[slot]; }
  const T& operator[](uint32_t slot) const { return slots_[slot]; }

  size_t in_use() const { return slots_.size() - free_.size(); }

 private:
  std::vector<T> slots_;
  std::vector<uint32_t> free_;
};

}  // namespace orrery
