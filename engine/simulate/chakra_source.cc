#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/formats/chakra/assembly.h"
#include "engine/simulate/workload_source.h"

namespace orrery::simulate {
namespace {

void WarnOfClock(const WorkloadRequest& workload, const Recording& recording, Warnings& warnings) {
  uint64_t nodes = 0;
  for (const RecordedRank& rank : recording.ranks) nodes += rank.timed_by_cycles;
  const std::string fact = absl::StrCat("compute time is given only in cycles on ", Counted(nodes, "node"));
  if (!workload.states_clock) {
    if (nodes == 0) return;
    warnings.Add(fact, ", so the default clock of 1GHz is used; ROCm-ASTRAsim's converter counts at 2400MHz, ",
                 "and `cycle_clock_hz` 2400MHz matches it");
  } else if (nodes > 0) {
    warnings.Add(fact, ", so the clock of ", workload.chakra.cycle_clock_hz / 1e6, "MHz is used");
  } else {
    warnings.Add("`cycle_clock_hz` has no effect: no node gives its time only in cycles");
  }
}

class ChakraSource final : public WorkloadSource {
 public:
  explicit ChakraSource(ChakraInput input) : input_(std::move(input)) {}

  absl::StatusOr<LoadedWorkload> Load(const Request& request, const JobContext& context, Warnings& warnings) override {
    const WorkloadRequest& asked = request.workload;
    GroupDefinitions groups;
    if (asked.groups != nullptr) {
      ASSIGN_OR_RETURN(const std::string text, ReadText(context.files, *asked.groups));
      ASSIGN_OR_RETURN(groups, ParseGroupsFile(asked.groups->name(), text));
    }
    RETURN_IF_ERROR(ChooseFiles(request.network, warnings));
    const std::vector<const v1::InputFile*>& files = input_.files;
    ChakraOptions options = asked.chakra;
    options.pairs_wait = request.policy.system.conventions == Conventions::Physical();
    ASSIGN_OR_RETURN(Recording recording, ReadRecording(files, options, context, warnings));
    if (std::ranges::all_of(recording.graphs, [](const Graph& graph) { return graph.ops().empty(); })) {
      return BadInput(files[0]->name(), ": holds no nodes",
                      files.size() > 1 ? ", and nor do the other ranks' files" : "");
    }
    WarnOfClock(asked, recording, warnings);
    LoadedWorkload loaded{.recorded_world = static_cast<uint32_t>(files.size())};
    ASSIGN_OR_RETURN(Expanded expanded, AssembleWorkload(std::move(recording), groups, asked.expansion(), warnings));
    loaded.workload = std::move(expanded.workload);
    loaded.layout = std::move(expanded.layout);
    loaded.description = absl::StrCat(Counted(files.size(), "Chakra file"), " from ", files[0]->name(), ", ",
                                      Counted(loaded.workload.graphs.size(), "distinct graph"));
    if (asked.traced_run != nullptr) RETURN_IF_ERROR(ReadTracedRun(*asked.traced_run, context, warnings));
    return loaded;
  }

  const trace::Replay* replay() const override { return replay_ ? &*replay_ : nullptr; }

 private:
  absl::Status ChooseFiles(const NetworkRequest& network, Warnings& warnings) {
    std::vector<const v1::InputFile*>& files = input_.files;
    if (files.empty()) return BadInput("the workload has no files; it needs one for each rank");
    const uint32_t wanted = input_.world_from_dimensions ? network.stated_world() : 0;
    if (wanted > 0 && wanted < files.size()) {
      warnings.Add("the dimensions make ", Counted(wanted, "rank"), ", so the workload's files from ",
                   files[wanted]->name(), " on are not read");
      files.resize(wanted);
    }
    return CheckWorld(files.size());
  }

  // These traces were only found, not asked for, so their faults must not stop the simulation.
  absl::Status ReadTracedRun(const v1::KinetoTraces& traces, const JobContext& context, Warnings& warnings) {
    absl::StatusOr<trace::Replay> found = trace::ReadReplay(traces, context, warnings);
    if (absl::IsCancelled(found.status()) || IsShortage(found.status())) return found.status();
    if (!found.ok()) {
      warnings.Add("not calibrated: ", found.status().message());
    } else if (found->world != input_.files.size()) {
      warnings.Add("not calibrated: ", found->ranks[0].file, " is from a run of ", Counted(found->world, "rank"),
                   ", but the workload has ", input_.files.size());
    } else {
      replay_ = *std::move(found);
    }
    return absl::OkStatus();
  }

  ChakraInput input_;
  std::optional<trace::Replay> replay_;
};

}  // namespace

std::unique_ptr<WorkloadSource> SourceOf(ChakraInput input) { return std::make_unique<ChakraSource>(std::move(input)); }

}  // namespace orrery::simulate
