#include "engine/calibration/curve.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "engine/core/statistics.h"

namespace orrery::calibration {

Curve::Curve(Key key, std::vector<Sample> samples) : key_(key), samples_(std::move(samples)) {
  std::map<double, std::vector<double>> times;
  for (const Sample& sample : samples_) times[sample.bytes].push_back(sample.ns);
  samples_.clear();
  for (auto& [bytes, list] : times) samples_.push_back({bytes, Median(std::move(list))});
}

void Curve::MakeMonotonic() {
  for (size_t i = samples_.size() - 1; i > 0; --i) samples_[i - 1].ns = std::min(samples_[i - 1].ns, samples_[i].ns);
}

Line Curve::line() const {
  // Latency dominates NCCL below 64 KiB and bandwidth from 32 MiB; this lies between.
  constexpr double kEvenSize = kMiB;
  constexpr double kClearRise = 1.5;
  const Sample& first = samples_.front();
  const Sample& last = samples_.back();
  if (last.ns >= kClearRise * first.ns) {
    const double slope = (last.ns - first.ns) / (last.bytes - first.bytes);
    if (const double latency = first.ns - slope * first.bytes; latency > 0) return {latency, slope, true};
  }
  // No network needs more than this for each rank's turn, so a large message that took longer met a slow link.
  constexpr double kLongestHopNs = 100'000;
  const double longest = last.bytes >= 64 * kKiB ? kLongestHopNs * key_.ranks : last.ns;
  const double slope = last.ns / (last.bytes + kEvenSize);
  if (slope * kEvenSize > longest)
    return {std::min(longest, first.ns), (last.ns - longest) / last.bytes, last.ns > 10 * longest};
  return {std::min(slope * kEvenSize, first.ns), slope, last.bytes >= 32 * kEvenSize};
}

double Curve::Time(double bytes) const {
  const auto above = std::ranges::lower_bound(samples_, bytes, {}, &Sample::bytes);
  if (above == samples_.begin() || above == samples_.end()) {
    const Sample& nearest = above == samples_.begin() ? samples_.front() : samples_.back();
    const Line outer = line();
    return nearest.ns * outer.At(bytes) / outer.At(nearest.bytes);
  }
  const Sample& below = above[-1];
  return std::lerp(below.ns, above->ns, (bytes - below.bytes) / (above->bytes - below.bytes));
}

double Curve::SmoothTime(double bytes) const {
  double time = Time(bytes);
  for (auto sample = samples_.rbegin(); sample != samples_.rend() && sample->bytes > bytes; ++sample)
    time = std::min(time, sample->ns);
  return time;
}

std::vector<double> Curve::HeldOutErrors() const {
  std::vector<Sample> kept;
  std::vector<Sample> hidden;
  for (size_t i = 0; i < samples_.size(); ++i) {
    (i % 2 == 1 && i + 1 < samples_.size() ? hidden : kept).push_back(samples_[i]);
  }
  const Curve trial(key_, std::move(kept));
  std::vector<double> errors;
  errors.reserve(hidden.size());
  for (const Sample& sample : hidden) errors.push_back(std::abs(trial.Time(sample.bytes) / sample.ns - 1));
  return errors;
}

}  // namespace orrery::calibration
