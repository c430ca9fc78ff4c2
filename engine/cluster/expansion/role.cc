#include "engine/cluster/expansion/role.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace orrery::cluster {

std::string_view NameOf(GroupRole role) {
  constexpr std::array<std::string_view, 10> kNames = {"data",     "expert data", "tensor", "context", "expert",
                                                       "pipeline", "embedding",   "model",  "other",   "undecided"};
  return kNames[static_cast<size_t>(role)];
}

std::optional<GroupRole> RoleInWords(std::string_view text) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::ByAnyChar("_-. :/+0123456789"), absl::SkipEmpty());
  const auto has = [&](std::initializer_list<std::string_view> any) {
    return std::ranges::find_first_of(words, any) != words.end();
  };
  const bool tensor = has({"tensor", "tp", "etp"});
  const bool expert = has({"expert", "experts", "ep"});
  const bool pipeline = has({"pipeline", "pipe", "pp"});
  if (has({"edp", "efsdp"})) return GroupRole::kExpertData;
  if (has({"data", "dp", "ddp", "fsdp", "hsdp", "replicate", "shard", "batch"})) {
    return tensor || pipeline ? GroupRole::kOther : expert ? GroupRole::kExpertData : GroupRole::kData;
  }
  if (has({"embedding"})) return GroupRole::kEmbedding;
  if (pipeline) return tensor || expert ? GroupRole::kModel : GroupRole::kPipeline;
  if (tensor) return GroupRole::kTensor;
  if (expert) return GroupRole::kExpert;
  if (has({"context", "cp", "ulysses"})) return GroupRole::kContext;
  if (has({"model", "mp"})) return GroupRole::kModel;
  return std::nullopt;
}

}  // namespace orrery::cluster
