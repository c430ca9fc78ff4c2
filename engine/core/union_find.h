#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace orrery {

// Disjoint sets of the numbers below a count. Not thread-safe.
class UnionFind {
 public:
  explicit UnionFind(size_t count) : parent_(count) { std::iota(parent_.begin(), parent_.end(), 0); }

  uint32_t Find(uint32_t item) {
    while (parent_[item] != item) item = parent_[item] = parent_[parent_[item]];
    return item;
  }

  // False if they were in one set already. The set keeps the root of `b`.
  bool Unite(uint32_t a, uint32_t b) {
    a = Find(a);
    b = Find(b);
    parent_[a] = b;
    return a != b;
  }

 private:
  std::vector<uint32_t> parent_;
};

}  // namespace orrery
