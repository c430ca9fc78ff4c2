#include "engine/cluster/fabric/cluster.h"

#include <algorithm>

#include "absl/log/absl_check.h"
#include "base/status.h"
#include "engine/cluster/fabric/generators.h"

namespace orrery::cluster {

Fabric Domains(uint32_t gpus, Domain domain, LinkType link) {
  Fabric fabric = HostsOnly(gpus);
  fabric.domain = domain;
  fabric.natural_dimensions = {gpus};
  if (domain.gpus > 1 && gpus > domain.gpus && gpus % domain.gpus == 0) {
    fabric.natural_dimensions = {domain.gpus, gpus / domain.gpus};
  }
  if (domain.wiring == DomainWiring::kMesh) {
    link.bits_per_second /= std::max(domain.gpus - 1, 1U);
    link.delay_ns *= 2;  // one cable does the work of two
    for (NodeId gpu = 0; gpu < gpus; ++gpu) {
      for (NodeId peer = gpu - gpu % domain.gpus; peer < gpu; ++peer) Connect(fabric, peer, gpu, link);
    }
  } else if (domain.gpus > 1 || domain.wiring == DomainWiring::kPcie) {
    fabric.cables.reserve(gpus);
    const NodeId hubs = AddSwitches(fabric, (gpus - 1) / domain.gpus + 1);
    for (NodeId gpu = 0; gpu < gpus; ++gpu) Connect(fabric, gpu, hubs + gpu / domain.gpus, link);
  }
  return fabric;
}

absl::StatusOr<Fabric> FabricOf(const Cluster& cluster, uint32_t gpus) {
  const Domain& domain = cluster.domain;
  ABSL_CHECK(gpus > 0 && domain.gpus > 0 && domain.gpus % cluster.host_gpus == 0);
  if (domain.wiring == DomainWiring::kMesh && uint64_t{gpus} * std::min(gpus, domain.gpus) / 2 > kMostCables) {
    return OverLimit(cluster.name, ": a fabric may have at most ", kMostCables, " links");
  }
  Fabric fabric = Domains(gpus, domain, cluster.link);
  fabric.source = cluster.name;
  if (gpus <= domain.gpus) return fabric;

  ClosOptions network = cluster.network;
  const bool pcie = domain.wiring == DomainWiring::kPcie;
  if (pcie) {
    network.host_link.bits_per_second *= domain.gpus;
    network.uplink.bits_per_second *= domain.gpus;
  }
  ASSIGN_OR_RETURN(const Clos clos, At(cluster.name, pcie ? Clos::Plan(network, fabric.node_count() - gpus, 1)
                                                          : Clos::Plan(network, gpus, cluster.host_gpus)));
  clos.Build(fabric, pcie ? gpus : 0);
  return fabric;
}

}  // namespace orrery::cluster
