// What NCCL decides for each call, under its own names.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "engine/cluster/workload/collective_kind.h"

namespace orrery::cluster::nccl {

// In the order of CollectiveKind, but a barrier is an all-reduce, and a send takes its place.
enum class Function : uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBroadcast,
  kReduce,
  kGather,
  kScatter,
  kSend
};
inline constexpr size_t kFunctionCount = kCollectiveKindCount;
static_assert(static_cast<int>(Function::kSend) == static_cast<int>(CollectiveKind::kBarrier));

constexpr Function FunctionOf(CollectiveKind kind) {
  return kind == CollectiveKind::kBarrier ? Function::kAllReduce : static_cast<Function>(kind);
}

// NCCL has no algorithm for these, only sends and receives.
constexpr bool IsPointToPoint(Function function) {
  return function == Function::kAllToAll || function >= Function::kGather;
}

enum class Algorithm : uint8_t { kRing, kTree, kNvls, kNvlsTree, kPat, kDirect };
inline constexpr std::array<std::string_view, 6> kAlgorithmNames = {"Ring",     "Tree", "NVLS",
                                                                    "NVLSTree", "PAT",  "Direct"};

enum class Protocol : uint8_t { kLl, kLl128, kSimple };
inline constexpr std::array<std::string_view, 3> kProtocolNames = {"LL", "LL128", "Simple"};

inline std::string_view NameOf(Algorithm algorithm) { return kAlgorithmNames[static_cast<size_t>(algorithm)]; }
inline std::string_view NameOf(Protocol protocol) { return kProtocolNames[static_cast<size_t>(protocol)]; }

struct Choice {
  Algorithm algorithm = Algorithm::kRing;
  Protocol protocol = Protocol::kSimple;
  uint8_t channels = 0;  // 0 if NCCL chose nothing
};

}  // namespace orrery::cluster::nccl
