// What Expand() makes of programs that look alike, where no description or hook tells them apart.
#include <functional>

#include "engine/cluster/expansion/expand.h"
#include "engine/cluster/expansion/gradients.h"
#include "tests/engine/calibration/predict.h"

namespace orrery {
namespace {

using cluster::CollectiveKind;
using cluster::Op;
using cluster::OpKind;
using cluster::Subject;
using Script = std::vector<Op>;

constexpr Nanos kMillisecond = 1'000'000;

Op Compute(Nanos ms) { return {.duration = ms * kMillisecond, .kind = OpKind::kCompute}; }
Op Update(Nanos ms) {
  return {.duration = ms * kMillisecond, .kind = OpKind::kCompute, .subject = Subject::kParameters};
}
Op StepEnd() { return {.mark = cluster::StepMark::kEnd}; }
Op Exchange(CollectiveKind kind, Bytes input, Subject subject = Subject::kUnknown) {
  return {.bytes = input, .kind = OpKind::kCollective, .collective = kind, .subject = subject};
}
Op Reduce(Bytes mib) { return Exchange(CollectiveKind::kAllReduce, mib * kMiB); }
Op Scatter(Bytes mib) { return Exchange(CollectiveKind::kReduceScatter, mib * kMiB); }
Op Gather(Bytes shard_mib) { return Exchange(CollectiveKind::kAllGather, shard_mib * kMiB); }
Op Bucket(Bytes mib) { return Exchange(CollectiveKind::kAllReduce, mib * kMiB, Subject::kParameters); }

Script Times(int count, const Script& part) {
  Script all;
  for (int i = 0; i < count; ++i) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Script Joined(const std::vector<Script>& parts) {
  Script all;
  for (const Script& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

absl::StatusOr<cluster::Graph> InOrder(Script script) {
  std::vector<cluster::Dependency> edges;
  for (uint32_t i = 0; i < script.size(); ++i) {
    script[i].id = i;
    if (i > 0) edges.push_back({i - 1, i});
  }
  return cluster::Graph::Create("script", std::move(script), {"op"}, edges);
}

// Two ranks run the script, on one group.
absl::StatusOr<Script> Grown(const Script& script, const cluster::ExpandOptions& options = {.world = 8},
                             const std::string& description = "undefined") {
  ASSIGN_OR_RETURN(cluster::Graph graph, InOrder(script));
  const cluster::RankBinding rank{.groups = {1}};
  Warnings warnings;
  ASSIGN_OR_RETURN(const cluster::Expanded out, Expand({.graphs = {std::move(graph)},
                                                        .groups = {cluster::WorldGroup(2), {"1", {0, 1}, description}},
                                                        .ranks = {rank, rank}},
                                                       options, warnings));
  return Script(out.workload.graphs[0].ops().begin(), out.workload.graphs[0].ops().end());
}

// Each operation's bytes or time.
std::vector<int64_t> Amounts(const Script& script) {
  std::vector<int64_t> amounts;
  amounts.reserve(script.size());
  for (const Op& op : script) amounts.push_back(op.kind == OpKind::kCompute ? op.duration : op.bytes);
  return amounts;
}

// `job` gives the script on so many ranks.
void ExpectGrowsAsTheJob(const std::function<Script(int)>& job, const cluster::ExpandOptions& options = {.world = 8}) {
  ASSERT_OK_AND_ASSIGN(const Script grown, Grown(job(2), options));
  EXPECT_EQ(Amounts(grown), Amounts(job(8)));
}

TEST(Roles, WeightsAreShardedThoughAnEncoderRunsFirst) {
  ExpectGrowsAsTheJob([](int n) {
    return Joined({{Compute(6)},
                   Times(4, {Gather(96 / n), Compute(2)}),
                   Times(4, {Gather(96 / n), Compute(4), Scatter(192)}),
                   {Update(8 / n)}});
  });
}

TEST(Roles, AStepMayBeOneMicroBatch) {
  ExpectGrowsAsTheJob([](int n) {
    return Times(2, {Compute(12), StepEnd(), Compute(12), Scatter(400), Update(16 / n), Gather(200 / n), StepEnd()});
  });
}

TEST(Roles, GatheredFeaturesAreNoWeightsWhereverTheyLie) {
  const Script backward = Times(4, {Compute(2), Bucket(25)});
  ExpectGrowsAsTheJob([&](int) { return Joined({{Gather(8), Compute(4)}, backward, {Update(8)}}); });
  ExpectGrowsAsTheJob([&](int) { return Joined({{Compute(4)}, backward, {Update(8), Gather(8)}}); });
  ExpectGrowsAsTheJob([&](Bytes n) { return Joined({{Compute(4), Gather(8), Reduce(8 * n)}, backward, {Update(8)}}); });
}

TEST(Roles, AnOptimizerIsShardedThoughEveryMicroBatchIsReduced) {
  ExpectGrowsAsTheJob(
      [](int n) { return Joined({Times(16, {Compute(3), Bucket(200)}), {Update(8 / n), Gather(200 / n)}}); });
}

TEST(Roles, TensorParallelismAfterAnEncoderIsNotTakenForReplicas) {
  const Script job = Joined({{Compute(3)}, Times(4, {Compute(1), Reduce(32)}), Times(4, {Compute(2), Reduce(32)})});
  EXPECT_THAT(Grown(job), IsBadInput("whether group '1' is data-parallel or tensor-parallel"));
}

TEST(Roles, GradientsAreExchangedOnceForEachUpdate) {
  const Script pass = {Compute(4), Reduce(1), Compute(8)};
  const auto exchanges = [](const Script& job) {
    const Script grown = Grown(job, {.world = 8, .gradients = kGiB}, "mesh_tp").value();
    return std::ranges::count(grown, kGiB, &Op::bytes);
  };
  EXPECT_EQ(exchanges(Joined({Times(3, Joined({pass, {Update(1), Update(1)}})), {StepEnd()}})), 3);
  EXPECT_EQ(exchanges(Times(2, Joined({pass, {StepEnd()}, pass, {Update(1), StepEnd()}}))), 2);
  EXPECT_EQ(exchanges(Times(4, Joined({{Update(1)}, pass, {StepEnd()}}))), 4);  // only the zeroing is known
}

TEST(Roles, WhatFollowsTheBackwardPassWaitsForItsLastBucket) {
  const Op ready = {.bytes = kMiB, .subject = Subject::kParameters};
  const Script script = {Compute(4), ready, Compute(4), ready, Reduce(8), Update(1)};
  ASSERT_OK_AND_ASSIGN(const cluster::Graph graph, WithGradientExchange(InOrder(script).value(), 2 * kMiB, 1));
  EXPECT_THAT(graph.successors(6), testing::ElementsAre(7));
  EXPECT_THAT(graph.successors(7), testing::UnorderedElementsAre(4, 5));
}

TEST(StrongScaling, DividesTheBatchAndNotTheModel) {
  const cluster::ExpandOptions strong{.world = 8, .strong_scaling = true};
  ExpectGrowsAsTheJob([](int n) { return Script{Compute(24 / n), Reduce(100), Update(8)}; }, strong);
  ExpectGrowsAsTheJob([](int n) { return Script{Compute(24 / n), Scatter(96), Update(16 / n), Gather(48 / n)}; },
                      strong);
  ASSERT_OK_AND_ASSIGN(const Script tensor, Grown({Compute(8), Reduce(64), Update(4)},
                                                  {.world = 8, .gradients = 0, .strong_scaling = true}, "mesh_tp"));
  EXPECT_EQ(Amounts(tensor), Amounts({Compute(2), Reduce(16), Update(4)}));
}

}  // namespace
}  // namespace orrery
