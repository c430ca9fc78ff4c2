#include "engine/training/model.h"

#include <algorithm>

namespace orrery::training {
namespace {

struct LayerCounts {
  int64_t parameters = 0;
  double active_weights = 0;  // of the matrices that one token meets
  double mixing = 0;          // multiply-adds for a token that involve no weights
};

LayerCounts CountsOf(const Layer& layer, const Model& model) {
  LayerCounts counts{.parameters = layer.norms * model.Norm()};
  const auto add = [&](const std::vector<Matrix>& matrices, int64_t copies = 1, int64_t active = 1) {
    for (const Matrix& matrix : matrices) {
      counts.parameters += copies * matrix.parameters();
      counts.active_weights += static_cast<double>(active * matrix.inputs * matrix.outputs);
    }
  };
  if (const std::optional<Attention>& attention = layer.attention) {
    add(attention->Matrices(model.hidden));
    counts.parameters += attention->OtherParameters();
    counts.mixing = 2 * attention->MeanKeys(model.sequence) *
                    static_cast<double>(attention->query_width() + attention->attended_width());
  }
  if (const std::optional<Recurrence>& recurrence = layer.recurrence) {
    add(recurrence->Matrices(model.hidden));
    counts.parameters += recurrence->OtherParameters();
    counts.mixing = static_cast<double>(recurrence->StateWork());
  }
  if (layer.feed_forward) add({layer.feed_forward->Up(model.hidden), layer.feed_forward->Down(model.hidden)});
  if (const std::optional<Experts>& experts = layer.experts) {
    const int64_t width = experts->Width(model.hidden);
    add({experts->Router(model.hidden)});
    add(experts->Projections(model.hidden));
    add({experts->each.Up(width), experts->each.Down(width)}, experts->count, experts->active);
  }
  return counts;
}

}  // namespace

std::vector<Matrix> Attention::Matrices(int64_t hidden) const {
  const Matrix output{attended_width(), hidden, Split::kRows, output_bias};
  if (kv_rank == 0) {
    return {{hidden, query_width() + kv_width() + (output_gate ? attended_width() : 0), Split::kColumns, qkv_bias},
            output};
  }
  return {{hidden, query_rank + kv_rank + shared_key_size, Split::kNone, qkv_bias},
          {query_rank > 0 ? query_rank : hidden, query_width(), Split::kColumns},
          {kv_rank, kv_width() - heads * shared_key_size, Split::kColumns},
          output};
}

int64_t Attention::OtherParameters() const {
  const int64_t normed_heads = qk_norm == QkNorm::kNone ? 0 : qk_norm == QkNorm::kHead ? 2 : heads + kv_heads;
  return normed_heads * head_size + query_rank + kv_rank + (sinks ? heads : 0);
}

// A sliding window leaves out a triangle of the causal one.
double Attention::MeanKeys(int64_t sequence) const {
  const auto all = static_cast<double>(sequence);
  if (window == 0 || window >= sequence) return all / 2;
  const auto reach = static_cast<double>(window);
  if (!chunked) return (all - (all - reach) * (all - reach) / all) / 2;
  const auto rest = static_cast<double>(sequence % window);
  return ((all - rest) * reach + rest * rest) / all / 2;
}

// The first also makes the gate of the output.
std::vector<Matrix> Recurrence::Matrices(int64_t hidden) const {
  return {{hidden, qkv_width() + value_width() + gates * heads, Split::kColumns},
          {value_width(), hidden, Split::kRows}};
}

int64_t Recurrence::OtherParameters() const {
  return qkv_width() * (convolution + (convolution_bias ? 1 : 0)) + constants * heads + norm_size;
}

std::vector<Matrix> Experts::Projections(int64_t hidden) const {
  if (latent == 0) return {};
  return {{hidden, latent}, {latent, hidden}};
}

void Model::Append(const Layer& layer) {
  order.push_back(static_cast<uint16_t>(std::ranges::find(kinds, layer) - kinds.begin()));
  if (order.back() == kinds.size()) kinds.push_back(layer);
}

const Experts* Model::experts() const {
  for (const Layer& layer : kinds) {
    if (layer.experts) return &*layer.experts;
  }
  return nullptr;
}

int64_t Model::Parameters() const {
  int64_t parameters = ((tied ? 1 : 2) * vocab + learnt_positions) * hidden + Norm();
  for (size_t kind = 0; kind < kinds.size(); ++kind)
    parameters += std::ranges::count(order, kind) * CountsOf(kinds[kind], *this).parameters;
  return parameters;
}

// Each further prediction joins two vectors, runs a layer like the last, and has logits of its own.
double Model::FlopsPerToken(int64_t predictions, bool frozen) const {
  auto weights = static_cast<double>((1 + predictions) * vocab * hidden + predictions * 2 * hidden * hidden);
  double mixing = 0;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    const auto copies = static_cast<double>(std::ranges::count(order, kind) + (kind == order.back() ? predictions : 0));
    const LayerCounts counts = CountsOf(kinds[kind], *this);
    weights += copies * counts.active_weights;
    mixing += copies * counts.mixing;
  }
  return (frozen ? 4 : 6) * weights + 6 * mixing;
}

}  // namespace orrery::training
