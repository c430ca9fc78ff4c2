#include "engine/gnn/io/array.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace orrery::gnn {

void Unmap::operator()(void* pages) const { munmap(pages, bytes); }

void ReleasePages(void* pages, Bytes bytes) { madvise(pages, bytes, MADV_DONTNEED); }

Pages MapPages(Bytes bytes) {
  const size_t size = RoundUp(std::max<Bytes>(bytes, 1), kBlockBytes);
  const size_t slack = bytes >= kHugePageBytes ? kHugePageBytes : 0;
  void* const mapped = mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  if (slack == 0) return {mapped, Unmap{size}};
  const size_t lead = -reinterpret_cast<uintptr_t>(mapped) % slack;
  char* const pages = static_cast<char*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(pages + size, slack - lead);
  // Rows are also gathered at random, which with small pages misses the TLB on nearly every one.
  madvise(pages, size, MADV_HUGEPAGE);
  return {pages, Unmap{size}};
}

}  // namespace orrery::gnn
