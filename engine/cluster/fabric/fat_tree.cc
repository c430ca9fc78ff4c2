// Consecutive hosts share a leaf, and consecutive leaves a pod.
#include "base/status.h"
#include "engine/cluster/fabric/generators.h"

namespace orrery::cluster {

absl::StatusOr<Fabric> GenerateFatTree(Spec& spec) {
  ASSIGN_OR_RETURN(const uint32_t hosts, spec.HostCount());
  ASSIGN_OR_RETURN(const ClosOptions options, TakeClosOptions(spec));
  ASSIGN_OR_RETURN(const Clos clos, Clos::Plan(options, hosts, 1));
  Fabric fabric = HostsOnly(hosts);
  clos.Build(fabric);

  // A tier is a dimension if its parts are all full.
  uint32_t rest = hosts;
  for (const uint32_t tier : {clos.leaf_hosts, clos.pod_leaves()}) {
    if (rest % tier != 0 || rest == tier) break;
    if (tier > 1) fabric.natural_dimensions.push_back(tier);
    rest /= tier;
  }
  fabric.natural_dimensions.push_back(rest);
  return fabric;
}

}  // namespace orrery::cluster
