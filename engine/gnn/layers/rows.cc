#include "engine/gnn/layers/rows.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace orrery::gnn {

void CopyRows(Rows in, Rows out) {
  if (in.data != out.data) std::copy(in.data, in.row(kTileRows), out.data);
}

void ScaleRows(Rows in, const RowFactors& factors, Rows out) {
  for (int i = 0; i < kTileRows; ++i) {
    const float factor = factors[i];
    if (factor == 0) {
      std::fill_n(out.row(i), StrideOf(out.width), 0.0F);
    } else if (factor != 1 || in.data != out.data) {
      std::transform(in.row(i), in.row(i) + in.width, out.row(i), [factor](float value) { return value * factor; });
    }
  }
}

void ScaleColumns(Rows in, const float* scale, const float* shift, Rows out) {
  for (int i = 0; i < kTileRows; ++i) {
    const float* from = in.row(i);
    float* to = out.row(i);
    for (int column = 0; column < in.width; ++column) {
      to[column] = from[column] * (scale != nullptr ? scale[column] : 1) + (shift != nullptr ? shift[column] : 0);
    }
  }
}

void AddScaledRows(Rows in, float factor, Rows out) {
  for (int i = 0; i < kTileRows; ++i) {
    std::transform(in.row(i), in.row(i) + in.width, out.row(i), out.row(i),
                   [factor](float value, float total) { return total + value * factor; });
  }
}

bool OverflowsFloat16(Rows rows) {
  int overflows = 0;
  for (int i = 0; i < kTileRows; ++i) {
    for (const float value : std::span(rows.row(i), rows.width)) {
      overflows |= int{std::abs(value) >= kFloat16Overflow} & int{std::abs(value) <= std::numeric_limits<float>::max()};
    }
  }
  return overflows != 0;
}

void MomentSums::Add(Rows rows, int64_t count) {
  if (rows_ == 0 && count > 0) origin_ = *rows.data;
  rows_ += count;
  const double origin = origin_;
  for (int64_t i = 0; i < count; ++i) {
    const float* row = rows.row(i);
    for (int column = 0; column < rows.width; ++column) {
      const double distance = row[column] - origin;
      sums_[column] += distance;
      squares_[column] += distance * distance;
    }
  }
}

Moments MomentSums::Finish() const {
  const auto count = static_cast<double>(rows_ * std::ssize(sums_));
  const double mean = std::accumulate(sums_.begin(), sums_.end(), 0.0) / count;
  const double variance = std::accumulate(squares_.begin(), squares_.end(), 0.0) / count - mean * mean;
  return {origin_ + mean, std::sqrt(std::max(variance, 0.0))};
}

void Standardize(Rows in, Moments moments, double eps, Rows out) {
  const auto mean = static_cast<float>(moments.mean);
  const auto factor = static_cast<float>(1 / (moments.deviation + eps));
  for (int i = 0; i < kTileRows; ++i) {
    std::transform(in.row(i), in.row(i) + in.width, out.row(i), [=](float value) { return (value - mean) * factor; });
  }
}

}  // namespace orrery::gnn
