#pragma once

#include <cstdint>

namespace orrery::gnn {

// Mixes 64 bits well enough to sample and to break ties by. The hashes of stored ids depend on it.
constexpr uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace orrery::gnn
