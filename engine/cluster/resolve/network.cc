#include <algorithm>
#include <numeric>
#include <set>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/config/network_yaml.h"
#include "engine/cluster/fabric/generate.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/cluster/fabric/load.h"
#include "engine/cluster/fabric/reach.h"
#include "engine/cluster/fabric/topology_text.h"
#include "engine/cluster/resolve/steps.h"
#include "engine/document/scalars.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {
namespace {

absl::StatusOr<Fabric> FabricOfConfig(const v1::SimulateRequest& request, const Ns3Config& config, FileSource& files,
                                      Warnings& warnings) {
  constexpr std::string_view kRemedy = "; give a file, or a spec such as switch:8, to --phys-topo";
  const std::string path = config.Text("TOPOLOGY_FILE");
  if (path.empty()) return BadInput(request.network().name(), ": names no TOPOLOGY_FILE", kRemedy);
  const std::vector<const v1::InputFile*> found = FilesBehind(request, request.network().name(), path, warnings);
  if (found.empty()) {
    return BadInput(request.network().name(), ": its TOPOLOGY_FILE '", path, "' was not found", kRemedy);
  }
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, *found[0]));
  return ParseTopologyText(found[0]->name(), text, warnings);
}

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

absl::Status ResolveDimensions(const v1::SimulateRequest& request, const GivenNetwork& network, Resolved& out) {
  const uint32_t world = out.scenario.workload.world();
  LogicalTopology logical = network.logical.value_or(LogicalTopology{.label = "auto1d"});
  if (!network.logical && !network.grid.empty()) {
    logical.source = request.network().name();
    logical.sizes = SizesOf(network.grid);
  } else if (!network.logical && network.fabric->rank_capacity() == world) {
    logical.sizes = network.fabric->natural_dimensions;
  }
  const std::vector<uint32_t> sizes = logical.SizesFor(world);
  ASSIGN_OR_RETURN(const uint32_t product, PointCount(sizes));
  if (product != world) {
    return BadInput(logical.source, ": the dimensions ", ShapeText(sizes), " make ", Counted(product, "rank"),
                    ", but the workload has ", world,
                    product > world ? "; add the missing ranks' files, or expand it with --virtual-world" : "");
  }
  if (!network.logical && sizes.size() > 1) logical.label = "dims";
  out.topo_desc = logical.label.starts_with("file_") ? logical.label : logical.label + "_" + ShapeText(sizes);
  out.scenario.logical_dimensions = sizes;
  out.config_files.emplace_back("logical_topology.json", WriteLogicalTopologyFile(sizes));
  return absl::OkStatus();
}

absl::Status ResolveSlowLinks(const v1::SimulateRequest& request, Scenario& scenario) {
  std::set<std::pair<NodeId, NodeId>> seen;
  for (const v1::SlowLink& slow : request.slow_links()) {
    const std::string name = absl::StrCat("slow link ", slow.a(), "-", slow.b());
    const NodeId low = std::min(slow.a(), slow.b());
    const NodeId high = std::max(slow.a(), slow.b());
    if (low == high) return BadInput(name, " joins a node to itself");
    if (scenario.fabric && high >= scenario.fabric->node_count()) {
      return BadInput(name, ": ", scenario.fabric->source, " has nodes 0 to ", scenario.fabric->node_count() - 1);
    }
    if (!scenario.fabric && low >= scenario.workload.world()) {
      return BadInput(name, ": one end must be a rank, from 0 to ", scenario.workload.world() - 1);
    }
    if (!seen.emplace(low, high).second) return BadInput(name, " is given twice");
    RETURN_IF_ERROR(At(name + ": the factor", CheckRange(slow.factor(), 1 / kLargestFactor, kLargestFactor).status()));
    scenario.slow_links.push_back({slow.a(), slow.b(), slow.factor()});
  }
  return absl::OkStatus();
}

}  // namespace

uint32_t GivenNetwork::size() const {
  if (fabric) return std::max(fabric->rank_capacity(), 1U);
  return grid.empty() ? stated_world() : *PointCount(SizesOf(grid));
}

uint32_t GivenNetwork::stated_world() const {
  if (logical && !logical->sizes.empty()) return *PointCount(logical->sizes);
  return grid.empty() ? 0 : *PointCount(SizesOf(grid));
}

absl::StatusOr<GivenNetwork> ReadNetwork(const v1::SimulateRequest& request, FileSource& files, Warnings& warnings) {
  GivenNetwork network;
  if (request.has_topo_file()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, request.topo_file()));
    ASSIGN_OR_RETURN(network.logical, ParseLogicalTopologyFile(request.topo_file().name(), text));
  } else if (!request.topo().empty()) {
    ASSIGN_OR_RETURN(network.logical, ParseTopoFlag(request.topo()));
  }
  if (request.fabric().source_case() != v1::FabricSource::SOURCE_NOT_SET) {
    ASSIGN_OR_RETURN(network.fabric, LoadFabric(request.fabric(), files, warnings));
  }
  if (!request.has_network()) return network;

  const std::string& file = request.network().name();
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, request.network()));
  if (LooksLikeNetworkYaml(text)) {
    ASSIGN_OR_RETURN(network.grid, ParseNetworkYaml(file, text));
    if (network.fabric) warnings.Add(network.fabric->source, " replaces the links that ", file, " describes");
    return network;
  }
  ASSIGN_OR_RETURN(network.config, Ns3Config::Parse(file, text, warnings));
  if (!network.fabric) {
    ASSIGN_OR_RETURN(network.fabric, FabricOfConfig(request, network.config, files, warnings));
  }
  return network;
}

absl::Status FitNetwork(const v1::SimulateRequest& request, GivenNetwork& network, Resolved& out) {
  const uint32_t world = out.scenario.workload.world();
  if (!network.fabric && network.grid.empty()) {
    ASSIGN_OR_RETURN(network.fabric, GenerateFabric(absl::StrCat("switch:", world, ",bw=400Gbps,lat=1us")));
    if (!out.scenario.measured)
      out.warnings.Add("no network is given, so all ranks share one switch, with links of 400Gbps and 1us");
  }
  RETURN_IF_ERROR(ResolveDimensions(request, network, out));
  if (network.fabric) {
    RETURN_IF_ERROR(CheckFabric(*network.fabric, world, out.warnings));
    out.scenario.fabric = std::move(network.fabric);
  } else if (network.size() == world) {
    out.scenario.grid = std::move(network.grid);
  } else {
    return BadInput(request.network().name(), " describes ", Counted(network.size(), "rank"), ", but the workload has ",
                    world);
  }
  return ResolveSlowLinks(request, out.scenario);
}

}  // namespace orrery::cluster
