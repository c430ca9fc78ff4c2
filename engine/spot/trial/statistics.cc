#include "engine/spot/trial/statistics.h"

#include <algorithm>
#include <cmath>

namespace orrery::spot {
namespace {

constexpr double kNormal975 = 1.959964;

// The 97.5th percentile of Student's t: a table, then the Cornish-Fisher series.
double Student975(double freedom) {
  constexpr double kFirst[] = {12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469};
  if (freedom <= std::size(kFirst)) return kFirst[static_cast<int>(freedom) - 1];
  return kNormal975 + (2.372271 + (2.822499 + 2.555850 / freedom) / freedom) / freedom;
}

}  // namespace

void Moments::Add(double value) {
  const double distance = value - mean_;
  mean_ += distance / ++count_;
  squares_ += distance * (value - mean_);
}

void Moments::Merge(const Moments& other) {
  if (other.count_ == 0) return;
  const double distance = other.mean_ - mean_;
  const double share = other.count_ / (count_ + other.count_);
  squares_ += other.squares_ + distance * distance * count_ * share;
  mean_ += distance * share;
  count_ += other.count_;
}

Interval Moments::Confidence() const {
  const double half = Student975(count_ - 1) * std::sqrt(squares_ / (count_ - 1) / count_);
  return {mean_ - half, mean_ + half};
}

Interval ChanceConfidence(int64_t successes, int64_t trials) {
  const double z2 = kNormal975 * kNormal975;
  const auto yes = static_cast<double>(successes);
  const auto all = static_cast<double>(trials);
  const double centre = (yes + z2 / 2) / (all + z2);
  const double half = kNormal975 * std::sqrt(yes * (all - yes) / all + z2 / 4) / (all + z2);
  return {successes == 0 ? 0 : centre - half, successes == trials ? 1 : centre + half};
}

double Percentile(std::vector<double>& values, int percent) {
  const auto chosen = values.begin() + ((std::ssize(values) * percent + 99) / 100 - 1);
  std::ranges::nth_element(values, chosen);
  return *chosen;
}

double DalyInterval(double save, double mean_time_between_failures) {
  if (save >= 2 * mean_time_between_failures) return mean_time_between_failures;
  const double x = save / (2 * mean_time_between_failures);
  return std::sqrt(2 * save * mean_time_between_failures) * (1 + std::sqrt(x) / 3 + x / 9) - save;
}

}  // namespace orrery::spot
