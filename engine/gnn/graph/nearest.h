// Finds the rows that score highest against each of a batch of queries, exactly, as the rows go by once.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace orrery::gnn {

enum class Metric { kDot, kCosine };

struct Neighbour {
  double score = 0;
  uint32_t slot = 0;
};

struct NearestQuery {
  std::vector<float> values;
  std::optional<uint32_t> excluded_slot;
};

// Holds the queries and `k` neighbours for each. Sums are in double precision. Not thread-safe.
class NearestSearch {
 public:
  NearestSearch(std::vector<NearestQuery> queries, int width, int k, Metric metric);

  // A row whose score is NaN is no one's neighbour.
  void Add(uint32_t slot, std::span<const float> row);

  // For each query, best first. Of equal scores, the lower slot is the better.
  std::vector<std::vector<Neighbour>> Finish();

 private:
  void ScoreBlock();

  const std::vector<NearestQuery> queries_;
  const size_t k_;
  const Metric metric_;
  std::vector<double> query_scales_;
  std::vector<std::vector<Neighbour>> best_;  // Heaps, with the worst on top.

  // The waiting rows, as columns, so that one instruction works on several rows.
  std::vector<double> block_;
  std::vector<uint32_t> slots_;
};

}  // namespace orrery::gnn
