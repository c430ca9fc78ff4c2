#include "engine/gnn/layers/layer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace orrery::gnn {
namespace {

// One node's incoming edges, as a layer with these options sees them.
class Incoming {
 public:
  Incoming() = default;

  // `weights` moves on to those of the next node.
  Incoming(const EdgeOptions& options, const Tile& tile, int node, const float*& weights)
      : neighbours_(tile.degrees[node].neighbours), given_(tile.degrees[node].loops) {
    if (options.weighted) {
      const float* first = std::exchange(weights, weights + neighbours_);
      neighbours_weight_ = std::accumulate(first, weights, 0.0);
      given_weights_ = tile.loop_weights[node];
    } else {
      neighbours_weight_ = static_cast<double>(neighbours_);
      given_weights_ = {.sum = static_cast<float>(given_), .last = 1, .least = 1, .greatest = 1};
    }
    if (options.self_loops == SelfLoops::kAsGiven) return;
    const double mean = neighbours_weight_ / static_cast<double>(std::max<int64_t>(1, neighbours_));
    const bool keeps_last = options.self_loops == SelfLoops::kComplete && given_ > 0;
    added_ = keeps_last ? given_weights_.last : options.loop_weight.value_or(mean);
    if (options.self_loops != SelfLoops::kAdd) given_ = 0;
  }

  int64_t loops() const { return given_ + (added_ ? 1 : 0); }
  int64_t count() const { return neighbours_ + loops(); }

  // Those between the extremes share what is left of the sum.
  float LoopWeight(int64_t index) const {
    if (index == given_) return *added_;
    const LoopWeights& given = given_weights_;
    if (index == 0 || given.least == given.greatest) return given.least;
    if (index == 1) return given.greatest;
    return (given.sum - given.least - given.greatest) / static_cast<float>(given_ - 2);
  }

  double InverseRootOfDegree() const {
    const double degree = neighbours_weight_ + (given_ > 0 ? given_weights_.sum : 0) + added_.value_or(0);
    return degree == 0 ? 0 : 1 / std::sqrt(degree);
  }

 private:
  int64_t neighbours_ = 0;
  int64_t given_ = 0;
  double neighbours_weight_ = 0;
  LoopWeights given_weights_;
  std::optional<float> added_;
};

std::array<Incoming, kTileRows> IncomingOf(const EdgeOptions& options, const Tile& tile) {
  std::array<Incoming, kTileRows> nodes;
  const float* weights = tile.weights;
  for (int node = 0; node < kTileRows; ++node) nodes[node] = Incoming(options, tile, node, weights);
  return nodes;
}

}  // namespace

void Layer::Prepare(const Tile& tile, Rows rows, Rows messages) const {
  RowFactors factors;
  std::ranges::transform(IncomingOf(edges_, tile), factors.begin(), &Incoming::InverseRootOfDegree);
  ScaleRows(rows, factors, messages);
}

void Layer::GatherLoops(const Tile& tile, Rows messages, Rows targets, Rows state) const {
  constexpr int kLoopsAtOnce = 8;
  const std::array<Incoming, kTileRows> nodes = IncomingOf(edges_, tile);
  const int64_t most = std::ranges::max_element(nodes, {}, &Incoming::loops)->loops();
  for (int64_t first = 0; first < most; first += kLoopsAtOnce) {
    std::array<uint32_t, kTileRows * kLoopsAtOnce + kPrefetchEdges> sources = {};
    std::array<float, kTileRows * kLoopsAtOnce> weights;
    Neighbours loops = {
        .rows = messages.data, .stride = StrideOf(messages.width), .edges = sources.data(), .weights = weights.data()};
    size_t end = 0;
    for (int node = 0; node < kTileRows; ++node) {
      const size_t begin = end;
      for (int64_t loop = first; loop < std::min(nodes[node].loops(), first + kLoopsAtOnce); ++loop, ++end) {
        sources[end] = node;
        weights[end] = nodes[node].LoopWeight(loop);
      }
      loops.sources[node] = std::span(sources).subspan(begin, end - begin);
    }
    Gather(loops, targets, state);
  }
}

RowFactors Layer::FinalFactors(const Tile& tile) const {
  RowFactors factors;
  std::ranges::transform(IncomingOf(edges_, tile), factors.begin(), [&](const Incoming& node) {
    if (node.count() == 0) return 0.0;
    const double share = edges_.reduction == Reduction::kMean ? 1 / static_cast<double>(node.count()) : 1;
    return edges_.normalize ? share * node.InverseRootOfDegree() : share;
  });
  return factors;
}

}  // namespace orrery::gnn
