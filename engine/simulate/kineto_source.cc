#include <string_view>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/measured_models.h"
#include "engine/simulate/workload_source.h"
#include "engine/trace/bind.h"

namespace orrery::simulate {
namespace {

class KinetoSource final : public WorkloadSource {
 public:
  explicit KinetoSource(const v1::KinetoTraces& traces) : traces_(traces) {}

  absl::StatusOr<LoadedWorkload> Load(const Request& request, const JobContext& context, Warnings& warnings) override {
    ASSIGN_OR_RETURN(replay_, trace::ReadReplay(traces_, context, warnings));
    const bool own_network = request.network.kind == NetworkKind::kOwnTrace;
    ExpandOptions options = request.workload.expansion();
    const std::string_view need = options.world > replay_.world ? "`virtual_world`"
                                  : options.comm_scale != 1     ? "`comm_scale`"
                                  : !own_network                ? "another network"
                                                                : "";
    if (!need.empty()) RETURN_IF_ERROR(RequireSizes(replay_, need, warnings));
    if (!replay_.complete()) warnings.Add("the ranks that were not recorded mirror those that were");

    if (own_network) options.time = calibration::OwnTiming(replay_);
    ASSIGN_OR_RETURN(Workload traced, Bind(replay_));
    ASSIGN_OR_RETURN(Expanded expanded, Expand(std::move(traced), options, warnings));
    return LoadedWorkload{
        .workload = std::move(expanded.workload),
        .description = absl::StrCat(Counted(replay_.ranks.size(), "profiler trace"), " from ", replay_.ranks[0].file),
        .recorded_world = replay_.world,
        .layout = std::move(expanded.layout)};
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
