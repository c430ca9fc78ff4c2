// Islands of GPUs on an NVLink switch each. The i-th GPUs of all islands form rail i, which has leaves of its own in
// a fat-tree.
#include "base/status.h"
#include "engine/cluster/fabric/generators.h"

namespace orrery::cluster {

absl::StatusOr<Fabric> GenerateRail(Spec& spec) {
  constexpr uint32_t kUsualIsland = 8;
  constexpr uint32_t kLargestIsland = 1024;
  constexpr LinkType kNvLink = {.bits_per_second = 3600e9, .delay_ns = kNvLinkDelayNs};
  ASSIGN_OR_RETURN(const uint32_t hosts, spec.HostCount());
  ASSIGN_OR_RETURN(const uint32_t island, spec.TakeWhole("island", kUsualIsland, 2, kLargestIsland));
  if (hosts % island != 0) return BadInput(hosts, " hosts do not make whole islands of ", island, "; set island=");
  ASSIGN_OR_RETURN(const LinkType nvlink, spec.TakeLink("nvlink-", kNvLink));
  ASSIGN_OR_RETURN(const ClosOptions options, TakeClosOptions(spec));
  ASSIGN_OR_RETURN(const Clos clos, Clos::Plan(options, hosts, island));
  Fabric fabric = Domains(hosts, {.gpus = island}, nvlink);
  clos.Build(fabric);
  return fabric;
}

}  // namespace orrery::cluster
