#include "engine/gnn/partition/partition.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "engine/gnn/partition/coarsen.h"
#include "engine/gnn/partition/metis_cut.h"

namespace orrery::gnn {
namespace {

// The first clusters are about as many rows as a core's cache holds.
constexpr int64_t kLargestFirstCluster = 2000;
// METIS needs this many clusters to a part to balance them well.
constexpr int64_t kClustersPerPart = 24;
constexpr double kImbalance = 1.03;
constexpr int kMostRefinements = 4;

// Coarsening ends once its levels together have this many times the graph's edges. Only a graph without communities
// gets there.
constexpr double kMostCoarseEdges = 2.5;

// The nodes of one level, in an order that keeps those of each cluster together.
struct Placement {
  Array<uint16_t> part_of;
  Array<uint32_t> place_of;
};

struct Level {
  BlockFile cluster_of;
  int64_t nodes = 0;
};

// For a graph that is still too large for METIS.
Array<uint32_t> CutInOrder(const Array<uint32_t>& weights, int64_t total, int parts) {
  Array<uint32_t> part_of(weights.size());
  for (int64_t node = 0, before = 0; node < weights.size(); before += weights[node++]) {
    part_of[node] = before * parts / total;
  }
  return part_of;
}

// Returns the part of each cluster of the last level.
absl::StatusOr<Array<uint32_t>> CoarsenAndCut(Workspace& workspace, const Adjacency& graph, int parts, Bytes memory,
                                              std::vector<Level>& levels) {
  const int64_t cap = std::max<int64_t>(2, graph.nodes() / parts / kClustersPerPart);
  Array<uint32_t> weights;
  std::optional<Adjacency> coarse;
  const auto current = [&]() -> const Adjacency& { return coarse ? *coarse : graph; };

  ASSIGN_OR_RETURN(bool fits, FitsMetis(graph, memory));
  for (double coarse_edges = 0; !fits && coarse_edges <= kMostCoarseEdges * static_cast<double>(graph.edges());) {
    const bool first = !coarse;
    ASSIGN_OR_RETURN(Clustering clustering,
                     FindClusters(current(), weights, first ? std::min(cap, kLargestFirstCluster) : cap,
                                  [&](double fraction) { workspace.progress("coarsening", fraction); }));
    // Once the clusters are full, more levels would change nothing.
    if (!first && clustering.weights.size() * 10 > weights.size() * 9) break;
    weights = std::move(clustering.weights);
    ASSIGN_OR_RETURN(coarse, Contract(workspace, current(), clustering.cluster_of, weights.size(),
                                      memory - weights.bytes() - clustering.cluster_of.bytes()));
    ASSIGN_OR_RETURN(BlockFile cluster_of, SetAside(workspace, clustering.cluster_of));
    levels.push_back({std::move(cluster_of), clustering.cluster_of.size()});
    clustering = {};
    coarse_edges += static_cast<double>(coarse->edges());
    ASSIGN_OR_RETURN(fits, FitsMetis(*coarse, memory));
  }
  workspace.progress("partitioning", 0);
  if (!fits && !NodesFitMetis(current(), memory)) return CutInOrder(weights, graph.nodes(), parts);
  return CutWithMetis(current(), weights, parts, fits, memory);
}

// From the clusters of a level to its nodes.
absl::StatusOr<Placement> Descend(const Level& level, Placement clusters) {
  Placement nodes = {Array<uint16_t>(level.nodes)};
  ASSIGN_OR_RETURN(nodes.place_of, LoadArray<uint32_t>(level.cluster_of, level.nodes));
  for (int64_t node = 0; node < level.nodes; ++node) {
    nodes.part_of[node] = clusters.part_of[nodes.place_of[node]];
    nodes.place_of[node] = clusters.place_of[nodes.place_of[node]];
  }
  const Array<uint32_t>& starts = clusters.place_of;
  std::ranges::fill(starts, 0);
  for (const uint32_t place : nodes.place_of) ++starts[place];
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
  for (uint32_t& place : nodes.place_of) place = starts[place]++;
  return nodes;
}

absl::StatusOr<Placement> PlaceByClusters(Workspace& workspace, const Adjacency& graph, int parts, Bytes memory) {
  std::vector<Level> levels;
  Placement placement;
  ASSIGN_OR_RETURN(placement.place_of, CoarsenAndCut(workspace, graph, parts, memory, levels));
  placement.part_of = Array<uint16_t>(placement.place_of.size());
  std::ranges::copy(placement.place_of, placement.part_of.begin());
  std::iota(placement.place_of.begin(), placement.place_of.end(), 0);
  for (; !levels.empty(); levels.pop_back()) {
    ASSIGN_OR_RETURN(placement, Descend(levels.back(), std::move(placement)));
  }
  return placement;
}

absl::Status Refine(Workspace& workspace, const Adjacency& graph, const Array<uint16_t>& part_of,
                    std::vector<PartSize>& sizes) {
  const auto largest =
      static_cast<int64_t>(kImbalance * static_cast<double>(CeilDiv(graph.nodes(), std::ssize(sizes))));
  Tally tally(8 * std::ssize(sizes));
  for (int pass = 0; pass < kMostRefinements; ++pass) {
    workspace.progress("partitioning", (pass + 1.0) / (kMostRefinements + 1));
    int64_t cut = 0;
    int64_t gain = 0;
    for (PartSize& size : sizes) size.edges = 0;
    RETURN_IF_ERROR(TallyNeighbours(graph, tally, part_of.data(), [&](int64_t node) {
      const Tally::Count own = {part_of[node], tally.TimesOf(part_of[node])};
      Tally::Count best = own;
      int64_t degree = 0;
      for (int64_t i = 0; i < tally.size(); ++i) {
        const Tally::Count other = tally[i];
        degree += other.times;
        if (other.times > best.times && sizes[other.key].nodes < largest && sizes[own.key].nodes > 1) best = other;
      }
      cut += degree - own.times;
      gain += 2 * int64_t{best.times - own.times};
      --sizes[own.key].nodes;
      ++sizes[best.key].nodes;
      sizes[best.key].edges += degree;
      part_of[node] = best.key;
    }));
    if (gain * 100 <= cut) break;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Partition> PartitionGraph(Workspace& workspace, const Adjacency& graph, int parts, Bytes memory) {
  const int64_t nodes = graph.nodes();
  std::vector<PartSize> sizes(parts);
  if (parts == 1 || parts == nodes || graph.edges() == 0) {
    Array<uint32_t> place_of(nodes);
    std::iota(place_of.begin(), place_of.end(), 0);
    for (int part = 0; part < parts; ++part) sizes[part] = {(nodes + part) / parts, graph.edges() / parts};
    return Partition{std::move(sizes), std::move(place_of)};
  }
  ASSIGN_OR_RETURN(Placement placement, PlaceByClusters(workspace, graph, parts, memory));
  for (const uint16_t part : placement.part_of) ++sizes[part].nodes;
  RETURN_IF_ERROR(Refine(workspace, graph, placement.part_of, sizes));

  // A stable sort by part.
  const Array<uint32_t> order(nodes);
  for (int64_t node = 0; node < nodes; ++node) order[placement.place_of[node]] = node;
  std::vector<int64_t> starts = {0};
  for (const PartSize& size : sizes) starts.push_back(starts.back() + size.nodes);
  for (const uint32_t node : order) placement.place_of[node] = starts[placement.part_of[node]]++;
  std::erase_if(sizes, [](const PartSize& size) { return size.nodes == 0; });
  return Partition{std::move(sizes), std::move(placement.place_of)};
}

}  // namespace orrery::gnn
