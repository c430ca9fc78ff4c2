#include <map>
#include <memory>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/config/system_file.h"
#include "engine/cluster/resolve/steps.h"
#include "engine/cluster/workload/assembly.h"
#include "engine/document/scalars.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {
namespace {

absl::Status ApplyOverrides(const v1::SettingOverrides& overrides, System& system) {
  if (overrides.has_collective_optimization()) {
    ASSIGN_OR_RETURN(system.local_bandwidth_aware,
                     At("--coll-opt", ParseCollectiveOptimization(overrides.collective_optimization())));
  }
  if (overrides.has_local_memory_gb_per_s()) {
    const double rate = overrides.local_memory_gb_per_s();
    RETURN_IF_ERROR(At("--lmbw", CheckRange(rate, kSlowestMemoryGbPerS, kFastestMemoryGbPerS).status()));
    system.local_memory_bytes_per_second = rate * 1e9;
  }
  if (overrides.has_queues_per_dimension()) {
    system.queues_per_dimension = overrides.queues_per_dimension();
    RETURN_IF_ERROR(At("--num-queues-per-dim", CheckRange(system.queues_per_dimension, 1, kMostQueues).status()));
  }
  if (overrides.has_injection_scale()) {
    RETURN_IF_ERROR(At("--injection-scale", CheckRange(overrides.injection_scale(), 0, kLargestFactor).status()));
    const double delay = static_cast<double>(system.endpoint_delay) * overrides.injection_scale();
    ASSIGN_OR_RETURN(system.endpoint_delay,
                     At("the scaled endpoint delay, in ns", CheckRange(delay, 0, kLongestEndpointDelayNs)));
  }
  if (overrides.has_rendezvous()) system.rendezvous = overrides.rendezvous();
  return absl::OkStatus();
}

void CutLongLists(const std::string& file, size_t dimensions, System& system, Warnings& warnings) {
  for (size_t kind = 0; kind < kCollectiveKindCount; ++kind) {
    std::vector<AlgorithmChoice>& list = system.collectives[kind].algorithms;
    if (list.size() <= dimensions) continue;
    warnings.Add(file, ": lists more algorithms than the run's ", Counted(dimensions, "logical dimension"),
                 ", so the further ones are dropped");
    list.resize(dimensions);
  }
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
  CustomAlgorithms(const v1::SimulateRequest& request, const JobContext& context, Warnings& warnings)
      : request_(request), context_(context), warnings_(warnings) {}

  absl::Status AttachTo(SystemFile& file) {
    for (size_t kind = 0; kind < kCollectiveKindCount; ++kind) {
      if (file.custom_prefixes[kind].empty()) continue;
      ASSIGN_OR_RETURN(file.system.collectives[kind].custom,
                       Load(request_.system().name(), file.custom_prefixes[kind]));
    }
    if (file.per_node_file.empty()) return absl::OkStatus();
    const std::vector<const v1::InputFile*> found =
        FilesBehind(request_, request_.system().name(), file.per_node_file, warnings_);
    if (found.empty()) return BadInput(request_.system().name(), ": the file '", file.per_node_file, "' was not found");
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
    const std::vector<const v1::InputFile*> files = FilesBehind(request_, named_in, prefix, warnings_);
    if (files.empty()) return BadInput(named_in, ": the custom algorithm's file '", prefix, ".0.et' was not found");
    ASSIGN_OR_RETURN(const ChakraOptions options, ReadChakraOptions(request_, context_));
    ASSIGN_OR_RETURN(Recording recording, ReadRecording(files, options, context_, warnings_));
    for (const Graph& graph : recording.graphs) RETURN_IF_ERROR(CheckSteps(graph));
    ASSIGN_OR_RETURN(Workload steps, AssembleWorkload(std::move(recording), {}, files.size(), warnings_));
    algorithm = std::make_shared<const CustomAlgorithm>(CustomAlgorithm{prefix, std::move(steps)});
    return algorithm;
  }

  const v1::SimulateRequest& request_;
  const JobContext& context_;
  Warnings& warnings_;
  std::map<std::string, std::shared_ptr<const CustomAlgorithm>> loaded_;
};

}  // namespace

absl::Status ResolvePolicy(const v1::SimulateRequest& request, const JobContext& context, Resolved& out) {
  SystemFile file;
  if (request.has_system()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(context.files, request.system()));
    ASSIGN_OR_RETURN(file, ParseSystemFile(request.system().name(), text, out.warnings));
    CutLongLists(request.system().name(), out.scenario.logical_dimensions.size(), file.system, out.warnings);
    RETURN_IF_ERROR(CustomAlgorithms(request, context, out.warnings).AttachTo(file));
  }
  RETURN_IF_ERROR(ApplyOverrides(request.overrides(), file.system));
  if (!request.conventions().empty()) {
    ASSIGN_OR_RETURN(file.conventions, At("--conventions", ParseConventions(request.conventions())));
  } else if (!file.conventions) {
    file.conventions = request.has_traces() || (request.has_system() && !request.has_kineto() && !request.has_model())
                           ? Conventions::AstraSim()
                           : Conventions::Physical();
  }
  out.config_files.emplace_back("system.patched.json", WriteSystemFile(file));
  out.scenario.conventions = *file.conventions;
  out.scenario.system = std::move(file.system);
  return absl::OkStatus();
}

}  // namespace orrery::cluster
