#include "engine/gnn/partition/metis_cut.h"

#include <malloc.h>
#include <metis.h>

#include <algorithm>
#include <numeric>
#include <tuple>

namespace orrery::gnn {
namespace {

static_assert(sizeof(idx_t) == sizeof(uint32_t));

// METIS keeps every level of its own coarsening, and in a graph without structure the edges hardly thin out from one
// to the next. These cover that case, with our copy of the input. An edge counts once in each direction.
constexpr Bytes kBytesPerNode = 200;
constexpr Bytes kBytesPerEdge = 120;

constexpr idx_t kClusterImbalancePerMille = 10;

// METIS adds weights up in 32 bits.
constexpr int64_t kMostTotalWeight = 500'000'000;
constexpr int64_t kMostEdges = 200'000'000;

int64_t EdgesThatFit(const Adjacency& graph, Bytes scratch) {
  return std::min(kMostEdges, (scratch - graph.nodes() * kBytesPerNode) / kBytesPerEdge);
}

struct Link {
  auto operator<=>(const Link&) const = default;

  uint32_t from;
  uint32_t to;
  uint32_t weight;
};

// Each node's `most` heaviest links, and their reverses, in order.
absl::StatusOr<std::vector<Link>> HeaviestLinks(const Adjacency& graph, int64_t most) {
  const int64_t divisor = 1 + graph.edges() / kMostTotalWeight;
  const bool keeps_all = most >= graph.nodes();
  std::vector<Link> links;
  Tally tally(graph.nodes());
  std::vector<Tally::Count> kept;
  RETURN_IF_ERROR(TallyNeighbours<uint32_t>(graph, tally, nullptr, [&](int64_t node) {
    const auto from = static_cast<uint32_t>(node);
    kept.clear();
    for (int64_t i = 0; i < tally.size(); ++i) kept.push_back(tally[i]);
    if (std::ssize(kept) > most) {
      std::ranges::nth_element(kept, kept.begin() + most, std::greater(), [&](Tally::Count to) {
        return std::pair(to.times, Scramble(uint64_t{from} << 32 | to.key));
      });
      kept.resize(most);
    }
    for (const auto [to, times] : kept) {
      const auto weight = static_cast<uint32_t>(CeilDiv(times, divisor));
      links.push_back({from, to, weight});
      if (!keeps_all) links.push_back({to, from, weight});
    }
  }));
  if (keeps_all) return links;
  std::ranges::sort(links);
  links.erase(std::ranges::unique(links).begin(), links.end());
  return links;
}

}  // namespace

absl::StatusOr<bool> FitsMetis(const Adjacency& graph, Bytes scratch) {
  const int64_t room = EdgesThatFit(graph, scratch);
  if (graph.edges() <= room) return true;
  if (room < graph.nodes()) return false;
  int64_t distinct = 0;
  Tally tally(graph.nodes());
  RETURN_IF_ERROR(TallyNeighbours<uint32_t>(graph, tally, nullptr, [&](int64_t) { distinct += tally.size(); }));
  return distinct <= room;
}

bool NodesFitMetis(const Adjacency& graph, Bytes scratch) { return EdgesThatFit(graph, scratch) >= 2 * graph.nodes(); }

absl::StatusOr<Array<uint32_t>> CutWithMetis(const Adjacency& graph, const Array<uint32_t>& weights, int parts,
                                             bool fits, Bytes scratch) {
  auto nodes = static_cast<idx_t>(graph.nodes());
  const int64_t most = fits ? nodes : std::max<int64_t>(1, EdgesThatFit(graph, scratch) / nodes / 2);
  ASSIGN_OR_RETURN(std::vector<Link> links, HeaviestLinks(graph, most));
  const Array<idx_t> offsets(nodes + 1);
  const Array<idx_t> neighbours(std::ssize(links));
  const Array<idx_t> link_weights(std::ssize(links));
  for (int64_t i = 0; i < std::ssize(links); ++i) {
    ++offsets[links[i].from + 1];
    neighbours[i] = static_cast<idx_t>(links[i].to);
    link_weights[i] = static_cast<idx_t>(links[i].weight);
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  links = std::vector<Link>();

  idx_t options[METIS_NOPTIONS];
  METIS_SetDefaultOptions(options);
  options[METIS_OPTION_SEED] = 1;
  // A node that landed in the wrong cluster can go home later only if METIS has left that part some room.
  if (std::ranges::any_of(weights, [](uint32_t weight) { return weight > 1; })) {
    options[METIS_OPTION_UFACTOR] = kClusterImbalancePerMille;
  }
  idx_t constraints = 1;
  idx_t cut = 0;
  Array<uint32_t> part_of(nodes);
  const int status = METIS_PartGraphKway(&nodes, &constraints, offsets.data(), neighbours.data(),
                                         reinterpret_cast<idx_t*>(weights.data()), nullptr, link_weights.data(), &parts,
                                         nullptr, nullptr, options, &cut, reinterpret_cast<idx_t*>(part_of.data()));
  malloc_trim(0);  // What METIS has freed must not stay resident.
  if (status != METIS_OK) return absl::InternalError(absl::StrCat("METIS failed with status ", status));
  return part_of;
}

}  // namespace orrery::gnn
