// Communicator groups, as a groups file or a trace's METADATA node defines them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::cluster {

struct GroupDefinition {
  std::string source;         // the file, for messages
  std::vector<Rank> members;  // distinct, in ring order; empty means all ranks
  std::string description;
};

using GroupDefinitions = std::map<std::string, GroupDefinition>;

// {"1": [0, 1, 2, 3], "2": [4, 5, 6, 7]}
absl::StatusOr<GroupDefinitions> ParseGroupsFile(std::string_view file, std::string_view text);

// Adds the groups in the `inputs.values` of a METADATA node. Values that describe anything else add none.
absl::Status AddMetadataGroups(std::string_view file, std::string_view values, GroupDefinitions& groups);

}  // namespace orrery::cluster
