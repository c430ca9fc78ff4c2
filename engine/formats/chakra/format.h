// The numbers of the Chakra format. Its messages are in proto/chakra/v1/trace.proto.
#pragma once

#include <array>
#include <cstdint>

#include "engine/cluster/workload/collective_kind.h"

namespace orrery::cluster {

enum class ChakraNodeType : int32_t { kInvalid, kMetadata, kLoad, kStore, kCompute, kSend, kReceive, kCollective };

// By the attribute comm_type. The second reduce-scatter is REDUCE_SCATTER_BLOCK.
inline constexpr std::array kChakraCollectives = {CollectiveKind::kAllReduce,     CollectiveKind::kReduce,
                                                  CollectiveKind::kAllGather,     CollectiveKind::kGather,
                                                  CollectiveKind::kScatter,       CollectiveKind::kBroadcast,
                                                  CollectiveKind::kAllToAll,      CollectiveKind::kReduceScatter,
                                                  CollectiveKind::kReduceScatter, CollectiveKind::kBarrier};

inline constexpr int32_t kChakraBarrier = 9;
inline constexpr int32_t kChakraTagModulus = 500'000'000;

}  // namespace orrery::cluster
