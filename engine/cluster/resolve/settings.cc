#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/cluster/config/network_yaml.h"
#include "engine/cluster/config/ns3_transport.h"
#include "engine/cluster/config/remote_memory_file.h"
#include "engine/cluster/config/system_file.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/cluster/resolve/steps.h"
#include "engine/document/scalars.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {
namespace {

using Settings = std::vector<std::pair<std::string, std::string>>;

template <typename... Pieces>
void Add(Settings& settings, std::string_view name, const Pieces&... pieces) {
  settings.emplace_back(name, absl::StrCat(pieces...));
}

std::string_view OnOff(bool on) { return on ? "on" : "off"; }

std::string ListOrNone(const std::vector<std::string>& items) {
  return items.empty() ? "none" : absl::StrJoin(items, ", ");
}

void DescribeWorkload(const v1::SimulateRequest& request, const Supplied& supplied, const Scenario& scenario,
                      Settings& settings) {
  const Workload& workload = scenario.workload;
  if (supplied.workload) {
    Add(settings, "workload", supplied.workload_description);
  } else if (request.has_traces()) {
    const size_t files = std::min<size_t>(request.traces().files_size(), workload.world());
    Add(settings, "workload", Counted(files, "Chakra file"), " from ", request.traces().files(0).name(), ", ",
        Counted(workload.graphs.size(), "distinct graph"));
  } else {
    Add(settings, "workload", NameOf(workload.graphs[0].ops()[0].collective), " of ",
        FormatBytes(request.collective().size_bytes()));
  }
  Add(settings, "ranks", workload.world());
  Add(settings, "groups", "world",
      workload.groups.size() > 1 ? absl::StrCat(" and ", workload.groups.size() - 1, " more") : "");
  Add(settings, "steps", scenario.steps);
  Add(settings, "scaling", SameName(request.scaling(), "strong") ? "strong" : "weak");
  Add(settings, "compute scale", scenario.compute_scale);
  Add(settings, "comm scale", request.has_comm_scale() ? request.comm_scale() : ChakraOptions().comm_scale);
  const double hertz = request.has_cycle_clock_hz() ? request.cycle_clock_hz() : ChakraOptions().cycle_clock_hz;
  Add(settings, "cycle clock", hertz / 1e6, " MHz");
  std::vector<std::string> slow;
  for (const v1::SlowRank& rank : request.slow_ranks())
    slow.push_back(absl::StrCat(rank.rank(), " by ", rank.factor()));
  Add(settings, "slow ranks", ListOrNone(slow));
}

void DescribePackets(const Transport& transport, Settings& settings) {
  const Switching& switching = transport.switching;
  Add(settings, "rate control", RateControlName(transport.rate_control));
  Add(settings, "switch buffer", FormatBytes(switching.buffer));
  Add(settings, "PFC threshold", switching.dynamic_pfc ? "dynamic" : "static");
  Add(settings, "ECN marking", OnOff(switching.marks_ecn));
  Add(settings, "load balancing", switching.sprays ? "packet spraying" : "ECMP");
}

void DescribeNetwork(const Scenario& scenario, Settings& settings) {
  if (const std::optional<Fabric>& fabric = scenario.fabric) {
    const auto switches = std::count(fabric->is_switch.begin(), fabric->is_switch.end(), true);
    Add(settings, "network", fabric->source, ": ", Counted(fabric->node_count() - switches, "host"), ", ",
        Counted(switches, "switch", "switches"), ", ", Counted(fabric->cables.size(), "link"));
  } else {
    std::vector<std::string> dimensions;
    dimensions.reserve(scenario.grid.size());
    for (const NetworkDimension& d : scenario.grid) {
      dimensions.push_back(absl::StrCat(WiringName(d.wiring), " of ", d.size, " at ", FormatBytes(d.bytes_per_ns * 1e9),
                                        "/s and ", FormatNanos(d.latency_ns)));
    }
    Add(settings, "network", ListOrNone(dimensions));
  }
  Add(settings, "logical dimensions", ShapeText(scenario.logical_dimensions));
  Add(settings, "backend", BackendName(scenario.backend));
  if (scenario.backend != Backend::kAnalytical) {
    Add(settings, "packet payload", scenario.transport.payload, " bytes");
    Add(settings, "sender window", OnOff(scenario.transport.windowed));
  } else {
    Add(settings, "congestion aware", OnOff(scenario.congestion_aware));
  }
  if (scenario.backend == Backend::kPacket) DescribePackets(scenario.transport, settings);
  std::vector<std::string> slow;
  slow.reserve(scenario.slow_links.size());
  for (const SlowLink& link : scenario.slow_links)
    slow.push_back(absl::StrCat(link.a, "-", link.b, " by ", link.factor));
  Add(settings, "slow links", ListOrNone(slow));
  Add(settings, "shortcuts", OnOff(scenario.shortcuts));
}

std::string AlgorithmsText(const Scenario& scenario, CollectiveKind kind) {
  const CollectivePolicy& policy = scenario.system.policy(kind);
  if (policy.custom) return "custom, from " + policy.custom->prefix;
  std::vector<AlgorithmChoice> list = policy.algorithms;
  if (list.empty()) {
    const bool direct =
        kind == CollectiveKind::kAllToAll || kind == CollectiveKind::kGather || kind == CollectiveKind::kScatter;
    list.push_back({.kind = direct ? AlgorithmKind::kDirect : AlgorithmKind::kRing});
  }
  list.resize(list[0].flat ? 1 : scenario.logical_dimensions.size(), AlgorithmChoice(list.back()));
  return absl::StrJoin(list, ", ",
                       [](std::string* out, const AlgorithmChoice& choice) { *out += AlgorithmName(choice); });
}

void DescribeSystem(const Scenario& scenario, Settings& settings) {
  const System& system = scenario.system;
  Add(settings, "conventions", ConventionsName(scenario.conventions));
  for (int i = 0; i < kCollectiveKindCount; ++i) {
    const auto kind = static_cast<CollectiveKind>(i);
    Add(settings, NameOf(kind), AlgorithmsText(scenario, kind));
  }
  if (!system.custom_by_node_id.empty()) {
    Add(settings, "custom algorithms", "on ", Counted(system.custom_by_node_id.size(), "node"));
  }
  Add(settings, "chunks", system.splits);
  Add(settings, "active chunks", system.active_chunks == kAllChunks ? "all" : absl::StrCat(system.active_chunks));
  Add(settings, "queues per dimension", system.queues_per_dimension);
  Add(settings, "collective optimization", OptimizationName(system));
  Add(settings, "scheduling", SchedulingName(system.scheduling));
  Add(settings, "rendezvous", OnOff(system.rendezvous));
  Add(settings, "endpoint delay", system.endpoint_delay, " ns");
  Add(settings, "local memory", system.local_memory_bytes_per_second / 1e9, " GB/s");
  Add(settings, "roofline", system.roofline ? absl::StrCat(system.peak_flops / 1e12, " TFLOP/s") : "off");
  Add(settings, "replay only", OnOff(system.replay_only));
  const RemoteMemory& memory = scenario.remote_memory;
  if (memory.sharing == RemoteMemory::Sharing::kAbsent) {
    Add(settings, "remote memory", "none");
  } else {
    Add(settings, "remote memory", MemoryTypeName(memory), " at ", memory.bytes_per_ns, " GB/s and ", memory.latency,
        " ns");
  }
}

}  // namespace

void DescribeSettings(const v1::SimulateRequest& request, const Supplied& supplied, Resolved& out) {
  DescribeWorkload(request, supplied, out.scenario, out.settings);
  if (out.scenario.measured) return Add(out.settings, "network", out.scenario.measured->Description());
  DescribeNetwork(out.scenario, out.settings);
  DescribeSystem(out.scenario, out.settings);
}

}  // namespace orrery::cluster
