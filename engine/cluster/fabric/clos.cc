#include "engine/cluster/fabric/clos.h"

#include <cmath>

#include "absl/log/absl_check.h"
#include "base/status.h"
#include "engine/cluster/fabric/generators.h"

namespace orrery::cluster {

namespace {

constexpr uint32_t kUsualRadix = 64;

// Settles the levels and the leaves for clos.radix. A `levels` or `leaf_hosts` of 0 is free to choose.
bool Fits(Clos& clos, uint32_t levels, uint32_t leaf_hosts, double oversubscription) {
  clos.leaf_hosts = leaf_hosts > 0 ? leaf_hosts : clos.radix / 2;
  clos.leaf_uplinks = static_cast<uint32_t>(std::ceil(clos.leaf_hosts / oversubscription));
  clos.levels = levels > 0 ? levels : clos.leaf_count() <= clos.radix ? 2 : 3;
  const uint32_t most_leaves = clos.levels == 2 ? clos.radix : clos.radix * (clos.radix / 2);
  return clos.leaf_hosts + clos.leaf_uplinks <= clos.radix && clos.leaf_count() <= most_leaves;
}

}  // namespace

absl::StatusOr<ClosOptions> TakeClosOptions(Spec& spec) {
  ClosOptions options;
  ASSIGN_OR_RETURN(options.uplink, spec.TakeLink("", {}));
  ASSIGN_OR_RETURN(options.host_link, spec.TakeLink("host-", options.uplink));
  ASSIGN_OR_RETURN(options.radix, spec.TakeWhole("radix", 0, 2, kLargestRadix));
  ASSIGN_OR_RETURN(options.levels, spec.TakeWhole("levels", 0, 2, 3));
  ASSIGN_OR_RETURN(options.leaf_hosts, spec.TakeWhole("leaf", 0, 1, kLargestRadix));
  ASSIGN_OR_RETURN(options.oversubscription, spec.TakeRatio("oversub"));
  ASSIGN_OR_RETURN(options.adaptive, spec.TakeAdaptive());
  return options;
}

absl::StatusOr<Clos> Clos::Plan(const ClosOptions& options, uint32_t hosts, uint32_t rails) {
  ABSL_CHECK(hosts > 0 && rails > 0 && options.oversubscription >= 1);
  const auto& [host_link, uplink, radix, levels, leaf_hosts, oversubscription, adaptive] = options;
  Clos clos{options, hosts, rails};

  // Without a radix, takes the smallest power of two, and a third level only where 64 ports do not do with two.
  clos.radix = radix > 0 ? radix : 4;
  while (
      !Fits(clos, levels == 0 && radix == 0 && clos.radix < kUsualRadix ? 2 : levels, leaf_hosts, oversubscription)) {
    if (radix > 0 || clos.radix == kLargestRadix) {
      return BadInput(hosts, " hosts do not fit in ", clos.levels, " levels of switches with ", clos.radix,
                      " ports, where a leaf has ", clos.leaf_hosts, " hosts and ", clos.leaf_uplinks,
                      " uplinks; raise radix or levels, or change leaf");
    }
    clos.radix *= 2;
  }
  // Keeps the ratio exact where it does not divide the hosts of a leaf.
  clos.uplink.bits_per_second *= clos.leaf_hosts / (oversubscription * clos.leaf_uplinks);
  return clos;
}

void Clos::Build(Fabric& fabric, NodeId first_host) const {
  fabric.adaptive = adaptive;
  fabric.cables.reserve(fabric.cables.size() + hosts + size_t{levels - 1} * leaf_count() * leaf_uplinks);
  const NodeId leaves = AddSwitches(fabric, leaf_count());
  const uint32_t rail_leaves = leaf_count() / rails;
  for (NodeId host = 0; host < hosts; ++host) {
    Connect(fabric, first_host + host, leaves + host % rails * rail_leaves + host / rails / leaf_hosts, host_link);
  }

  // Each leaf joins every spine of its pod; two levels make one pod.
  const uint32_t pods = (leaf_count() + pod_leaves() - 1) / pod_leaves();
  const NodeId spines = AddSwitches(fabric, pods * leaf_uplinks);
  for (uint32_t leaf = 0; leaf < leaf_count(); ++leaf) {
    const NodeId pod_spines = spines + leaf / pod_leaves() * leaf_uplinks;
    for (uint32_t i = 0; i < leaf_uplinks; ++i) Connect(fabric, leaves + leaf, pod_spines + i, uplink);
  }
  if (levels == 2) return;

  // The i-th spines of all pods share a plane of cores, with as many links up as down.
  const NodeId cores = AddSwitches(fabric, leaf_uplinks * pod_leaves());
  for (uint32_t spine = 0; spine < pods * leaf_uplinks; ++spine) {
    const NodeId plane = cores + spine % leaf_uplinks * pod_leaves();
    for (uint32_t i = 0; i < pod_leaves(); ++i) Connect(fabric, spines + spine, plane + i, uplink);
  }
}

}  // namespace orrery::cluster
