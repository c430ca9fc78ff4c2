// Reads one rank's Chakra execution trace. docs/inputs.md says how nodes and attributes become operations.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/workload/graph.h"
#include "engine/formats/chakra/groups.h"

namespace orrery::cluster {

inline constexpr Bytes kLargestUnpackedTrace = kGiB;
inline constexpr size_t kMostTraceNodes = 32'000'000;  // in one file, and in all the distinct files of a workload

struct ChakraOptions {
  double cycle_clock_hz = 1e9;
  // Reads the sends that `trace convert` wrote as pairs, which wait for each other as they did in the traced run.
  bool pairs_wait = false;
  std::stop_token stop;
};

// A group, as a file names it.
struct GroupName {
  std::string name;           // "" means all ranks
  std::string description;    // only Orrery's files have one
  std::vector<Rank> members;  // of a pair

  auto operator<=>(const GroupName&) const = default;
};

// The other end of a send or a receive. Chakra's own converter does not give its rank.
struct PeerName {
  std::optional<Rank> rank;
  std::string group;
  std::optional<Rank> index;  // in the group, if the host's annotations say
  bool receives = false;      // what the peer does, if its rank is unknown

  auto operator<=>(const PeerName&) const = default;
};

// Who fills the roles of a graph, in a file's own terms.
struct TraceRoles {
  std::vector<GroupName> groups;
  std::vector<PeerName> peers;
};

// Where the reader had to interpret.
struct TraceNotes {
  uint64_t timed_by_cycles = 0;      // compute nodes
  uint64_t sizeless_host_calls = 0;  // communication nodes on the CPU that became CPU work
  std::string control_fault;         // why ctrl_deps were ignored; empty if they were not
};

struct ChakraTrace {
  Graph graph;  // in ascending id
  TraceRoles roles;
  GroupDefinitions defined_groups;
  TraceNotes notes;
};

// `bytes` are plain or gzip. Errors name `file` and the node.
absl::StatusOr<ChakraTrace> ReadChakra(std::string_view file, std::string_view bytes, const ChakraOptions& options);

}  // namespace orrery::cluster
