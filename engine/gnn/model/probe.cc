#include "engine/gnn/model/probe.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "engine/gnn/io/scramble.h"

namespace orrery::gnn {
namespace {

// The probe's edges, as a stored graph has them.
struct ProbeGraph {
  explicit ProbeGraph(std::vector<Probe::Edge> edges) {
    std::ranges::stable_sort(edges, {}, &Probe::Edge::target);
    for (const auto [source, target, weight] : edges) {
      if (source != target) {
        ++degrees[target].neighbours;
        sources.push_back(source);
        weights.push_back(weight);
        continue;
      }
      LoopWeights& loops = loop_weights[target];
      if (degrees[target].loops++ == 0) loops = {.least = weight, .greatest = weight};
      loops = {loops.sum + weight, weight, std::min(loops.least, weight), std::max(loops.greatest, weight)};
    }
    sources.resize(sources.size() + kPrefetchEdges);
  }

  // Half of each node's edges, so that the probe also tries a state that is carried on.
  Neighbours Half(bool first, Rows messages) const {
    Neighbours half = {
        .rows = messages.data, .stride = StrideOf(messages.width), .edges = sources.data(), .weights = weights.data()};
    const uint32_t* list = sources.data();
    for (int node = 0; node < kTileRows; list += degrees[node++].neighbours) {
      const std::span all(list, degrees[node].neighbours);
      half.sources[node] = first ? all.first(all.size() / 2) : all.subspan(all.size() / 2);
    }
    return half;
  }

  std::array<Degree, kTileRows> degrees;
  std::array<LoopWeights, kTileRows> loop_weights;
  std::vector<uint32_t> sources;
  std::vector<float> weights;
};

struct OwnedTile {
  explicit OwnedTile(int width) : floats(int64_t{kTileRows} * StrideOf(width)), rows{floats.data(), width} {}

  Array<float> floats;
  Rows rows;
};

double LargestError(Rows actual, const Tensor& expected) {
  const std::span<const float> values = expected.values();
  const auto magnitude = [](double value) { return std::abs(value); };
  const double usual = std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), magnitude) /
                       static_cast<double>(values.size());
  double largest = 0;
  for (int node = 0; node < expected.size(0); ++node) {
    const std::span<const float> row = values.subspan(node * actual.width, actual.width);
    const double scale = magnitude(std::ranges::max(row, {}, magnitude)) + usual + std::numeric_limits<float>::min();
    for (int column = 0; column < actual.width; ++column) {
      const double error = magnitude(actual.row(node)[column] - row[column]) / scale;
      largest = std::isnan(error) ? std::numeric_limits<double>::infinity() : std::max(largest, error);
    }
  }
  return largest;
}

void RoundAsStored(Precision precision, Rows rows) {
  const Array<char> stored(kTileRows * RowBytes(rows.width, precision));
  Narrow(precision, rows.values(), stored.data());
  Widen(precision, stored.data(), rows.values());
}

OwnedTile RunProbe(const Model& model, const Probe& probe) {
  const ProbeGraph graph(probe.edges);
  const int nodes = probe.features.size(0);
  OwnedTile own(probe.features.size(1));
  OwnedTile kept(0);
  for (int node = 0; node < nodes; ++node) {
    std::ranges::copy(probe.features.values().subspan(node * own.rows.width, own.rows.width), own.rows.row(node));
  }
  for (const Pass& pass : model.passes) {
    OwnedTile output(pass.output_width);
    OwnedTile output_kept(pass.output_kept_width);
    const OwnedTile scratch(pass.scratch_width);
    MomentSums sums(own.rows.width);
    sums.Add(own.rows, nodes);
    const Frame frame = {{graph.degrees.data(), graph.weights.data(), graph.loop_weights.data()},
                         own.rows,
                         kept.rows,
                         output.rows,
                         output_kept.rows,
                         scratch.rows.data,
                         sums.Finish()};
    const Rows state = pass.state.In(frame);
    if (pass.layer != nullptr) {
      pass.layer->Clear(state);
      for (const bool first : {true, false}) pass.Gather(graph.Half(first, own.rows), pass.targets.In(frame), state);
    }
    pass.Finish(frame, state);
    own = std::move(output);
    kept = std::move(output_kept);
    if (pass.is_idle || &pass == &model.passes.back()) continue;
    RoundAsStored(model.precision, own.rows);
    RoundAsStored(model.precision, kept.rows);
  }
  return own;
}

}  // namespace

double ProbeError(const Model& model, const Probe& probe) {
  return LargestError(RunProbe(model, probe).rows, probe.expected);
}

double ProbeDifference(const Model& model, const Model& exact, const Probe& probe) {
  const OwnedTile output = RunProbe(exact, probe);
  const int nodes = probe.features.size(0);
  std::vector<float> values;
  for (int node = 0; node < nodes; ++node) {
    values.insert(values.end(), output.rows.row(node), output.rows.row(node) + output.rows.width);
  }
  return LargestError(RunProbe(model, probe).rows, Tensor({nodes, output.rows.width}, values));
}

Probe MakeProbe(int features) {
  constexpr uint32_t kNodes = 97;
  constexpr int kEdges = 800;
  uint64_t draws = 0;
  const auto uniform = [&] { return static_cast<double>(Scramble(++draws) >> 11) * 0x1p-53; };
  std::vector<Probe::Edge> edges(kEdges);
  for (Probe::Edge& edge : edges) {
    // The cube makes hubs.
    edge = {static_cast<uint32_t>(kNodes * uniform()), static_cast<uint32_t>(kNodes * std::pow(uniform(), 3))};
  }
  std::vector<float> values(int64_t{kNodes} * features);
  for (float& value : values) value = static_cast<float>(std::sqrt(12.0) * (uniform() - 0.5));
  return {std::move(edges), Tensor({kNodes, features}, values), Tensor::Filled({0}, 0)};
}

}  // namespace orrery::gnn
