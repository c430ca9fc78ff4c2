// Chooses an algorithm and a protocol as NCCL does: each pair gets a latency and a rate, and the quickest runs.
#pragma once

#include <array>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/cluster/nccl/communicator.h"
#include "engine/cluster/nccl/load.h"
#include "engine/cluster/nccl/settings.h"

namespace orrery::cluster::nccl {

// All that the time of one function depends on, in one group.
struct Profile {
  Shape shape;
  std::array<std::optional<Load>, kAlgorithmNames.size()> loads;  // of the algorithms that may run it

  auto operator<=>(const Profile&) const = default;
};

// A call takes `transfer_ns`, and then `tail_ns`. A network that carries its streams finds the former itself.
struct Timing {
  Choice choice;
  double wire_bytes = 0;  // the size, with the protocol's flags
  double transfer_ns = 0;
  double tail_ns = 0;  // at least a round trip
  // The transfer if only the kernel and the GPUs' own links held it back. No stream is done sooner.
  double pace_ns = 0;
  Load load;
};

// Whether the hardware and the settings let `algorithm` run `function` in a group of two or more.
bool CanRun(Algorithm algorithm, Function function, const Shape& shape, DomainWiring wiring, const Settings& settings);

// The steps of a ring, each of which moves one rank's share of the size.
uint32_t RingSteps(Function function, uint32_t ranks);

// The time of a call that moves nothing. Of `load` it reads only the paths.
double LatencyNs(Function function, Algorithm algorithm, Protocol protocol, const Shape& shape, const Load& load,
                 DomainWiring wiring, const Settings& settings);

// Like NCCL, it does not know of slow links when it chooses. Fails if the settings bar all that could run.
absl::StatusOr<Timing> Tune(Function function, double size, const Profile& profile, DomainWiring wiring,
                            const Settings& settings);

}  // namespace orrery::cluster::nccl
