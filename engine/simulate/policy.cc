#include <algorithm>
#include <set>
#include <string>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/domains.h"
#include "engine/cluster/nccl/communicator.h"
#include "engine/simulate/resolve_steps.h"

namespace orrery::simulate {
namespace {

void CutLongLists(const std::string& file, size_t dimensions, System& system, Warnings& warnings) {
  for (size_t kind = 0; kind < kCollectiveKindCount; ++kind) {
    std::vector<AlgorithmChoice>& list = system.collectives[kind].algorithms;
    if (list.size() <= dimensions) continue;
    warnings.Add(file, ": lists more algorithms than the run's ", Counted(dimensions, "logical dimension"),
                 ", so the further ones are dropped");
    list.resize(dimensions);
  }
}

bool SpansSomeDimensions(const Scenario& scenario) {
  DimensionMask real = 0;
  for (size_t d = 0; d < scenario.logical_dimensions.size(); ++d)
    real |= (scenario.logical_dimensions[d] > 1 ? 1U : 0U) << d;
  return std::ranges::any_of(scenario.workload.graphs, [&](const Graph& graph) {
    return std::ranges::any_of(graph.ops(), [&](const Op& op) { return (op.dimensions & real) != real; });
  });
}

// The domains, if collectives run as NCCL runs them; else an error that gives the cause.
absl::StatusOr<Domain> DomainForNccl(const Resolved& out) {
  const PolicyRequest& policy = out.request.policy;
  const Scenario& scenario = out.scenario;
  if (!policy.by_dimension.empty()) return BadInput(policy.by_dimension, " runs collectives by dimension");
  if (!scenario.fabric) return BadInput(out.request.network.file, " has no switches, so collectives run by dimension");
  if (SpansSomeDimensions(scenario)) return BadInput("the workload's involved_dim runs collectives by dimension");
  if (policy.system.domain.gpus > 0) return policy.system.domain;
  if (const std::optional<Domain> domain = DetectDomain(*scenario.fabric)) return *domain;
  return BadInput(scenario.fabric->source, " is a direct network, on which collectives run by dimension");
}

nccl::Settings NcclSettings(const Request& request, const Fabric& fabric, Warnings& warnings) {
  const PolicyRequest& policy = request.policy;
  nccl::Settings settings;
  if (policy.system.nccl) {
    settings = *policy.system.nccl;
  } else if (request.hardware) {
    const training::Hardware& hardware = *request.hardware;
    settings = NcclOf(hardware);
    if (!hardware.generation) {
      warnings.Add(hardware.name, ": the GPU ", Quoted(hardware.gpu), " is not known, so NCCL has Hopper's latencies ",
                   "and no NVLS; the key generation under gpu names a kind");
    }
    if (request.network.kind == NetworkKind::kDescribed && !hardware.is_default) {
      warnings.Add("another network is given, so of ", hardware.name, " only the GPU counts, and not its links");
    }
  } else if (const absl::StatusOr<nccl::Constants> named = nccl::FindConstants(fabric.gpu); named.ok()) {
    settings = {.constants = *named, .nvls = true};
  } else if (!fabric.gpu.empty()) {
    warnings.Add(fabric.source, ": the GPU ", Quoted(fabric.gpu), " is not known, so NCCL's latencies are Hopper's");
  }
  if (!policy.algorithms.text().empty()) settings.algorithms = policy.algorithms;
  if (!policy.protocols.text().empty()) settings.protocols = policy.protocols;
  return settings;
}

// Algorithms by dimension know no software, so the links at both ends of a message carry what it adds to a step.
void AddStepLatency(const training::Software& software, Fabric& fabric) {
  for (Cable& cable : fabric.cables) {
    const int gpus = (fabric.is_switch[cable.a] ? 0 : 1) + (fabric.is_switch[cable.b] ? 0 : 1);
    cable.delay_ns += gpus * software.collective_step_us * 1e3 / 2;
  }
}

// Whether NCCL has a choice of algorithms for it.
bool IsChosen(const Op& op) {
  return op.kind == OpKind::kCollective && !IsPointToPoint(nccl::FunctionOf(op.collective));
}

void WarnOfIdleFilters(const Scenario& scenario, Warnings& warnings) {
  if (std::ranges::any_of(scenario.workload.graphs,
                          [&](const Graph& graph) { return std::ranges::any_of(graph.ops(), IsChosen); }))
    return;
  warnings.Add("`nccl_algo` and `nccl_proto` have no effect: NCCL runs all that this workload exchanges as sends");
}

// One stray rank can cost most of the bandwidth, which nobody expects.
void WarnOfUnevenGroups(const Scenario& scenario, Warnings& warnings) {
  const Workload& workload = scenario.workload;
  std::vector<std::set<uint32_t>> roles(workload.graphs.size());
  for (size_t graph = 0; graph < roles.size(); ++graph) {
    for (const Op& op : workload.graphs[graph].ops()) {
      if (IsChosen(op)) roles[graph].insert(op.role);
    }
  }
  for (Rank rank = 0; rank < workload.world(); ++rank) {
    for (const uint32_t role : roles[workload.ranks[rank].graph]) {
      const Group& group = workload.groups[workload.ranks[rank].groups[role]];
      if (group.members[0] != rank) continue;
      const nccl::Shape shape = nccl::Communicator(group.members, scenario.fabric->domain).shape();
      if (2 * shape.fewest > shape.most) continue;
      return warnings.Add("the group ", Quoted(group.name), " has ", shape.most,
                          " GPUs in one host or NVLink domain and ", shape.fewest, " in another, so NCCL uses only ",
                          Counted(shape.fewest, "NIC"), " in each; groups that fill them evenly are faster");
    }
  }
}

}  // namespace

absl::Status ResolvePolicy(Resolved& out) {
  const Request& request = out.request;
  const PolicyRequest& policy = request.policy;
  Scenario& scenario = out.scenario;
  scenario.conventions = *policy.system.conventions;
  scenario.system = policy.system.system;
  CutLongLists(policy.file, scenario.logical_dimensions.size(), scenario.system, out.warnings);
  if (scenario.measured) return absl::OkStatus();

  const bool filters = !policy.algorithms.text().empty() || !policy.protocols.text().empty();
  const absl::StatusOr<Domain> domain = DomainForNccl(out);
  if (domain.ok()) {
    scenario.fabric->domain = *domain;
    scenario.nccl = NcclSettings(request, *scenario.fabric, out.warnings);
    if (filters) WarnOfIdleFilters(scenario, out.warnings);
    WarnOfUnevenGroups(scenario, out.warnings);
    if (policy.sets_local_memory) {
      out.warnings.Add(
          "`local_memory_gb_per_s`, or a calibration's local memory bandwidth, has no effect: collectives run as "
          "NCCL's, ",
          "and not by dimension");
    }
    return absl::OkStatus();
  }
  if (filters) return At("`nccl_algo` and `nccl_proto` need NCCL's collectives", domain.status());
  if (policy.system.nccl) return At(policy.file + " asks for NCCL's collectives", domain.status());
  if (request.network.kind == NetworkKind::kCluster) AddStepLatency(request.hardware->software, *scenario.fabric);
  if (request.hardware && request.network.kind == NetworkKind::kDescribed && !scenario.workload.symmetric) {
    out.warnings.Add("`cluster` has no effect: the workload has its times, and another network is given");
  }
  return absl::OkStatus();
}

}  // namespace orrery::simulate
