// Memory for bulk data. It is page-aligned, as direct I/O needs, and goes back to the system when it is freed, so
// that what a job plans to hold is what is resident.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/units.h"

namespace orrery::gnn {

// The alignment of every address, offset and size in direct I/O.
inline constexpr Bytes kBlockBytes = 4096;

// Arrays of this size and more get huge pages. Direct I/O through small ones can be five times slower, since the
// disk takes a request as a list of contiguous pieces.
inline constexpr Bytes kHugePageBytes = 2 * kMiB;

constexpr int64_t CeilDiv(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return CeilDiv(value, unit) * unit; }
constexpr int64_t RoundDown(int64_t value, int64_t unit) { return value / unit * unit; }

struct Unmap {
  void operator()(void* pages) const;
  size_t bytes;
};
using Pages = std::unique_ptr<void, Unmap>;

// Whole blocks of zeros. Throws std::bad_alloc.
Pages MapPages(Bytes bytes);

// Gives the memory of whole blocks back to the system. They then hold zeros.
void ReleasePages(void* pages, Bytes bytes);

// A fixed number of plain values, at first all zero.
template <typename T>
class Array {
 public:
  Array() = default;
  explicit Array(int64_t size) : pages_(MapPages(size * Bytes{sizeof(T)})), size_(size) {}

  int64_t size() const { return size_; }
  Bytes bytes() const { return size_ * Bytes{sizeof(T)}; }
  T* data() const { return static_cast<T*>(pages_.get()); }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  Pages pages_;
  int64_t size_ = 0;
};

}  // namespace orrery::gnn
