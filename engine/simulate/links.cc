#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/generators.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/cluster/fabric/reach.h"
#include "engine/document/scalars.h"
#include "engine/formats/network_yaml.h"
#include "engine/simulate/resolve_steps.h"

namespace orrery::simulate {
namespace {

absl::Status CheckFabric(const Fabric& fabric, uint32_t world, Warnings& warnings) {
  const uint32_t capacity = fabric.rank_capacity();
  const auto hosts = static_cast<uint32_t>(std::count(fabric.is_switch.begin(), fabric.is_switch.end(), false));
  if (capacity < world) {
    const std::string fault = hosts < world ? "has only " + Counted(hosts, "host")
                                            : absl::StrCat("makes node ", capacity, " a switch; rank r runs on node r");
    return BadInput("the workload has ", Counted(world, "rank"), ", but ", fabric.source, " ", fault);
  }
  if (hosts > world) {
    warnings.Add(fabric.source, " has ", hosts, " GPUs and the workload ", Counted(world, "rank"),
                 ", so the others stay idle");
  }
  std::vector<NodeId> ranks(world);
  std::iota(ranks.begin(), ranks.end(), 0);
  const std::optional<Gap> gap = FindGap(fabric, ranks);
  if (!gap) return absl::OkStatus();
  const std::string fault = absl::StrCat(fabric.source, ": no route joins rank ", gap->from, " and rank ", gap->to);
  if (!gap->bridged_by_hosts) return BadInput(fault, "; the fabric is in separate pieces");
  warnings.Add(fault, ", because hosts do not forward; a message between such ranks will stop the run");
  return absl::OkStatus();
}

absl::Status ResolveDimensions(const NetworkRequest& network, Resolved& out) {
  const uint32_t world = out.scenario.workload.world();
  LogicalTopology logical = network.logical.value_or(LogicalTopology{.label = "auto1d"});
  if (!network.logical && !network.grid.empty()) {
    logical.source = network.file;
    logical.sizes = SizesOf(network.grid);
  } else if (!network.logical && network.fabric && network.fabric->rank_capacity() == world) {
    logical.sizes = network.fabric->natural_dimensions;
  }
  const std::vector<uint32_t> sizes = logical.SizesFor(world);
  ASSIGN_OR_RETURN(const uint32_t product, PointCount(sizes));
  if (product != world) {
    return BadInput(logical.source, ": the dimensions ", ShapeText(sizes), " make ", Counted(product, "rank"),
                    ", but the workload has ", world,
                    product > world ? "; add the missing ranks' files, or expand it with `virtual_world`" : "");
  }
  if (!network.logical && sizes.size() > 1) logical.label = "dims";
  out.topo_desc = logical.label.starts_with("file_") ? logical.label : logical.label + "_" + ShapeText(sizes);
  out.scenario.logical_dimensions = sizes;
  return absl::OkStatus();
}

absl::Status ResolveSlowLinks(const NetworkRequest& network, Scenario& scenario) {
  std::set<std::pair<NodeId, NodeId>> seen;
  for (const SlowLink& slow : network.slow_links) {
    const std::string name = absl::StrCat("slow link ", slow.a, "-", slow.b);
    const NodeId low = std::min(slow.a, slow.b);
    const NodeId high = std::max(slow.a, slow.b);
    if (low == high) return BadInput(name, " joins a node to itself");
    if (scenario.fabric && high >= scenario.fabric->node_count()) {
      return BadInput(name, ": ", scenario.fabric->source, " has nodes 0 to ", scenario.fabric->node_count() - 1);
    }
    if (!scenario.fabric && low >= scenario.workload.world()) {
      return BadInput(name, ": one end must be a rank, from 0 to ", scenario.workload.world() - 1);
    }
    if (!seen.emplace(low, high).second) return BadInput(name, " is given twice");
    RETURN_IF_ERROR(At(name + ": the factor", CheckRange(slow.factor, 1 / kLargestFactor, kLargestFactor).status()));
    scenario.slow_links.push_back(slow);
  }
  return absl::OkStatus();
}

Fabric OneSwitch(uint32_t world) {
  Fabric fabric = HostsOnly(world);
  fabric.source = absl::StrCat("switch:", world, ",bw=400Gbps,lat=1us");
  const NodeId hub = AddSwitches(fabric, 1);
  for (NodeId gpu = 0; gpu < world; ++gpu) Connect(fabric, gpu, hub, {.bits_per_second = 400e9, .delay_ns = 1000});
  return fabric;
}

}  // namespace

absl::Status ResolveLinks(Resolved& out) {
  NetworkRequest& network = out.request.network;
  const uint32_t world = out.scenario.workload.world();
  if (network.kind == NetworkKind::kCluster) {
    const training::Hardware& hardware = *out.request.hardware;
    const uint32_t domain = out.scenario.workload.symmetric ? SegmentOf(hardware, world) : hardware.domain_gpus;
    ASSIGN_OR_RETURN(network.fabric, FabricOf(ClusterOf(hardware, domain), world));
  } else if (network.kind == NetworkKind::kOneSwitch) {
    network.fabric = OneSwitch(world);
    out.warnings.Add("no network is given, so all ranks share one switch, with links of 400Gbps and 1us");
  }
  RETURN_IF_ERROR(ResolveDimensions(network, out));
  if (network.is_measured()) return absl::OkStatus();
  if (network.fabric) {
    if (network.kind == NetworkKind::kDescribed) RETURN_IF_ERROR(CheckFabric(*network.fabric, world, out.warnings));
    out.scenario.fabric = std::exchange(network.fabric, std::nullopt);
  } else if (network.size() == world) {
    out.scenario.grid = std::exchange(network.grid, {});
  } else {
    return BadInput(network.file, " describes ", Counted(network.size(), "rank"), ", but the workload has ", world);
  }
  return ResolveSlowLinks(network, out.scenario);
}

}  // namespace orrery::simulate
