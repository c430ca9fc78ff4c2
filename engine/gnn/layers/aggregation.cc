// reduce_j(w_ji * x_j) + root * x_i + bias, over the incoming edges of i. A normalized message carries its own
// 1 / sqrt(d_j), and 1 / sqrt(d_i) comes last, so no edge needs to know both degrees.
#include <algorithm>

#include "engine/gnn/layers/layers.h"

namespace orrery::gnn {
namespace {

class Aggregation final : public Layer {
 public:
  explicit Aggregation(const Step& step)
      : Layer(*step.edges, step.width), root_(static_cast<float>(step.numbers[0])), bias_(step.bias) {}

  void Gather(const Neighbours& neighbours, Rows, Rows state) const override {
    Aggregate(edges().reduction, neighbours, state);
  }

  void Finish(const Tile& tile, Rows messages, Rows state, Rows output) const override {
    ScaleRows(state, FinalFactors(tile), output);
    if (root_ != 0) AddScaledRows(messages, root_, output);
    if (bias_) ScaleColumns(output, nullptr, bias_->values().data(), output);
  }

  void Clear(Rows state) const override {
    if (const float identity = IdentityOf(edges().reduction); identity == 0) {
      std::fill(state.data, state.row(kTileRows), 0.0F);  // A constant, which becomes a memset.
    } else {
      std::fill(state.data, state.row(kTileRows), identity);
    }
  }

 private:
  float root_;
  std::optional<Tensor> bias_;
};

int AggregationWidth(const Step& step, std::span<const int> in) {
  const bool root_is_lost = step.numbers[0] != 0 && step.edges->normalize;
  const bool bias_fits = !step.bias || std::ssize(step.bias->values()) == in[0];
  return bias_fits && !root_is_lost && !step.weight && !step.edge_term ? in[0] : 0;
}

}  // namespace

constexpr Operation kAggregate = {
    .name = "aggregate",
    .numbers = 1,
    .width = AggregationWidth,
    .layer = [](const Step& step) -> std::unique_ptr<Layer> { return std::make_unique<Aggregation>(step); }};

}  // namespace orrery::gnn
