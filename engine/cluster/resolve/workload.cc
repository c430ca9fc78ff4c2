#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/resolve/steps.h"
#include "engine/cluster/workload/assembly.h"
#include "engine/document/scalars.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {
namespace {

absl::StatusOr<bool> IsStrongScaling(std::string_view name) {
  if (SameName(name, "strong")) return true;
  if (name.empty() || SameName(name, "weak")) return false;
  return BadInput("--scaling: ", Quoted(name), " is not weak or strong");
}

void WarnOfClock(const v1::SimulateRequest& request, const Recording& recording, Warnings& warnings) {
  uint64_t nodes = 0;
  for (const RecordedRank& rank : recording.ranks) nodes += rank.timed_by_cycles;
  const std::string fact = absl::StrCat("compute time is given only in cycles on ", Counted(nodes, "node"));
  if (!request.has_cycle_clock_hz()) {
    if (nodes == 0) return;
    warnings.Add(fact, ", so the default clock of 1GHz is used; ROCm-ASTRAsim's converter counts at 2400MHz, ",
                 "and --cycle-clock 2400MHz matches it");
  } else if (nodes > 0) {
    warnings.Add(fact, ", so the clock of ", request.cycle_clock_hz() / 1e6, "MHz is used");
  } else {
    warnings.Add("--cycle-clock has no effect: no node gives its time only in cycles");
  }
}

absl::StatusOr<std::vector<const v1::InputFile*>> ChooseFiles(const v1::SimulateRequest& request,
                                                              const GivenNetwork& network, Warnings& warnings) {
  const v1::TraceWorkload& traces = request.traces();
  std::vector<const v1::InputFile*> files(traces.files().pointer_begin(), traces.files().pointer_end());
  if (files.empty()) return BadInput("the workload has no files; it needs one for each rank");
  const uint32_t wanted = traces.world_from_dimensions() ? network.stated_world() : 0;
  if (wanted > 0 && wanted < files.size()) {
    warnings.Add("the dimensions make ", Counted(wanted, "rank"), ", so the workload's files from ",
                 files[wanted]->name(), " on are not read");
    files.resize(wanted);
  }
  RETURN_IF_ERROR(CheckWorld(files.size()));
  return files;
}

// Returns how many ranks were recorded.
absl::StatusOr<uint32_t> ResolveTraces(const v1::SimulateRequest& request, const GivenNetwork& network,
                                       const ChakraOptions& options, const JobContext& context, Resolved& out) {
  GroupDefinitions groups;
  if (request.has_comm_group()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(context.files, request.comm_group()));
    ASSIGN_OR_RETURN(groups, ParseGroupsFile(request.comm_group().name(), text));
  }
  ASSIGN_OR_RETURN(const std::vector<const v1::InputFile*> files, ChooseFiles(request, network, out.warnings));
  ASSIGN_OR_RETURN(Recording recording, ReadRecording(files, options, context, out.warnings));
  if (std::ranges::all_of(recording.graphs, [](const Graph& graph) { return graph.ops().empty(); })) {
    return BadInput(files[0]->name(), ": holds no nodes",
                    files.size() > 1 ? ", and nor do the other ranks' files" : "");
  }
  WarnOfClock(request, recording, out.warnings);
  const uint32_t world = request.virtual_world() > 0 ? request.virtual_world() : files.size();
  ASSIGN_OR_RETURN(out.scenario.workload, AssembleWorkload(std::move(recording), groups, world, out.warnings));
  return files.size();
}

absl::StatusOr<uint32_t> ResolveCollective(const v1::SimulateRequest& request, const GivenNetwork& network,
                                           const ChakraOptions& options, Resolved& out) {
  const v1::CollectiveWorkload& collective = request.collective();
  ASSIGN_OR_RETURN(const CollectiveKind kind, At("--collective", ParseCollectiveKind(collective.kind())));
  ASSIGN_OR_RETURN(const Bytes size,
                   At("--size", ScaleMessage(static_cast<double>(collective.size_bytes()), options.comm_scale)));
  uint32_t world = request.virtual_world() > 0 ? request.virtual_world() : collective.world();
  if (collective.world() > 0 && collective.world() != world) {
    out.warnings.Add("--world has no effect: the collective runs on the ", world, " ranks of --virtual-world");
  }
  if (world == 0) world = network.size();
  if (world == 0) return BadInput("--collective needs --world, or a network that sets the number of ranks");
  RETURN_IF_ERROR(CheckWorld(world));
  ASSIGN_OR_RETURN(out.scenario.workload, SingleCollective(kind, size, world, out.warnings));
  if (request.has_comm_group()) out.warnings.Add("--comm-group has no effect: --collective runs over all ranks");
  WarnOfClock(request, {}, out.warnings);
  return world;
}

void ResolveSteps(const v1::SimulateRequest& request, Resolved& out) {
  const uint32_t marked = std::ranges::count(out.scenario.workload.graphs[0].ops(), StepMark::kEnd, &Op::mark);
  out.scenario.steps = marked > 0 ? marked : std::max(request.steps(), 1U);
  if (request.steps() == 0 || request.steps() == out.scenario.steps) return;
  out.warnings.Add("--et-iters has no effect: the workload marks its own ", Counted(marked, "step"));
}

}  // namespace

absl::StatusOr<ChakraOptions> ReadChakraOptions(const v1::SimulateRequest& request, const JobContext& context) {
  ChakraOptions options{.stop = context.stop};
  if (request.has_comm_scale()) {
    ASSIGN_OR_RETURN(options.comm_scale,
                     At("--comm-scale", CheckRange(request.comm_scale(), 1 / kLargestFactor, kLargestFactor)));
  }
  if (request.has_cycle_clock_hz()) {
    ASSIGN_OR_RETURN(options.cycle_clock_hz,
                     At("--cycle-clock, in Hz", CheckRange(request.cycle_clock_hz(), 1e3, 1e12)));
  }
  return options;
}

absl::Status ResolveWorkload(const v1::SimulateRequest& request, const GivenNetwork& network, const JobContext& context,
                             Supplied& supplied, Resolved& out) {
  Scenario& scenario = out.scenario;
  if (!request.has_traces() && !request.has_collective() && !supplied.workload)
    return BadInput("no workload: give --workload, --collective or --model");
  RETURN_IF_ERROR(CheckWorld(request.virtual_world()));
  ASSIGN_OR_RETURN(const ChakraOptions options, ReadChakraOptions(request, context));
  ASSIGN_OR_RETURN(const bool strong, IsStrongScaling(request.scaling()));
  if (request.has_compute_scale()) {
    ASSIGN_OR_RETURN(scenario.compute_scale,
                     At("--compute-scale", CheckRange(request.compute_scale(), 0, kLargestFactor)));
  }

  uint32_t recorded = supplied.recorded_world;
  if (supplied.workload) {
    scenario.workload = *std::move(supplied.workload);
  } else {
    ASSIGN_OR_RETURN(recorded, request.has_traces() ? ResolveTraces(request, network, options, context, out)
                                                    : ResolveCollective(request, network, options, out));
  }
  ResolveSteps(request, out);
  if (recorded < scenario.workload.world() && options.comm_scale != 1) {
    out.warnings.Add("--virtual-world already plans the collectives for ", scenario.workload.world(),
                     " ranks, and --comm-scale ",
                     "multiplies their sizes on top of that; leave it out unless the messages really grow");
  }
  if (!strong) return absl::OkStatus();
  if (recorded == scenario.workload.world()) {
    out.warnings.Add("--scaling strong has no effect unless --virtual-world expands a trace");
  }
  scenario.compute_scale *= static_cast<double>(recorded) / scenario.workload.world();
  return absl::OkStatus();
}

}  // namespace orrery::cluster
