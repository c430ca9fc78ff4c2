// Gives the exchanges of a program their times, which the simulator's collective model knows.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/nccl/cohort.h"
#include "engine/cluster/routing/ecmp_router.h"
#include "engine/training/program.h"

namespace orrery::training {

// Of an operation, on the ranks of a stage where it is slowest.
using CostOnStage = absl::FunctionRef<absl::StatusOr<cluster::Cost>(uint32_t stage, const cluster::Op& op)>;

// Fails if the step would pass the simulator's limits.
absl::StatusOr<Program> Priced(Program program, double compute_scale, CostOnStage cost_of);

// A cluster of one size, on which many layouts are timed. It routes each shape of group once. Thread-safe.
class SizedCluster {
 public:
  static absl::StatusOr<std::unique_ptr<SizedCluster>> Create(const Hardware& hardware, uint32_t world);

  // In closed form. The program has as many ranks as the cluster.
  absl::StatusOr<Program> Price(const Program& program);
  absl::StatusOr<cluster::Cost> CostOf(const Layout& layout, uint32_t stage, const cluster::Op& op);
  // The step that `orrery simulate` gives, in which overlapped exchanges share a GPU's links.
  absl::StatusOr<Nanos> Simulate(const Program& program, const std::stop_token& stop) const;

 private:
  // Groups that run at once.
  struct Pattern {
    uint32_t first_rank = 0;
    uint32_t ranks = 0;
    uint32_t stride = 0;  // for sends, how far ahead the peer is
    uint32_t size = 0;    // 0 for sends

    auto operator<=>(const Pattern&) const = default;
  };
  struct Groups {
    cluster::nccl::Cohort cohort;
    absl::flat_hash_map<std::tuple<size_t, size_t, cluster::nccl::Function, Bytes>, cluster::Cost> costs;
  };

  explicit SizedCluster(cluster::Scenario scenario);
  Groups& GroupsOf(const Pattern& pattern);

  const cluster::Scenario scenario_;  // without a workload
  std::mutex mutex_;                  // guards all below
  cluster::EcmpRouter router_;
  cluster::nccl::LoadMeter meter_;
  std::map<Pattern, Groups> groups_;
};

}  // namespace orrery::training
