// The rows of one tile of nodes.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/gnn/graph/layout.h"

namespace orrery::gnn {

// kTileRows rows that someone else owns, each starting on a cache line. What pads a row is never part of a result.
struct Rows {
  float* row(int64_t index) const { return data + index * StrideOf(width); }
  std::span<float> values() const { return {data, row(kTileRows)}; }  // With the padding.

  float* data = nullptr;
  int width = 0;
};

using RowFactors = std::array<float, kTileRows>;

// In each of these, `in` and `out` may be the same rows.
void CopyRows(Rows in, Rows out);

// out = in * factor, for each row. A factor of 0 gives 0, whatever `in` holds.
void ScaleRows(Rows in, const RowFactors& factors, Rows out);

// out = in * scale + shift, for each column. Either may be null.
void ScaleColumns(Rows in, const float* scale, const float* shift, Rows out);

// out += in * factor.
void AddScaledRows(Rows in, float factor, Rows out);

// Whether float16 would turn a finite value into an infinite one.
bool OverflowsFloat16(Rows rows);

// The mean and the standard deviation of all values of a graph's rows.
struct Moments {
  double mean = 0;
  double deviation = 0;
};

// Takes rows in any runs. The same rows in the same order give the same bits.
class MomentSums {
 public:
  explicit MomentSums(int width) : sums_(width), squares_(width) {}

  void Add(Rows rows, int64_t count);
  Moments Finish() const;

 private:
  // They are of the distance from the first value, so that a large mean does not drown the deviation.
  std::vector<double> sums_;
  std::vector<double> squares_;
  double origin_ = 0;
  int64_t rows_ = 0;
};

// out = (in - mean) / (deviation + eps), as in PyG's LayerNorm.
void Standardize(Rows in, Moments moments, double eps, Rows out);

}  // namespace orrery::gnn
