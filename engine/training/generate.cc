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
  const v1::TrainingWorkload& given = request.run().model();
  if (given.has_run()) return BadInput("the files hold one step, so `tokens` and its options do not apply");
  Warnings warnings;
  ASSIGN_OR_RETURN(const Setup setup, ReadSetup(request.run(), context.files, warnings));
  ASSIGN_OR_RETURN(const Layout layout, ResolveLayout(given.layout(), setup.model, setup.framework));
  ASSIGN_OR_RETURN(const Blocks blocks, MakeBlocks(setup.With(layout)));
  WarnOfChoices(given, setup.With(layout), blocks, warnings);
  ASSIGN_OR_RETURN(const std::unique_ptr<SizedCluster> cluster, SizedCluster::Create(setup.hardware, layout.world()));
  ASSIGN_OR_RETURN(Program program, MakeProgram(setup.With(layout), blocks));
  ASSIGN_OR_RETURN(program, cluster->Price(program));
  ASSIGN_OR_RETURN(cluster::Workload workload, WorkloadOf(program));

  v1::GenerateResult result;
  for (const cluster::Graph& graph : workload.graphs)
    result.set_nodes(result.nodes() + graph.ops().size() * layout.stage_size());
  if (result.nodes() > kMostNodes) {
    return OverLimit("the files would hold ", result.nodes(), " nodes, and the limit is ", kMostNodes,
                     "; `orrery simulate` takes the same options and needs no files");
  }
  std::string tag = given.has_config() ? "model" : setup.model.name;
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
