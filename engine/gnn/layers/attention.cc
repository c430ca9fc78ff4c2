#include "engine/gnn/layers/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

// Clang, which makes the sanitized builds, fails to emit some inline functions that such clones call.
#if defined(__x86_64__) && !defined(__clang__)
#define ORRERY_FOR_EACH_VECTOR_SIZE [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define ORRERY_FOR_EACH_VECTOR_SIZE
#endif

namespace orrery::gnn {
namespace {

// Few enough that their rows, asked for while the scores are read, are still in the cache when they are added.
constexpr int64_t kEdgesAtOnce = 32;

inline float Leaky(float score, float slope) { return score > 0 ? score : score * slope; }

// exp(x) for x <= 0, to a float's precision, in a form that vectorises: 2^n * exp(r), with |r| <= ln(2) / 2.
inline float ExpOfNegative(float x) {
  x = x < -87.0F ? -87.0F : x;
  // A NaN must not be made an int, and comes out through `r`.
  const int n = static_cast<int>((x <= 0 ? x : 0) * 1.44269504F - 0.5F);
  const float r = x - static_cast<float>(n) * 0.693359375F + static_cast<float>(n) * 2.12194440e-4F;
  float series = 1.0F / 5040;
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) series = series * r + term;
  return series * std::bit_cast<float>(static_cast<uint32_t>(n + 127) << 23);
}

// `weights` has room for a score for each head of each source, and of the state so far.
ORRERY_FOR_EACH_VECTOR_SIZE
void FoldEdges(const Attention attention, const Neighbours& neighbours, std::span<const uint32_t> sources,
               const float* __restrict target_scores, float* __restrict state, float* __restrict weights) {
  const int heads = attention.heads;
  const int channels = attention.channels;
  const int values = attention.values();
  const int count = static_cast<int>(sources.size());
  float* const highest = state + values;
  float* const total = highest + heads;
  float* const shrink = weights + count * heads;

  for (const uint32_t source : sources) {
    for (int column = 0; column < values + heads; column += kRowAlignment)
      __builtin_prefetch(neighbours.row(source) + column);
  }
  std::copy_n(highest, heads, shrink);
  for (int edge = 0; edge < count; ++edge) {
    const float* scores = neighbours.row(sources[edge]) + values;
    for (int head = 0; head < heads; ++head) {
      const float score = Leaky(scores[head] + target_scores[head], attention.slope);
      weights[edge * heads + head] = score;
      highest[head] = std::max(highest[head], score);
    }
  }
  for (int edge = 0; edge <= count; ++edge) {
    for (int head = 0; head < heads; ++head) weights[edge * heads + head] -= highest[head];
  }
  for (int i = 0; i < (count + 1) * heads; ++i) weights[i] = ExpOfNegative(weights[i]);

  for (int head = 0; head < heads; ++head) {
    total[head] *= shrink[head];
    for (int channel = 0; channel < channels; ++channel) state[head * channels + channel] *= shrink[head];
  }
  for (int edge = 0; edge < count; ++edge) {
    const float* __restrict row = neighbours.row(sources[edge]);
    for (int head = 0; head < heads; ++head) {
      const float weight = weights[edge * heads + head];
      total[head] += weight;
      for (int at = head * channels; at < (head + 1) * channels; ++at) state[at] += weight * row[at];
    }
  }
}

}  // namespace

void Attention::Begin(Rows own, Rows state) const {
  for (int node = 0; node < kTileRows; ++node) {
    const float* scores = own.row(node) + values();
    float* highest = std::copy(static_cast<const float*>(own.row(node)), scores, state.row(node));
    for (int head = 0; head < heads; ++head) highest[head] = Leaky(scores[head] + scores[heads + head], slope);
    std::fill_n(highest + heads, heads, 1.0F);
  }
}

void Attention::Gather(const Neighbours& neighbours, Rows own, Rows state) const {
  std::vector<float> weights((kEdgesAtOnce + 1) * heads);
  for (int node = 0; node < kTileRows; ++node) {
    for (std::span<const uint32_t> left = neighbours.sources[node]; !left.empty();) {
      const int64_t count = std::min(kEdgesAtOnce, std::ssize(left));
      FoldEdges(*this, neighbours, left.first(count), own.row(node) + values() + heads, state.row(node),
                weights.data());
      left = left.subspan(count);
    }
  }
}

void Attention::Finish(Rows state) const {
  for (int node = 0; node < kTileRows; ++node) {
    float* row = state.row(node);
    for (int head = 0; head < heads; ++head) {
      const float total = row[values() + heads + head];
      for (int channel = 0; channel < channels; ++channel) row[head * channels + channel] /= total;
    }
  }
}

}  // namespace orrery::gnn
