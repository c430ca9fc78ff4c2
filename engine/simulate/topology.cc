#include "engine/simulate/topology.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include "base/status.h"
#include "engine/cluster/fabric/reach.h"
#include "engine/formats/fabric_source.h"
#include "engine/formats/topology_text.h"

namespace orrery::simulate {
namespace {

using cluster::Cable;
using cluster::Fabric;
using cluster::Gap;
using cluster::NodeId;

void AddLinkClasses(const Fabric& fabric, v1::TopologyResult& result, Warnings& warnings) {
  constexpr size_t kMostClasses = 100;
  constexpr std::array<std::string_view, 3> kKindBySwitchEnds = {"host-host", "host-switch", "switch-switch"};
  using Key = std::tuple<int, double, double>;
  std::map<Key, uint32_t> counts;
  for (const Cable& cable : fabric.cables) {
    ++counts[{fabric.is_switch[cable.a] + fabric.is_switch[cable.b], cable.bits_per_second, cable.delay_ns}];
  }
  std::vector<std::pair<Key, uint32_t>> classes(counts.begin(), counts.end());
  std::ranges::stable_sort(classes, std::greater(), [](const auto& entry) { return entry.second; });
  if (classes.size() > kMostClasses) {
    warnings.Add("only the ", kMostClasses, " largest of ", classes.size(), " classes of links are listed");
    classes.resize(kMostClasses);
  }
  for (const auto& [key, count] : classes) {
    v1::LinkClass& added = *result.add_link_classes();
    added.set_kind(kKindBySwitchEnds[std::get<0>(key)]);
    added.set_bits_per_second(std::get<1>(key));
    added.set_delay_ns(std::get<2>(key));
    added.set_count(count);
  }
}

void AddReach(const Fabric& fabric, const std::vector<NodeId>& hosts, v1::TopologyResult& result, Warnings& warnings) {
  const std::optional<Gap> gap = FindGap(fabric, hosts);
  result.set_connected(!gap);
  if (gap) {
    warnings.Add(fabric.source, ": no route joins host ", gap->from, " and host ", gap->to,
                 gap->bridged_by_hosts ? ", because hosts do not forward" : "; the fabric is in separate pieces");
  } else {
    result.set_diameter_hops(Diameter(fabric, hosts).value_or(0));
  }
  if (const uint32_t capacity = fabric.rank_capacity(); capacity < hosts.size()) {
    warnings.Add(fabric.source, ": rank r runs on node r, and node ", capacity, " is a switch, so only ", capacity,
                 " of the ", hosts.size(), " hosts can run a rank");
  }
}

}  // namespace

absl::StatusOr<v1::TopologyResult> DescribeTopology(const v1::TopologyRequest& request, const JobContext& context) {
  Warnings warnings;
  ASSIGN_OR_RETURN(const Fabric fabric, cluster::LoadFabric(request.fabric(), context.files, warnings));
  std::vector<NodeId> hosts;
  for (NodeId node = 0; node < fabric.node_count(); ++node) {
    if (!fabric.is_switch[node]) hosts.push_back(node);
  }
  v1::TopologyResult result;
  result.set_source(fabric.source);
  result.set_hosts(hosts.size());
  result.set_switches(fabric.node_count() - hosts.size());
  result.set_links(fabric.cables.size());
  result.set_duplicate_links(fabric.replaced_listings);
  result.mutable_natural_dims()->Assign(fabric.natural_dimensions.begin(), fabric.natural_dimensions.end());
  AddLinkClasses(fabric, result, warnings);
  AddReach(fabric, hosts, result, warnings);
  if (request.write_text() && !fabric.gpu.empty())
    warnings.Add("ns-3's topology text has no place for the GPU's model, so NCCL's times on it will differ");
  warnings.CopyTo(result);
  if (request.write_text()) RETURN_IF_ERROR(context.artifacts.Write("topology.txt", WriteTopologyText(fabric)));
  return result;
}

}  // namespace orrery::simulate
