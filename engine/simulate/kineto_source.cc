#include <algorithm>
#include <string_view>

#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/measured_models.h"
#include "engine/simulate/workload_source.h"
#include "engine/trace/bind.h"

namespace orrery::simulate {
namespace {

void WarnOfIdleExpansion(const trace::Replay& replay, uint32_t world, Warnings& warnings) {
  const auto grows = [&](const trace::TracedGroup& group) {
    return BoundSize(replay, group, world) > group.members.size();
  };
  if (world <= replay.world || std::ranges::any_of(replay.groups, grows)) return;
  warnings.Add("no collective of the trace joins data-parallel ranks, so the added ranks run as separate copies and ",
               "exchange no gradients; record a run with two or more replicas");
}

class KinetoSource final : public WorkloadSource {
 public:
  explicit KinetoSource(const v1::KinetoTraces& traces) : traces_(traces) {}

  absl::StatusOr<LoadedWorkload> Load(const Request& request, const JobContext& context, Warnings& warnings) override {
    ASSIGN_OR_RETURN(replay_, trace::ReadReplay(traces_, context, warnings));
    const bool own_network = request.network.kind == NetworkKind::kOwnTrace;
    trace::BindOptions options{.world = request.workload.virtual_world,
                               .comm_scale = request.workload.chakra.comm_scale};
    const std::string_view need = options.world > replay_.world ? "--virtual-world"
                                  : options.comm_scale != 1     ? "--comm-scale"
                                  : !own_network                ? "another network"
                                                                : "";
    if (!need.empty()) RETURN_IF_ERROR(RequireSizes(replay_, need, warnings));
    if (!need.empty() && replay_.exchanges.empty()) {
      warnings.Add("the trace has no collective for ", need, " to change; record a run of two or more ranks");
    } else {
      WarnOfIdleExpansion(replay_, options.world, warnings);
    }
    if (!replay_.complete()) warnings.Add("the ranks that were not recorded mirror those that were");

    const calibration::CurveSet curves = own_network ? calibration::FitCurves(replay_) : calibration::CurveSet();
    if (own_network) options.time = OwnTiming(replay_, curves);
    LoadedWorkload loaded{
        .description = absl::StrCat(Counted(replay_.ranks.size(), "profiler trace"), " from ", replay_.ranks[0].file),
        .recorded_world = replay_.world};
    ASSIGN_OR_RETURN(loaded.workload, Bind(replay_, options));
    return loaded;
  }

  const trace::Replay* replay() const override { return &replay_; }

 private:
  const v1::KinetoTraces& traces_;
  trace::Replay replay_;
};

}  // namespace

std::unique_ptr<WorkloadSource> SourceOf(const v1::KinetoTraces* traces) {
  return std::make_unique<KinetoSource>(*traces);
}

}  // namespace orrery::simulate
