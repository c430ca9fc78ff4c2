// reduce_j(softmax_j(score(j, i)) * value_j) for each head, over the incoming edges of i, in any order.
//
// For each head a node keeps m, the highest score so far; l, the sum of exp(score - m); and the total of the sources'
// values with those weights. When m rises, the total and l shrink by exp(old m - new m). The result is their ratio.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/gnn/layers/layers.h"

// Clang, which makes the sanitized builds, fails to emit some inline functions that such clones call.
#if defined(__x86_64__) && !defined(__clang__)
#define ORRERY_FOR_EACH_VECTOR_SIZE [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define ORRERY_FOR_EACH_VECTOR_SIZE
#endif

namespace orrery::gnn {
namespace {

// With e = the edge's weight * the step's edge term:
enum class Score : uint8_t {
  kGat,          // A message is [values | s], a target is t, and the score is leaky(s + t + e).
  kGatV2,        // A message is the values v, a target is t, and the score is weight . leaky(v + t + e).
  kTransformer,  // A message is [values | k], a target is q, and the score is q . (k + e) / sqrt(channels).
};  // There, e is added to the values too.

// A state is [total | m | l].
struct Heads {
  int values() const { return heads * channels; }
  int message_width() const {
    return values() + (score == Score::kGat ? heads : score == Score::kGatV2 ? 0 : values());
  }

  Score score = Score::kGat;
  Reduction reduction = Reduction::kSum;
  int heads = 1;
  int channels = 1;
  float slope = 0;
  const float* weight = nullptr;
  const float* edge_term = nullptr;
};

// Few enough that their rows, asked for while the scores are read, are still in the cache when they are added.
constexpr int64_t kEdgesAtOnce = 32;

inline float Leaky(float score, float slope) { return score > 0 ? score : score * slope; }

// exp(x) for x <= 0, to a float's precision, in a form that vectorises: 2^n * exp(r), with |r| <= ln(2) / 2.
// It is never 0, so it can shrink an infinite total.
inline float ExpOfNegative(float x) {
  x = x < -87.0F ? -87.0F : x;
  // A NaN must not be made an int, and comes out through `r`.
  const int n = static_cast<int>((x <= 0 ? x : 0) * 1.44269504F - 0.5F);
  const float r = x - static_cast<float>(n) * 0.693359375F + static_cast<float>(n) * 2.12194440e-4F;
  float series = 1.0F / 5040;
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) series = series * r + term;
  return series * std::bit_cast<float>(static_cast<uint32_t>(n + 127) << 23);
}

// In an order that vectorises, and that is the same for every size of vector.
[[gnu::always_inline]] inline float SumInLanes(const float* terms, int count) {
  constexpr int kLanes = 8;
  float lanes[kLanes] = {};
  int at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += terms[at + lane];
  }
  float sum = ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
  for (; at < count; ++at) sum += terms[at];
  return sum;
}

// `row`, or else in `spare` that plus the edge's term.
[[gnu::always_inline]] inline const float* WithEdge(const float* row, int count, const float* term, float weight,
                                                    float* __restrict spare) {
  if (term == nullptr) return row;
  for (int at = 0; at < count; ++at) spare[at] = row[at] + weight * term[at];
  return spare;
}

// `spare` has room for the values.
[[gnu::always_inline]] inline void ScoreEdge(const Heads& shape, const float* message, const float* target,
                                             float weight, float* __restrict scores, float* spare) {
  const int values = shape.values();
  if (shape.score == Score::kGat) {
    const float* source = WithEdge(message + values, shape.heads, shape.edge_term, weight, spare);
    for (int head = 0; head < shape.heads; ++head) scores[head] = Leaky(source[head] + target[head], shape.slope);
    return;
  }
  float scale = 1;
  if (shape.score == Score::kGatV2) {
    const float* source = WithEdge(message, values, shape.edge_term, weight, spare);
    for (int at = 0; at < values; ++at) spare[at] = shape.weight[at] * Leaky(source[at] + target[at], shape.slope);
  } else {
    const float* key = WithEdge(message + values, values, shape.edge_term, weight, spare);
    for (int at = 0; at < values; ++at) spare[at] = key[at] * target[at];
    scale = 1 / std::sqrt(static_cast<float>(shape.channels));
  }
  for (int head = 0; head < shape.heads; ++head) {
    scores[head] = scale * SumInLanes(spare + head * shape.channels, shape.channels);
  }
}

// `shares` has room for a score for each head of each source, and of the state so far.
ORRERY_FOR_EACH_VECTOR_SIZE
void FoldEdges(const Heads shape, const Neighbours& neighbours, std::span<const uint32_t> sources,
               const float* __restrict target, float* __restrict state, float* __restrict shares, float* spare) {
  const int heads = shape.heads;
  const int channels = shape.channels;
  const int values = shape.values();
  const int count = static_cast<int>(sources.size());
  const float* const weights = neighbours.WeightsOf(sources);
  float* const highest = state + values;
  float* const total = highest + heads;
  float* const shrink = shares + count * heads;

  for (const uint32_t source : sources) {
    for (int column = 0; column < shape.message_width(); column += kRowAlignment) {
      __builtin_prefetch(neighbours.row(source) + column);
    }
  }
  std::copy_n(highest, heads, shrink);
  for (int edge = 0; edge < count; ++edge) {
    float* scores = shares + edge * heads;
    ScoreEdge(shape, neighbours.row(sources[edge]), target, weights != nullptr ? weights[edge] : 1, scores, spare);
    for (int head = 0; head < heads; ++head) highest[head] = std::max(highest[head], scores[head]);
  }
  for (int edge = 0; edge <= count; ++edge) {
    for (int head = 0; head < heads; ++head) shares[edge * heads + head] -= highest[head];
  }
  for (int i = 0; i < (count + 1) * heads; ++i) shares[i] = ExpOfNegative(shares[i]);

  for (int head = 0; head < heads; ++head) {
    total[head] *= shrink[head];
    for (int channel = 0; channel < channels; ++channel) state[head * channels + channel] *= shrink[head];
  }
  const float* const value_term = shape.score == Score::kTransformer ? shape.edge_term : nullptr;
  for (int edge = 0; edge < count; ++edge) {
    const float* __restrict row =
        WithEdge(neighbours.row(sources[edge]), values, value_term, weights != nullptr ? weights[edge] : 1, spare);
    for (int head = 0; head < heads; ++head) {
      const float share = shares[edge * heads + head];
      total[head] += share;
      const int end = (head + 1) * channels;
      if (shape.reduction == Reduction::kMax) {
        for (int at = head * channels; at < end; ++at) state[at] = std::max(state[at], share * row[at]);
      } else if (shape.reduction == Reduction::kMin) {
        for (int at = head * channels; at < end; ++at) state[at] = std::min(state[at], share * row[at]);
      } else {
        for (int at = head * channels; at < end; ++at) state[at] += share * row[at];
      }
    }
  }
}

class Attention final : public Layer {
 public:
  Attention(const Step& step, Score score, int heads)
      : Layer(*step.edges, step.width + 2 * heads),
        weight_(step.weight),
        edge_term_(step.edge_term),
        shape_{.score = score,
               .reduction = step.edges->reduction,
               .heads = heads,
               .channels = step.width / heads,
               .slope = score == Score::kTransformer ? 0 : static_cast<float>(step.numbers[1]),
               .weight = weight_ ? weight_->values().data() : nullptr,
               .edge_term = edge_term_ ? edge_term_->values().data() : nullptr} {}

  bool needs_each_loop_weight() const override {
    return edges().weighted && (edges().self_loops == SelfLoops::kAsGiven || edges().self_loops == SelfLoops::kAdd);
  }

  void Gather(const Neighbours& neighbours, Rows targets, Rows state) const override {
    std::vector<float> shares((kEdgesAtOnce + 1) * shape_.heads);
    std::vector<float> spare(shape_.values());
    // Rows of 16 bits are first widened, into a piece of their own.
    const bool widens = neighbours.precision != Precision::kFloat32;
    std::vector<float> wide_rows(widens ? kEdgesAtOnce * neighbours.stride : 0);
    std::array<uint32_t, kEdgesAtOnce> in_order;
    std::iota(in_order.begin(), in_order.end(), 0);
    Neighbours wide = {.rows = wide_rows.data(), .stride = neighbours.stride, .edges = in_order.data()};
    for (int node = 0; node < kTileRows; ++node) {
      for (std::span<const uint32_t> left = neighbours.sources[node]; !left.empty();) {
        const int64_t count = std::min(kEdgesAtOnce, std::ssize(left));
        wide.weights = neighbours.WeightsOf(left);
        for (int64_t edge = 0; widens && edge < count; ++edge) {
          Widen(neighbours.precision, neighbours.row<uint16_t>(left[edge]),
                std::span(wide_rows).subspan(edge * wide.stride, wide.stride));
        }
        FoldEdges(shape_, widens ? wide : neighbours, std::span(widens ? in_order.data() : left.data(), count),
                  targets.row(node), state.row(node), shares.data(), spare.data());
        left = left.subspan(count);
      }
    }
  }

  void Finish(const Tile& tile, Rows, Rows state, Rows output) const override {
    const RowFactors factors = FinalFactors(tile);
    for (int node = 0; node < kTileRows; ++node) {
      const float* totals = state.row(node);
      float* row = output.row(node);
      if (factors[node] == 0) std::fill_n(row, shape_.values(), 0.0F);
      for (int head = 0; head < shape_.heads && factors[node] != 0; ++head) {
        const float factor = factors[node] / totals[shape_.values() + shape_.heads + head];
        for (int at = head * shape_.channels; at < (head + 1) * shape_.channels; ++at) row[at] = totals[at] * factor;
      }
    }
  }

  void Clear(Rows state) const override {
    for (int node = 0; node < kTileRows; ++node) {
      float* highest = std::fill_n(state.row(node), shape_.values(), IdentityOf(shape_.reduction));
      std::fill_n(std::fill_n(highest, shape_.heads, IdentityOf(Reduction::kMax)), shape_.heads, 0.0F);
    }
  }

 private:
  std::optional<Tensor> weight_;
  std::optional<Tensor> edge_term_;
  Heads shape_;
};

template <Score kScore>
int AttentionWidth(const Step& step, std::span<const int> in) {
  if (step.numbers[0] < 1 || step.numbers[0] > in[0] || step.edges->normalize || step.bias) return 0;
  const int heads = static_cast<int>(step.numbers[0]);
  const Heads shape = {
      .score = kScore, .heads = heads, .channels = (kScore == Score::kGat ? in[0] - heads : in[1]) / heads};
  const auto size = [](const std::optional<Tensor>& tensor) { return tensor ? std::ssize(tensor->values()) : 0; };
  const bool fits = in[0] == shape.message_width() && in[1] == (kScore == Score::kGat ? heads : shape.values()) &&
                    size(step.weight) == (kScore == Score::kGatV2 ? in[1] : 0) &&
                    size(step.edge_term) == (step.edges->weighted ? in[1] : 0);
  return fits ? shape.values() : 0;
}

template <Score kScore>
constexpr Operation AttentionOperation(std::string_view name) {
  return {.name = name,
          .inputs = 2,
          .numbers = kScore == Score::kTransformer ? 1 : 2,
          .width = AttentionWidth<kScore>,
          .layer = [](const Step& step) -> std::unique_ptr<Layer> {
            return std::make_unique<Attention>(step, kScore, static_cast<int>(step.numbers[0]));
          }};
}

}  // namespace

constexpr Operation kGatAttention = AttentionOperation<Score::kGat>("gat");
constexpr Operation kGatV2Attention = AttentionOperation<Score::kGatV2>("gatv2");
constexpr Operation kTransformerAttention = AttentionOperation<Score::kTransformer>("transformer");

}  // namespace orrery::gnn
