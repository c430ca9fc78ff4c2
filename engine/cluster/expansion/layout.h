// Finds how the ranks of a recorded workload share its work: which groups are alike, and what each kind is for.
#pragma once

#include <string>
#include <vector>

#include "engine/cluster/expansion/usage.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::cluster {

// Groups of one role and shape. Sends and receives form one too, which has no groups unless they are pairs.
struct Family {
  GroupRole role = GroupRole::kOther;
  std::string name;
  std::string evidence;
  std::vector<GroupId> groups;
  uint32_t size = 0;
  uint32_t count = 0;
  // The least divisor of the world such that each group lies within one block of that many ranks.
  uint32_t period = 0;
  bool described = false;
  bool carries_tensors = false;
  bool reduces = false;
  bool shards = false;
};

struct RankLayout {
  std::vector<Family> families;                // by period
  std::vector<std::vector<GroupUsage>> usage;  // by graph and role
  bool has_experts = false;
};

RankLayout FindLayout(const Workload& workload);

}  // namespace orrery::cluster
