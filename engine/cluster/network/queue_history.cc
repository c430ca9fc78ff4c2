#include "engine/cluster/network/queue_history.h"

#include <algorithm>

namespace orrery::cluster {

void QueueHistory::Add(std::span<const Stretch> stretches) {
  // The limit grows with the number of queues, so they are counted first.
  for (const Stretch& stretch : stretches) {
    if (stretch.bytes >= kLeastBytes) peaks_.try_emplace(stretch.link);
  }
  for (const Stretch& stretch : stretches) {
    if (stretch.bytes < kLeastBytes) continue;
    std::vector<Peak>& peaks = peaks_[stretch.link];
    for (Nanos time = stretch.first; time <= stretch.last; time += interval_ - time % interval_) {
      Raise(peaks, time, stretch.bytes);
    }
  }
}

void QueueHistory::Append(const QueueHistory& later, Nanos offset) {
  while (interval_ < later.interval_) Coarsen();
  for (const auto& [link, peaks] : later.peaks_) peaks_.try_emplace(link);
  for (const auto& [link, peaks] : later.peaks_) {
    std::vector<Peak>& own = peaks_[link];
    for (const Peak& peak : peaks) Raise(own, peak.time + offset, peak.bytes);
  }
}

std::vector<QueueHistory::Sample> QueueHistory::Samples() const {
  std::vector<LinkId> links;
  links.reserve(peaks_.size());
  for (const auto& [link, peaks] : peaks_) links.push_back(link);
  std::ranges::sort(links);
  std::vector<Sample> samples;
  samples.reserve(size_);
  for (const LinkId link : links) {
    for (const Peak& peak : peaks_.at(link)) samples.push_back({peak.time, link, peak.bytes});
  }
  std::ranges::stable_sort(samples, {}, &Sample::time);
  return samples;
}

void QueueHistory::Raise(std::vector<Peak>& peaks, Nanos time, Bytes bytes) {
  time -= time % interval_;
  const bool is_latest = peaks.empty() || peaks.back().time < time;
  const auto place = is_latest ? peaks.end() : std::ranges::lower_bound(peaks, time, {}, &Peak::time);
  if (!is_latest && place->time == time) {
    place->bytes = std::max(place->bytes, bytes);
    return;
  }
  peaks.insert(place, {time, bytes});
  ++size_;
  while (size_ > std::max(kMostSamples, 2 * peaks_.size())) Coarsen();
}

void QueueHistory::Coarsen() {
  interval_ *= 2;
  size_ = 0;
  for (auto& [link, peaks] : peaks_) {
    size_t kept = 0;
    for (Peak peak : peaks) {
      peak.time -= peak.time % interval_;
      if (kept > 0 && peaks[kept - 1].time == peak.time) peak.bytes = std::max(peak.bytes, peaks[--kept].bytes);
      peaks[kept++] = peak;
    }
    peaks.resize(kept);
    size_ += kept;
  }
}

}  // namespace orrery::cluster
