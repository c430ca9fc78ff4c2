// The steps of Resolve(), in the order in which it takes them. Each fills in its part of `out`.
#pragma once

#include "engine/simulate/resolve.h"

namespace orrery::simulate {

// links.cc
absl::Status ResolveLinks(Resolved& out);
// policy.cc
absl::Status ResolvePolicy(Resolved& out);
// transport.cc
absl::Status ResolveTransport(Resolved& out);
// operations.cc: checks that the cluster can run what the workload holds.
absl::Status CheckOperations(Resolved& out);

}  // namespace orrery::simulate
