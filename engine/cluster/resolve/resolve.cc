#include "engine/cluster/resolve/resolve.h"

#include <filesystem>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/config/remote_memory_file.h"
#include "engine/cluster/resolve/steps.h"
#include "engine/document/scalars.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {
namespace {

absl::Status ResolveRemoteMemory(const v1::SimulateRequest& request, FileSource& files, Resolved& out) {
  if (!request.has_remote_memory()) return absl::OkStatus();
  const uint32_t world = out.scenario.workload.world();
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, request.remote_memory()));
  ASSIGN_OR_RETURN(out.scenario.remote_memory,
                   ParseRemoteMemoryFile(request.remote_memory().name(), text, world, out.warnings));
  out.config_files.emplace_back("remote_memory.json", WriteRemoteMemoryFile(out.scenario.remote_memory, world));
  return absl::OkStatus();
}

absl::Status ResolveSlowRanks(const v1::SimulateRequest& request, Scenario& scenario) {
  if (request.slow_ranks().empty()) return absl::OkStatus();
  const uint32_t world = scenario.workload.world();
  scenario.rank_slowdown.assign(world, 1);
  std::vector<bool> seen(world);
  for (const v1::SlowRank& slow : request.slow_ranks()) {
    const std::string name = absl::StrCat("slow rank ", slow.rank());
    if (slow.rank() >= world) {
      return BadInput(name, ": the workload has ", Counted(world, "rank"), " (0 to ", world - 1, ")");
    }
    if (seen[slow.rank()]) return BadInput(name, " is given twice");
    seen[slow.rank()] = true;
    ASSIGN_OR_RETURN(scenario.rank_slowdown[slow.rank()],
                     At(name + ": the factor", CheckRange(slow.factor(), 1 / kLargestFactor, kLargestFactor)));
  }
  return absl::OkStatus();
}

void SetLinkLatency(double nanos, Scenario& scenario) {
  for (NetworkDimension& dimension : scenario.grid) dimension.latency_ns = nanos;
  if (!scenario.fabric) return;
  for (Cable& cable : scenario.fabric->cables) cable.delay_ns = nanos;
}

// `place` is the file itself, or the prefix of a rank's file.
bool IsAt(const std::filesystem::path& file, const std::filesystem::path& place) {
  return file.lexically_normal().native().starts_with(place.lexically_normal().native());
}

}  // namespace

std::vector<const v1::InputFile*> FilesBehind(const v1::SimulateRequest& request, std::string_view named_in,
                                              std::string_view path, Warnings& warnings) {
  for (const v1::ReferencedFiles& reference : request.references()) {
    if (reference.path() != path || reference.files().empty()) continue;
    const std::string& name = reference.files(0).name();
    if (!IsAt(name, path) && !IsAt(name, std::filesystem::path(named_in).parent_path() / path)) {
      warnings.Add(named_in, ": '", path, "' is taken to be ", name);
    }
    return {reference.files().pointer_begin(), reference.files().pointer_end()};
  }
  return {};
}

absl::StatusOr<Resolved> ResolveScenario(const v1::SimulateRequest& request, const JobContext& context,
                                         Supplied supplied) {
  Resolved out;
  ASSIGN_OR_RETURN(GivenNetwork network, ReadNetwork(request, context.files, out.warnings));
  RETURN_IF_ERROR(ResolveWorkload(request, network, context, supplied, out));
  out.scenario.measured = supplied.network;
  if (supplied.fabric && !network.fabric && network.grid.empty()) {
    ASSIGN_OR_RETURN(network.fabric, supplied.fabric(out.scenario.workload.world()));
  }
  RETURN_IF_ERROR(FitNetwork(request, network, out));
  if (supplied.link_latency_ns) SetLinkLatency(*supplied.link_latency_ns, out.scenario);
  RETURN_IF_ERROR(ResolveBackend(request, std::move(network.config), out));
  RETURN_IF_ERROR(ResolvePolicy(request, context, out));
  RETURN_IF_ERROR(ResolveRemoteMemory(request, context.files, out));
  RETURN_IF_ERROR(ResolveSlowRanks(request, out.scenario));
  RETURN_IF_ERROR(CheckOperations(request, out));
  DescribeSettings(request, supplied, out);
  if (out.scenario.measured) out.config_files.clear();  // they would describe links that nothing crosses
  return out;
}

}  // namespace orrery::cluster
