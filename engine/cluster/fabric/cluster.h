// A machine as its buyer describes it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "engine/cluster/fabric/clos.h"
#include "engine/cluster/fabric/fabric.h"

namespace orrery::cluster {

struct Cluster {
  std::string name;
  uint32_t host_gpus = 8;
  Domain domain = {.gpus = 8};  // whole hosts
  LinkType link;                // of one GPU, inside its domain
  // The tiers of the network. Its `host_link` is one GPU's share of the NICs of its host.
  ClosOptions network;
};

// As many hosts as `gpus` fill. The i-th GPUs of all hosts form a rail, except on PCIe, where a host has one uplink.
absl::StatusOr<Fabric> FabricOf(const Cluster& cluster, uint32_t gpus);

}  // namespace orrery::cluster
