// What a group of ranks is for, and the words that frameworks have for it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace orrery::cluster {

enum class GroupRole : uint8_t {
  kData,
  kExpertData,
  kTensor,
  kContext,
  kExpert,
  kPipeline,
  kEmbedding,
  kModel,  // the ranks of one replica
  kOther,  // for losses, norms and barriers
  kUndecided,
};

std::string_view NameOf(GroupRole role);

// Whether the members are replicas of each other.
constexpr bool JoinsReplicas(GroupRole role) { return role == GroupRole::kData || role == GroupRole::kExpertData; }

// From a description or name such as "DATA_PARALLEL_GROUP_WITH_CP", "mesh_dp_shard" or "tp0". Nothing if it has no
// telling word, as "default_pg" and "undefined" have not.
std::optional<GroupRole> RoleInWords(std::string_view text);

}  // namespace orrery::cluster
