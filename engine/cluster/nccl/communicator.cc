#include "engine/cluster/nccl/communicator.h"

#include <algorithm>

#include "absl/log/absl_check.h"

namespace orrery::cluster::nccl {

Communicator::Communicator(std::span<const Rank> members, Domain domain)
    : ranks_(members.begin(), members.end()), wiring_(domain.wiring) {
  ABSL_CHECK(!members.empty() && domain.gpus > 0);
  root_ = members.front();
  if (!std::ranges::is_sorted(ranks_)) std::ranges::sort(ranks_);
  const auto count = static_cast<uint32_t>(ranks_.size());
  for (uint32_t i = 0; i < count; ++i) {
    if (i == 0 || ranks_[i] / domain.gpus != ranks_[i - 1] / domain.gpus) starts_.push_back(i);
  }
  shape_ = {.ranks = count, .domains = static_cast<uint32_t>(starts_.size()), .fewest = count};
  starts_.push_back(count);
  for (uint32_t index = 0; index < shape_.domains; ++index) {
    shape_.fewest = std::min(shape_.fewest, starts_[index + 1] - starts_[index]);
    shape_.most = std::max(shape_.most, starts_[index + 1] - starts_[index]);
  }
}

}  // namespace orrery::cluster::nccl
