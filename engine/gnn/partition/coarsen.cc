#include "engine/gnn/partition/coarsen.h"

#include <algorithm>
#include <numeric>

namespace orrery::gnn {
namespace {

constexpr int kMostPasses = 5;
constexpr int64_t kSettledOneIn = 50;
constexpr size_t kContractedBatch = 4096;
// A hub chooses among the first of its neighbours' clusters.
constexpr int64_t kMostChoices = 65'536;

class Propagation {
 public:
  Propagation(const Adjacency& graph, const Array<uint32_t>& weights, int64_t cap)
      : graph_(graph), weights_(weights), cap_(cap), nodes_(graph.nodes()), cluster_of_(nodes_), loads_(nodes_) {
    std::iota(cluster_of_.begin(), cluster_of_.end(), 0);
    for (int64_t node = 0; node < nodes_; ++node) loads_[node] = WeightOf(node);
  }

  // Returns how many nodes moved.
  absl::StatusOr<int64_t> Pass() {
    int64_t moved = 0;
    RETURN_IF_ERROR(ForEachNode([&](int64_t node) {
      const uint32_t own = cluster_of_[node];
      uint32_t best = own;
      // Ties go to the node's own cluster, and among others by chance.
      uint64_t best_score = uint64_t{tally_.TimesOf(own)} << 32 | 0xffffffffU;
      for (int64_t i = 0; i < tally_.size(); ++i) {
        const auto [cluster, times] = tally_[i];
        if (times < best_score >> 32) continue;
        const uint64_t score = uint64_t{times} << 32 | Scramble(node << 32 | cluster) >> 33;
        if (score <= best_score || !HasRoom(cluster, node)) continue;
        best = cluster;
        best_score = score;
      }
      if (best == own) return;
      ++moved;
      Move(node, best);
    }));
    return moved;
  }

  // The leaves of a star whose cluster is full, and nodes without edges, can join no neighbour. Those that would
  // choose the same cluster form new ones together, so that such graphs shrink too.
  absl::Status GroupLoners() {
    const Array<uint32_t> group_plus_one(nodes_ + 1);
    const auto is_alone = [&](int64_t node) {
      __builtin_prefetch(&loads_[cluster_of_[std::min(node + kEdgesAhead, nodes_ - 1)]]);
      return loads_[cluster_of_[node]] == WeightOf(node);
    };
    const auto regroup = [&](int64_t node) {
      if (!is_alone(node)) return;
      Tally::Count favourite = {.key = static_cast<uint32_t>(nodes_)};
      for (int64_t i = 0; i < tally_.size(); ++i) favourite = tally_[i].times > favourite.times ? tally_[i] : favourite;
      uint32_t& group = group_plus_one[favourite.key];
      if (group != 0 && HasRoom(group - 1, node)) Move(node, group - 1);
      group = cluster_of_[node] + 1;
    };
    return ForEachNode(regroup, is_alone);
  }

  Clustering Finish() {
    Array<uint32_t> weights(nodes_ - std::ranges::count(loads_, 0));
    uint32_t count = 0;
    for (uint32_t& load_then_number : loads_) {
      if (load_then_number == 0) continue;
      weights[count] = load_then_number;
      load_then_number = count++;
    }
    for (uint32_t& cluster : cluster_of_) cluster = loads_[cluster];
    return {std::move(cluster_of_), std::move(weights)};
  }

 private:
  template <typename Visit, typename Wanted = EveryNode>
  absl::Status ForEachNode(Visit visit, Wanted wanted = {}) {
    return TallyNeighbours(graph_, tally_, cluster_of_.data(), visit, wanted);
  }

  uint32_t WeightOf(int64_t node) const { return weights_.size() > 0 ? weights_[node] : 1; }

  bool HasRoom(uint32_t cluster, int64_t node) const { return int64_t{loads_[cluster]} + WeightOf(node) <= cap_; }

  void Move(int64_t node, uint32_t cluster) {
    loads_[cluster_of_[node]] -= WeightOf(node);
    loads_[cluster] += WeightOf(node);
    cluster_of_[node] = cluster;
  }

  const Adjacency& graph_;
  const Array<uint32_t>& weights_;
  const int64_t cap_;
  const int64_t nodes_;
  Array<uint32_t> cluster_of_;
  Array<uint32_t> loads_;
  Tally tally_{kMostChoices};
};

}  // namespace

absl::StatusOr<Clustering> FindClusters(const Adjacency& graph, const Array<uint32_t>& weights, int64_t cap,
                                        const std::function<void(double fraction)>& progress) {
  Propagation propagation(graph, weights, cap);
  for (int pass = 0; pass < kMostPasses; ++pass) {
    progress(static_cast<double>(pass) / kMostPasses);
    ASSIGN_OR_RETURN(const int64_t moved, propagation.Pass());
    if (moved * kSettledOneIn <= graph.nodes()) break;
  }
  RETURN_IF_ERROR(propagation.GroupLoners());
  return propagation.Finish();
}

absl::StatusOr<Adjacency> Contract(Workspace& workspace, const Adjacency& graph, const Array<uint32_t>& cluster_of,
                                   int64_t clusters, Bytes memory) {
  const EdgeScan between_clusters = [&](EdgeVisitor visit) {
    std::vector<Edge> batch(kContractedBatch);
    size_t count = 0;
    const auto take = [&](int64_t node, uint32_t, std::span<const uint32_t> neighbours) {
      const uint32_t own = cluster_of[node];
      for (const uint32_t& neighbour : neighbours) {
        __builtin_prefetch(cluster_of.data() + (&neighbour)[kEdgesAhead]);
        batch[count] = {cluster_of[neighbour], own};
        count += batch[count].source != own ? 1 : 0;
        if (count == kContractedBatch) visit(std::span(batch).first(std::exchange(count, 0)));
      }
    };
    absl::Status status = graph.Scan(0, graph.nodes(), take, [](int64_t) {});
    visit(std::span(batch).first(count));
    return status;
  };
  return Adjacency::Build(workspace, clusters, between_clusters, memory);
}

}  // namespace orrery::gnn
