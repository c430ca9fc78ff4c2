// These figures are fitted to the nccl-tests results that docs/collectives.md lists, each held near a starting value:
// NCCL 2.30.7's own (src/graph/tuning.cc), or a round one where NCCL has none. PAT ran in none of those results and
// keeps NCCL's figures. Nor did AMD's sends; and its network factor is a round value.
#include "engine/cluster/nccl/generation.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::cluster::nccl {
namespace {

constexpr Generation kGenerations[] = {
    {.name = "ampere",
     .gpus = "A100 A800 A30 A40 L40 RTX",
     .channels = 24,
     .launch_us = {8.2, 25, 21},
     .hop_us = {0.33, 1.2, 3.7},
     .ll_rate = 3.9,
     .ll128_rate = 13,
     .copy_rate = 400,
     .tree_efficiency = 0.86,
     .send_ll_us = 10,
     .send_us = 16,
     .send_ll_rate = 6.3,
     .send_efficiency = 0.91,
     .send_copy_rate = 790,
     .network_factor = 0.94},
    {.name = "hopper",
     .gpus = "H100 H200 H800 H20",
     .channels = 24,
     .launch_us = {4.6, 10, 10},
     .hop_us = {0.2, 1.9, 3.8},
     .ll_rate = 6.6,
     .ll128_rate = 15,
     .copy_rate = 620,
     .tree_efficiency = 0.73,
     .nvls_efficiency = 0.83,
     .nvls_us = 20,
     .send_ll_us = 5.7,
     .send_us = 11,
     .send_ll_rate = 8.5,
     .send_efficiency = 0.89,
     .send_copy_rate = 1900},
    {.name = "blackwell",
     .gpus = "B100 B200 B300",
     .channels = 32,
     .launch_us = {8.3, 17, 14},
     .hop_us = {0.51, 2.2, 4},
     .ll_rate = 8.4,
     .ll128_rate = 16,
     .copy_rate = 1100,
     .tree_efficiency = 0.72,
     .nvls_efficiency = 0.59,
     .nvls_us = 23,
     .send_ll_us = 9,
     .send_us = 14,
     .send_ll_rate = 9.3,
     .send_efficiency = 0.95,
     .send_copy_rate = 730},
    {.name = "cdna3",
     .gpus = "MI300 MI325",
     .channels = 56,
     .launch_us = {4.4, 14, 8.2},
     .hop_us = {0.099, 1.4, 2.8},
     .ll_rate = 4.3,
     .ll128_rate = 12,
     .copy_rate = 1500,
     .tree_efficiency = 0.8,
     .send_ll_us = 11,
     .send_us = 15,
     .send_ll_rate = 2,
     .send_efficiency = 1,
     .send_copy_rate = 1500,
     .network_factor = 1.5},
};

constexpr NetworkCosts kNetwork = {.ring_hop_us = {2.7, 5.3, 13},
                                   .tree_hop_us = {6.6, 7.8, 14},
                                   .post_us = {1, 1, 2.2},
                                   .nvls_hop_us = 24,
                                   .nvls_rank_us = 1.2,
                                   .pat_rank_us = 2.8,
                                   .send_hop_us = 14,
                                   .send_peer_us = 1.4,
                                   .tree_efficiency = 0.97,
                                   .pat_efficiency = 0.75};

constexpr Exponents kExponents = {.ring = 0.94, .network_ring = 0.69, .tree = 0.67, .nvls = 0.71, .direct = 0.73};

}  // namespace

absl::StatusOr<Constants> FindConstants(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Generation& generation : kGenerations) {
    bool matches = FoldedName(name) == generation.name;
    for (const std::string_view gpu : absl::StrSplit(generation.gpus, ' ')) {
      matches |= absl::StrContainsIgnoreCase(name, gpu);
    }
    if (matches) return Constants{generation, kNetwork, kExponents};
    names.push_back(generation.name);
  }
  return BadInput(Quoted(name), " is not one of ", absl::StrJoin(names, ", "));
}

Constants DefaultConstants() { return *FindConstants("hopper"); }

}  // namespace orrery::cluster::nccl
