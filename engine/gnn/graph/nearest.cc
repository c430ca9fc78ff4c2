#include "engine/gnn/graph/nearest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

namespace orrery::gnn {
namespace {

constexpr size_t kBlockRows = 32;
using BlockScores = std::array<double, kBlockRows>;

#if defined(__x86_64__) && !defined(__clang__)
[[gnu::target_clones("avx2", "default")]]
#endif
BlockScores DotProducts(const double* block, std::span<const float> query) {
  using Lanes [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = double;
  constexpr size_t kRegisters = sizeof(BlockScores) / sizeof(Lanes);
  Lanes sums[kRegisters] = {};  // NOLINT(modernize-avoid-c-arrays): a template would drop the attributes
  for (const double value : query) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kRegisters; ++i) sums[i] += value * reinterpret_cast<const Lanes*>(block)[i];
    block += kBlockRows;
  }
  BlockScores scores;
#pragma GCC unroll 8
  for (size_t i = 0; i < kRegisters; ++i) reinterpret_cast<Lanes*>(scores.data())[i] = sums[i];
  return scores;
}

double InverseLength(double squares) { return squares == 0 ? 0 : 1 / std::sqrt(squares); }

bool IsBetter(const Neighbour& a, const Neighbour& b) {
  return a.score != b.score ? a.score > b.score : a.slot < b.slot;
}

}  // namespace

NearestSearch::NearestSearch(std::vector<NearestQuery> queries, int width, int k, Metric metric)
    : queries_(std::move(queries)), k_(k), metric_(metric), best_(queries_.size()), block_(width * kBlockRows) {
  for (const NearestQuery& query : queries_) {
    const double squares = std::accumulate(query.values.begin(), query.values.end(), 0.0,
                                           [](double sum, double value) { return sum + value * value; });
    query_scales_.push_back(metric == Metric::kCosine ? InverseLength(squares) : 1);
  }
}

void NearestSearch::Add(uint32_t slot, std::span<const float> row) {
  double* const column = &block_[slots_.size()];
  for (size_t i = 0; i < row.size(); ++i) column[i * kBlockRows] = row[i];
  slots_.push_back(slot);
  if (slots_.size() == kBlockRows) ScoreBlock();
}

void NearestSearch::ScoreBlock() {
  BlockScores scales = {};
  for (size_t at = 0; metric_ == Metric::kCosine && at < block_.size(); at += kBlockRows) {
    for (size_t row = 0; row < kBlockRows; ++row) scales[row] += block_[at + row] * block_[at + row];
  }
  for (double& scale : scales) scale = metric_ == Metric::kCosine ? InverseLength(scale) : 1;
  for (size_t query = 0; query < queries_.size(); ++query) {
    const BlockScores dots = DotProducts(block_.data(), queries_[query].values);
    std::vector<Neighbour>& best = best_[query];
    const double least = best.size() < k_ ? -std::numeric_limits<double>::infinity() : best.front().score;
    const double query_scale = query_scales_[query];
    for (size_t row = 0; row < slots_.size(); ++row) {
      const Neighbour found = {dots[row] * scales[row] * query_scale, slots_[row]};
      if (!(found.score >= least) || found.slot == queries_[query].excluded_slot) continue;
      if (best.size() == k_) {
        if (!IsBetter(found, best.front())) continue;
        std::ranges::pop_heap(best, IsBetter);
        best.pop_back();
      }
      best.push_back(found);
      std::ranges::push_heap(best, IsBetter);
    }
  }
  slots_.clear();
}

std::vector<std::vector<Neighbour>> NearestSearch::Finish() {
  ScoreBlock();
  for (std::vector<Neighbour>& best : best_) std::ranges::sort_heap(best, IsBetter);
  return std::move(best_);
}

}  // namespace orrery::gnn
