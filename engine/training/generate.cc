#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "engine/core/parallel.h"
#include "engine/formats/chakra/writer.h"
#include "engine/training/graphs.h"
#include "engine/training/pricing.h"
#include "engine/training/training.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::training {
namespace {

constexpr uint64_t kMostNodes = 100'000'000;

}  // namespace

absl::StatusOr<v1::GenerateResult> Generate(const v1::GenerateRequest& request, const JobContext& context) {
  RETURN_IF_ERROR(CheckOnlyModelAndCluster(request.run()));
  Warnings warnings;
  ASSIGN_OR_RETURN(const Hardware hardware, HardwareOf(request.run(), context.files, warnings));
  ASSIGN_OR_RETURN(const Model model, ReadModel(request.run().model(), context.files, warnings));
  ASSIGN_OR_RETURN(const Layout layout, ResolveLayout(request.run().model().layout(), model));
  WarnOfChoices(request.run().model().layout(), model, layout, hardware, warnings);
  ASSIGN_OR_RETURN(const std::unique_ptr<SizedCluster> cluster, SizedCluster::Create(hardware, layout.world()));
  ASSIGN_OR_RETURN(Program program, MakeProgram(model, layout, hardware));
  ASSIGN_OR_RETURN(program, cluster->Price(program));
  ASSIGN_OR_RETURN(cluster::Workload workload, WorkloadOf(program));

  v1::GenerateResult result;
  for (const cluster::Graph& graph : workload.graphs)
    result.set_nodes(result.nodes() + graph.ops().size() * layout.stage_size());
  if (result.nodes() > kMostNodes) {
    return OverLimit("the files would hold ", result.nodes(), " nodes, and the limit is ", kMostNodes,
                     "; `orrery simulate` takes the same options and needs no files");
  }
  std::string tag = request.run().model().has_config() ? "model" : model.name;
  std::ranges::replace(tag, '.', '_');
  result.set_tag(tag);
  result.set_world(layout.world());
  RETURN_IF_ERROR(context.artifacts.Write("comm_groups.json", NumberGroups(workload)));
  RETURN_IF_ERROR(ParallelFor(context, "writing", layout.world(), [&](int64_t rank) {
    return context.artifacts.Write(absl::StrCat("et.", tag, ".", rank, ".et"),
                                   WriteRecordedChakra(workload, static_cast<cluster::Rank>(rank)));
  }));
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::training
