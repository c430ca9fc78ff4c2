// The steps of ResolveScenario(), in the order in which it takes them. Each fills in its part of `out`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/config/logical_topology.h"
#include "engine/cluster/config/ns3_config.h"
#include "engine/cluster/resolve/resolve.h"
#include "engine/cluster/workload/chakra_reader.h"

namespace orrery::cluster {

inline constexpr double kLargestFactor = 1e6;  // of a scale or a slowdown

// The network and its logical dimensions as given, before the size of the world is known.
struct GivenNetwork {
  // How many ranks it holds; 0 if neither a network nor explicit dimensions are given.
  uint32_t size() const;

  // The product of the dimensions that --topo or the YAML states; 0 if neither does.
  uint32_t stated_world() const;

  std::optional<Fabric> fabric;
  std::vector<NetworkDimension> grid;
  std::optional<LogicalTopology> logical;
  Ns3Config config = Ns3Config::WithoutFile();
};

// network.cc
absl::StatusOr<GivenNetwork> ReadNetwork(const v1::SimulateRequest& request, FileSource& files, Warnings& warnings);

// workload.cc
absl::StatusOr<ChakraOptions> ReadChakraOptions(const v1::SimulateRequest& request, const JobContext& context);
absl::Status ResolveWorkload(const v1::SimulateRequest& request, const GivenNetwork& network, const JobContext& context,
                             Supplied& supplied, Resolved& out);

// network.cc: moves the fabric or the grid into the scenario.
absl::Status FitNetwork(const v1::SimulateRequest& request, GivenNetwork& network, Resolved& out);

// backend.cc
absl::Status ResolveBackend(const v1::SimulateRequest& request, Ns3Config config, Resolved& out);

// packets.cc
absl::Status ResolvePackets(const v1::SimulateRequest& request, const Ns3Config& config, Resolved& out);

// policy.cc
absl::Status ResolvePolicy(const v1::SimulateRequest& request, const JobContext& context, Resolved& out);

// operations.cc: checks that the cluster can run what the workload holds.
absl::Status CheckOperations(const v1::SimulateRequest& request, Resolved& out);

// settings.cc
void DescribeSettings(const v1::SimulateRequest& request, const Supplied& supplied, Resolved& out);

// The files behind a path that is written inside another input; none if the request lacks them. Warns if they
// are not at that path, neither from the working directory nor from the folder of the input.
std::vector<const v1::InputFile*> FilesBehind(const v1::SimulateRequest& request, std::string_view named_in,
                                              std::string_view path, Warnings& warnings);

}  // namespace orrery::cluster
