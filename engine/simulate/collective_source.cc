#include <memory>

#include "base/status.h"
#include "engine/simulate/workload_source.h"

namespace orrery::simulate {
namespace {

class CollectiveSource final : public WorkloadSource {
 public:
  explicit CollectiveSource(CollectiveInput input) : input_(input) {}

  absl::StatusOr<LoadedWorkload> Load(const Request& request, const JobContext&, Warnings& warnings) override {
    const WorkloadRequest& asked = request.workload;
    ASSIGN_OR_RETURN(const Bytes size, At("`size_bytes`", ScaleMessage(input_.size, asked.comm_scale)));
    uint32_t world = asked.virtual_world > 0 ? asked.virtual_world : input_.world;
    if (input_.world > 0 && input_.world != world) {
      warnings.Add("`world` has no effect: the collective runs on the ", world, " ranks of `virtual_world`");
    }
    if (world == 0) world = request.network.size();
    if (world == 0) return BadInput("`collective` needs `world`, or a network that sets the number of ranks");
    RETURN_IF_ERROR(CheckWorld(world));
    LoadedWorkload loaded{.description = absl::StrCat(NameOf(input_.kind), " of ", FormatBytes(input_.size)),
                          .recorded_world = world};
    ASSIGN_OR_RETURN(loaded.workload, SingleCollective(input_.kind, size, world, warnings));
    return loaded;
  }

 private:
  CollectiveInput input_;
};

}  // namespace

std::unique_ptr<WorkloadSource> SourceOf(CollectiveInput input) { return std::make_unique<CollectiveSource>(input); }

}  // namespace orrery::simulate
