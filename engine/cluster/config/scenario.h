// A workload on a machine, with every default filled in and every part checked against the others. A simulation never
// changes it; a what-if or a fit makes a changed copy, which shares the graphs.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/cluster/config/collective_model.h"
#include "engine/cluster/config/conventions.h"
#include "engine/cluster/config/remote_memory.h"
#include "engine/cluster/config/system.h"
#include "engine/cluster/config/transport.h"
#include "engine/cluster/fabric/dimension.h"
#include "engine/cluster/fabric/fabric.h"
#include "engine/cluster/nccl/settings.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::cluster {

// In order of detail.
enum class Backend : uint8_t { kAnalytical, kFlow, kPacket };

inline constexpr std::array<std::string_view, 3> kBackendNames = {"analytical", "flow", "packet"};

inline std::string_view BackendName(Backend backend) { return kBackendNames[static_cast<size_t>(backend)]; }

struct SlowLink {
  NodeId a = 0;
  NodeId b = 0;
  double factor = 1;  // divides the rate, in both directions
};

struct Scenario {
  Workload workload;  // with message sizes already scaled
  uint32_t steps = 1;
  double compute_scale = 1;           // multiplies device compute times
  std::vector<double> rank_slowdown;  // by rank, or empty; multiplies device and host compute times

  System system;
  Conventions conventions;
  // If set, collectives run as NCCL runs them, and not by dimension. The fabric then knows its domains.
  std::optional<nccl::Settings> nccl;
  RemoteMemory remote_memory;
  std::vector<uint32_t> logical_dimensions;  // their product is the world size

  // The network is a fabric if there is one, else a grid with one rank at each point.
  std::optional<Fabric> fabric;
  std::vector<NetworkDimension> grid;
  std::vector<SlowLink> slow_links;
  Transport transport;
  // If set, it times all communication, and no message crosses the links above.
  std::shared_ptr<const CollectiveModel> measured;

  Backend backend = Backend::kAnalytical;
  bool congestion_aware = false;
  bool shortcuts = true;
  bool queue_history = true;  // the packet network keeps one
  uint32_t seed = 0;          // of ECMP's hashes and the packet network's random draws; 0 gives ns-3's hashes
};

// Joins the twin switches that the scenario's traffic is spread over, and moves its slow links to the trunks. Packets
// are sprayed over the real switches instead. Fails if a slow link does not exist.
absl::StatusOr<Scenario> WithTrunks(Scenario scenario);

// Another draw of what nobody controls in a real cluster: the seed, and the last nanoseconds of each link's latency,
// which break the perfect step of ranks. Seed 0 changes nothing.
Scenario Redrawn(Scenario scenario, uint32_t seed);

}  // namespace orrery::cluster
