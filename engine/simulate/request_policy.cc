#include <map>
#include <memory>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "engine/formats/chakra/assembly.h"
#include "engine/simulate/request_parts.h"

namespace orrery::simulate {
namespace {

absl::Status ApplyOverrides(const v1::SettingOverrides& overrides, System& system) {
  if (overrides.has_collective_optimization()) {
    ASSIGN_OR_RETURN(system.local_bandwidth_aware,
                     At("`collective_optimization`", ParseCollectiveOptimization(overrides.collective_optimization())));
  }
  if (overrides.has_local_memory_gb_per_s()) {
    const double rate = overrides.local_memory_gb_per_s();
    RETURN_IF_ERROR(
        At("`local_memory_gb_per_s`", CheckRange(rate, kSlowestMemoryGbPerS, kFastestMemoryGbPerS).status()));
    system.local_memory_bytes_per_second = rate * 1e9;
  }
  if (overrides.has_queues_per_dimension()) {
    system.queues_per_dimension = overrides.queues_per_dimension();
    RETURN_IF_ERROR(At("`queues_per_dimension`", CheckRange(system.queues_per_dimension, 1, kMostQueues).status()));
  }
  if (overrides.has_injection_scale()) {
    RETURN_IF_ERROR(At("`injection_scale`", CheckRange(overrides.injection_scale(), 0, kLargestFactor).status()));
    const double delay = static_cast<double>(system.endpoint_delay) * overrides.injection_scale();
    ASSIGN_OR_RETURN(system.endpoint_delay,
                     At("the scaled endpoint delay, in ns", CheckRange(delay, 0, kLongestEndpointDelayNs)));
  }
  if (overrides.has_rendezvous()) system.rendezvous = overrides.rendezvous();
  return absl::OkStatus();
}

absl::Status CheckSteps(const Graph& graph) {
  for (const Op& op : graph.ops()) {
    if (op.kind != OpKind::kCollective && op.kind != OpKind::kMemory && op.kind != OpKind::kDelay) continue;
    return BadInput(graph.source(), ": node ", op.id,
                    " is not a send, a receive or compute, as a custom algorithm needs");
  }
  return absl::OkStatus();
}

// Reads each prefix once.
class CustomAlgorithms {
 public:
  CustomAlgorithms(const v1::SimulateRequest& message, const WorkloadRequest& workload, const JobContext& context,
                   Warnings& warnings)
      : message_(message), workload_(workload), context_(context), warnings_(warnings) {}

  absl::Status AttachTo(SystemFile& file) {
    for (size_t kind = 0; kind < kCollectiveKindCount; ++kind) {
      if (file.custom_prefixes[kind].empty()) continue;
      ASSIGN_OR_RETURN(file.system.collectives[kind].custom,
                       Load(message_.system().name(), file.custom_prefixes[kind]));
    }
    if (file.per_node_file.empty()) return absl::OkStatus();
    const std::vector<const v1::InputFile*> found =
        FilesBehind(message_, message_.system().name(), file.per_node_file, warnings_);
    if (found.empty()) return BadInput(message_.system().name(), ": the file '", file.per_node_file, "' was not found");
    ASSIGN_OR_RETURN(const std::string text, ReadText(context_.files, *found[0]));
    ASSIGN_OR_RETURN(const auto prefixes, ParsePerNodeFile(found[0]->name(), text));
    for (const auto& [id, prefix] : prefixes) {
      ASSIGN_OR_RETURN(file.system.custom_by_node_id[id], Load(found[0]->name(), prefix));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::shared_ptr<const CustomAlgorithm>> Load(std::string_view named_in, const std::string& prefix) {
    std::shared_ptr<const CustomAlgorithm>& algorithm = loaded_[prefix];
    if (algorithm) return algorithm;
    const std::vector<const v1::InputFile*> files = FilesBehind(message_, named_in, prefix, warnings_);
    if (files.empty()) return BadInput(named_in, ": the custom algorithm's file '", prefix, ".0.et' was not found");
    ASSIGN_OR_RETURN(Recording recording, ReadRecording(files, workload_.chakra, context_, warnings_));
    for (const Graph& graph : recording.graphs) RETURN_IF_ERROR(CheckSteps(graph));
    ASSIGN_OR_RETURN(Expanded steps,
                     AssembleWorkload(std::move(recording), {}, {.comm_scale = workload_.comm_scale}, warnings_));
    algorithm = std::make_shared<const CustomAlgorithm>(CustomAlgorithm{prefix, std::move(steps.workload)});
    return algorithm;
  }

  const v1::SimulateRequest& message_;
  const WorkloadRequest& workload_;
  const JobContext& context_;
  Warnings& warnings_;
  std::map<std::string, std::shared_ptr<const CustomAlgorithm>> loaded_;
};

// Only what ASTRA-sim's algorithms have, and NCCL's have not, asks for them.
std::string WhyByDimension(const v1::SimulateRequest& message, const SystemFile& file) {
  const System usual;
  const bool astra_sim = !file.nccl;  // the run folder of a run under NCCL has files of the same kinds
  const std::pair<bool, std::string_view> causes[] = {
      {astra_sim && message.has_system(), "`system`"},
      {astra_sim && message.has_network(), "`network`"},
      {astra_sim && message.logical_topology_case() != v1::SimulateRequest::LOGICAL_TOPOLOGY_NOT_SET, "`topo`"},
      {message.overrides().has_collective_optimization(), "`collective_optimization`"},
      {file.system.queues_per_dimension != usual.queues_per_dimension, "`queues_per_dimension`"},
      {file.system.endpoint_delay != usual.endpoint_delay, "`injection_scale`"},
      {file.system.rendezvous, "`rendezvous`"},
      {message.congestion_aware(), "`congestion_aware`"},
      {file.conventions != Conventions::Physical(), "`conventions` astra-sim, the default for Chakra files,"}};
  for (const auto& [applies, cause] : causes) {
    if (applies) return std::string(cause);
  }
  return "";
}

Conventions UsualConventions(const v1::SimulateRequest& message, const SystemFile& file) {
  if (file.nccl || message.has_kineto() || message.has_model()) return Conventions::Physical();
  return message.has_system() || (message.has_traces() && !message.has_cluster()) ? Conventions::AstraSim()
                                                                                  : Conventions::Physical();
}

}  // namespace

absl::Status ReadPolicy(const v1::SimulateRequest& message, const JobContext& context, Request& request,
                        Warnings& warnings) {
  PolicyRequest& policy = request.policy;
  SystemFile& file = policy.system;
  if (message.has_system()) {
    policy.file = message.system().name();
    ASSIGN_OR_RETURN(const std::string text, ReadText(context.files, message.system()));
    ASSIGN_OR_RETURN(file, ParseSystemFile(policy.file, text, warnings));
    RETURN_IF_ERROR(CustomAlgorithms(message, request.workload, context, warnings).AttachTo(file));
  }
  v1::SettingOverrides& overrides = request.output.echoed;
  const v1::LinkCalibration* link = request.calibrations.link;
  if (link != nullptr && link->has_local_memory_gb_per_s() && !overrides.has_local_memory_gb_per_s()) {
    overrides.set_local_memory_gb_per_s(link->local_memory_gb_per_s());
  }
  policy.sets_local_memory = overrides.has_local_memory_gb_per_s();
  RETURN_IF_ERROR(ApplyOverrides(overrides, file.system));
  if (!message.conventions().empty()) {
    ASSIGN_OR_RETURN(file.conventions, At("`conventions`", ParseConventions(message.conventions())));
  }
  if (!file.conventions) file.conventions = UsualConventions(message, file);
  policy.by_dimension = WhyByDimension(message, file);
  ASSIGN_OR_RETURN(policy.algorithms, At("`nccl_algo`", nccl::Filter::OfAlgorithms(message.nccl_algo())));
  ASSIGN_OR_RETURN(policy.protocols, At("`nccl_proto`", nccl::Filter::OfProtocols(message.nccl_proto())));
  if (message.has_remote_memory()) policy.remote_memory = &message.remote_memory();
  return absl::OkStatus();
}

}  // namespace orrery::simulate
