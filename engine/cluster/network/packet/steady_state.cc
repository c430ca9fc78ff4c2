#include "engine/cluster/network/packet/steady_state.h"

#include <algorithm>
#include <limits>
#include <span>

#include "engine/cluster/network/packet_activity.h"

namespace orrery::cluster::packet {
namespace {

constexpr double kMostDrift = 0.01;
constexpr double kUnknown = std::numeric_limits<double>::infinity();

// Of packets, marks or pauses in a window. Over four windows, one more or less is then half a per cent.
constexpr double kLeastCount = 50;

struct Range {
  double least = kUnknown;
  double most = 0;

  // Beyond the `slack`, as a share of the least plus the `base`.
  double Width(double slack = 0, double base = 0) const {
    return most - least <= slack ? 0 : (most - least - slack) / (least + base);
  }
};

// Of `figure(before, after)` over the windows between the readings.
template <typename Figure>
Range RangeOver(std::span<const Reading> readings, Figure figure) {
  Range range;
  for (size_t i = 1; i < readings.size(); ++i) {
    const double value = figure(readings[i - 1], readings[i]);
    range = {std::min(range.least, value), std::max(range.most, value)};
  }
  return range;
}

}  // namespace

void SteadyState::Add(Reading reading) {
  readings_.push_back(std::move(reading));
  if (readings_.size() <= 2 * kWindows) return;
  for (size_t i = 1; i <= kWindows; ++i) readings_[i] = std::move(readings_[2 * i]);
  readings_.resize(kWindows + 1);
  window_ *= 2;
}

Picos SteadyState::Allowance() const {
  if (readings_.size() <= kWindows) return 0;
  const auto window = static_cast<double>(window_);
  // The middles of the first and the last window are three apart.
  const double by_drift = kMostDrift / std::max(Unrest(), 1e-9) * (kWindows - 1) * window;
  const double allowed = std::min({by_drift, kMostSkippedShare * kWindows * window, 0x1p55});
  return std::max<Picos>(0, static_cast<Picos>(allowed) - skipped_);
}

void SteadyState::Jumped(const Reading& after) {
  const Reading before = last();
  skipped_ += after.time - before.time;
  for (Reading& reading : readings_) {
    reading.time += after.time - before.time;
    for (size_t i = 0; i < reading.flows.size(); ++i) {
      using Flow = Reading::Flow;
      for (const auto counter : {&Flow::acknowledged, &Flow::heard_at, &Flow::queued_byte_ps}) {
        reading.flows[i].*counter += after.flows[i].*counter - before.flows[i].*counter;
      }
    }
    for (size_t i = 0; i < reading.links.size(); ++i) {
      using Link = Reading::Link;
      for (const auto counter : {&Link::pauses, &Link::paused_ns}) {
        reading.links[i].*counter += after.links[i].*counter - before.links[i].*counter;
      }
    }
  }
}

double SteadyState::Unrest() const {
  double unrest = UnrestOfLinks();
  for (size_t i = 0; i < flows_.size() && unrest != kUnknown; ++i) unrest = std::max(unrest, UnrestOfFlow(i));
  return unrest;
}

double SteadyState::UnrestOfFlow(size_t index) const {
  using Flow = Reading::Flow;
  const auto readings = std::span(readings_).last(kWindows + 1);
  const auto growth = [&](double Flow::* counter) {
    return [=](const Reading& a, const Reading& b) { return b.flows[index].*counter - a.flows[index].*counter; };
  };
  const auto ratio = [&](double Flow::* counter, double Flow::* per, double unit = 1) {
    return RangeOver(
        readings, [&](const Reading& a, const Reading& b) { return growth(counter)(a, b) / growth(per)(a, b) / unit; });
  };
  const FlowScale& scale = flows_[index];
  if (RangeOver(readings, growth(&Flow::acknowledged)).least < kLeastCount * scale.packets_per_ack) return kUnknown;
  const Range wait = ratio(&Flow::queued_byte_ps, &Flow::acknowledged, scale.packet_bytes);
  // Feedback takes a loaded round trip, and a window must see it act several times.
  constexpr double kLeastRoundTrips = 8;
  if (static_cast<double>(window_) < kLeastRoundTrips * (scale.round_trip + wait.most)) return kUnknown;
  // The last acknowledgement before a reading may lie far back, in a pause that the rates would leave out.
  const Range heard = RangeOver(readings, growth(&Flow::heard_at));
  if (heard.least < 0.75 * static_cast<double>(window_)) return kUnknown;
  const Range rate = ratio(&Flow::acknowledged, &Flow::heard_at);
  // A setting that holds its flow back shows in the rate. One that lies well above can drift unseen.
  constexpr double kWellAbove = 1.05;
  const Range setting = ratio(&Flow::rate_sum, &Flow::acks, scale.packet_bytes);
  return std::max({rate.Width(), setting.most > kWellAbove * rate.least ? setting.Width() : 0,
                   wait.Width(scale.jitter, scale.round_trip)});
}

double SteadyState::UnrestOfLinks() const {
  using Link = Reading::Link;
  const auto readings = std::span(readings_).last(kWindows + 1);
  const Range marks = RangeOver(readings, [](const Reading& a, const Reading& b) {
    double sum = 0;
    for (size_t i = 0; i < a.links.size(); ++i) sum += b.links[i].mark_chances - a.links[i].mark_chances;
    return sum;
  });
  double unrest = marks.Width();
  for (size_t i = 0; i < last().links.size(); ++i) {
    const auto growth = [&](double Link::* counter) {
      return RangeOver(readings,
                       [&](const Reading& a, const Reading& b) { return b.links[i].*counter - a.links[i].*counter; });
    };
    const auto is_rare = [](const Range& count) { return count.most > 0 && count.least < kLeastCount; };
    const Range pauses = growth(&Link::pauses);
    if (is_rare(pauses) || (reacts_to_marks_ && is_rare(growth(&Link::mark_chances)))) return kUnknown;
    unrest = std::max(unrest, pauses.Width(/*slack=*/1));
  }
  return unrest;
}

}  // namespace orrery::cluster::packet
