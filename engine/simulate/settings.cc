#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/formats/network_yaml.h"
#include "engine/formats/ns3_transport.h"
#include "engine/formats/remote_memory_file.h"
#include "engine/formats/system_file.h"
#include "engine/simulate/resolve.h"

namespace orrery::simulate {
namespace {

template <typename... Pieces>
void Add(NamedTexts& settings, std::string_view name, const Pieces&... pieces) {
  settings.emplace_back(name, absl::StrCat(pieces...));
}

std::string_view OnOff(bool on) { return on ? "on" : "off"; }

std::string ListOrNone(const std::vector<std::string>& items) {
  return items.empty() ? "none" : absl::StrJoin(items, ", ");
}

void DescribeWorkload(const Resolved& resolved, NamedTexts& settings) {
  const Scenario& scenario = resolved.scenario;
  const Workload& workload = scenario.workload;
  const WorkloadRequest& asked = resolved.request.workload;
  Add(settings, "workload", resolved.workload_description);
  Add(settings, "ranks", workload.world());
  Add(settings, "groups", "world",
      workload.groups.size() > 1 ? absl::StrCat(" and ", workload.groups.size() - 1, " more") : "");
  Add(settings, "steps", scenario.steps);
  Add(settings, "scaling", asked.strong_scaling ? "strong" : "weak");
  Add(settings, "compute scale", scenario.compute_scale);
  Add(settings, "comm scale", asked.comm_scale);
  Add(settings, "cycle clock", asked.chakra.cycle_clock_hz / 1e6, " MHz");
  std::vector<std::string> slow;
  slow.reserve(resolved.request.slow_ranks.size());
  for (const auto& [rank, factor] : resolved.request.slow_ranks) slow.push_back(absl::StrCat(rank, " by ", factor));
  Add(settings, "slow ranks", ListOrNone(slow));
}

void DescribePackets(const Transport& transport, NamedTexts& settings) {
  const Switching& switching = transport.switching;
  Add(settings, "rate control", RateControlName(transport.rate_control));
  Add(settings, "switch buffer", FormatBytes(switching.buffer));
  Add(settings, "PFC threshold", switching.dynamic_pfc ? "dynamic" : "static");
  Add(settings, "ECN marking", OnOff(switching.marks_ecn));
  Add(settings, "load balancing", switching.sprays ? "packet spraying" : "ECMP");
}

void DescribeNetwork(const Scenario& scenario, NamedTexts& settings) {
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
  if (scenario.backend == Backend::kPacket) {
    DescribePackets(scenario.transport, settings);
  } else if (scenario.fabric) {
    Add(settings, "load balancing", scenario.fabric->adaptive ? "adaptive routing" : "ECMP");
  }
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

void DescribeNccl(const nccl::Settings& nccl, Domain domain, NamedTexts& settings) {
  const auto allowed = [](const nccl::Filter& filter) { return filter.text().empty() ? "all" : filter.text(); };
  Add(settings, "conventions", ConventionsName(Conventions::Physical()));
  Add(settings, "collectives", "as NCCL runs them on ", nccl.constants.gpu.name, " GPUs");
  Add(settings, "domains", Counted(domain.gpus, "GPU"), " each", domain.gpus > 1 ? ", on a " : "",
      domain.gpus > 1 ? kDomainWiringNames[static_cast<size_t>(domain.wiring)] : "",
      domain.gpus > 1 && domain.wiring == DomainWiring::kPcie ? " bus" : "");
  Add(settings, "NCCL algorithms", allowed(nccl.algorithms));
  Add(settings, "NCCL protocols", allowed(nccl.protocols));
}

void DescribeSystem(const Scenario& scenario, NamedTexts& settings) {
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
}

void DescribeRemoteMemory(const RemoteMemory& memory, NamedTexts& settings) {
  if (memory.sharing == RemoteMemory::Sharing::kAbsent) {
    Add(settings, "remote memory", "none");
  } else {
    Add(settings, "remote memory", MemoryTypeName(memory), " at ", memory.bytes_per_ns, " GB/s and ", memory.latency,
        " ns");
  }
}

}  // namespace

NamedTexts DescribeSettings(const Resolved& resolved) {
  const Scenario& scenario = resolved.scenario;
  const Request& request = resolved.request;
  NamedTexts settings;
  DescribeWorkload(resolved, settings);
  if (request.network.kind == NetworkKind::kCurves) {
    Add(settings, "network", "calibration ", request.calibrations.curves_name);
  } else if (request.network.kind == NetworkKind::kOwnTrace) {
    Add(settings, "network", "fitted from the trace's own collectives");
  } else {
    DescribeNetwork(scenario, settings);
    scenario.nccl ? DescribeNccl(*scenario.nccl, scenario.fabric->domain, settings)
                  : DescribeSystem(scenario, settings);
    DescribeRemoteMemory(scenario.remote_memory, settings);
  }
  for (const std::string& fit : resolved.link_fits) Add(settings, "links", fit);
  for (const std::string& name : request.calibrations.names) Add(settings, "calibration", name);
  return settings;
}

}  // namespace orrery::simulate
