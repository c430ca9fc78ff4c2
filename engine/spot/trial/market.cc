#include "engine/spot/trial/market.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>
#include <utility>

#include "engine/spot/trial/limits.h"

namespace orrery::spot {
namespace {

using Kind = MarketEvent::Kind;

constexpr int kEventsAtATime = 256;

class Replay final : public Market {
 public:
  Replay(const Trace& trace, Nanos offset, bool loop)
      : trace_(trace), loop_(loop && trace.loops), shift_(-offset), in_run_(trace.instances, kAbsent) {}

  Nanos Extend(std::vector<MarketEvent>& events) override {
    if (!std::exchange(started_, true) && shift_ < 0) Join(events, {});
    if (next_ == trace_.events.size() && loop_) Turn(events);
    const size_t end = std::min(next_ + kEventsAtATime, trace_.events.size());
    for (; next_ < end; ++next_) {
      MarketEvent event = trace_.events[next_];
      event.time += shift_;
      if (event.kind == Kind::kAdd) event.subject = in_run_[event.subject] = added_++;
      if (event.kind == Kind::kRemove) event.subject = std::exchange(in_run_[event.subject], kAbsent);
      events.push_back(event);
    }
    if (next_ < trace_.events.size()) return shift_ + trace_.events[next_].time;
    return loop_ ? shift_ + trace_.length : kNever;
  }

 private:
  static constexpr InstanceId kAbsent = -1;
  static constexpr InstanceId kWanted = -2;

  void Turn(std::vector<MarketEvent>& events) {
    std::vector<InstanceId> survivors;
    for (InstanceId& id : in_run_) {
      if (id != kAbsent) survivors.push_back(std::exchange(id, kAbsent));
    }
    shift_ += trace_.length;
    next_ = 0;
    Join(events, survivors);
  }

  // Goes from `survivors` to the state of the trace at the start of this pass.
  void Join(std::vector<MarketEvent>& events, const std::vector<InstanceId>& survivors) {
    const Nanos now = std::max<Nanos>(shift_, 0);
    int32_t price = -1;
    InstanceId seen = 0;
    for (; next_ < trace_.events.size() && trace_.events[next_].time + shift_ <= now; ++next_) {
      const MarketEvent& event = trace_.events[next_];
      if (event.kind == Kind::kPrice) price = event.subject;
      if (event.kind == Kind::kAdd) in_run_[seen++] = kWanted;
      if (event.kind == Kind::kRemove) in_run_[event.subject] = kAbsent;
    }
    if (price >= 0) events.push_back({now, Kind::kPrice, price});
    size_t kept = 0;
    for (InstanceId i = 0; i < seen; ++i) {
      if (in_run_[i] != kWanted) continue;
      if (kept < survivors.size()) {
        in_run_[i] = survivors[kept++];
      } else {
        events.push_back({now, Kind::kAdd, in_run_[i] = added_++});
      }
    }
    for (size_t i = survivors.size(); i > kept; --i) events.push_back({now, Kind::kRemove, survivors[i - 1]});
  }

  const Trace& trace_;
  const bool loop_;
  Nanos shift_;                     // the run's time less the trace's
  std::vector<InstanceId> in_run_;  // by the trace's number for the instance
  size_t next_ = 0;
  InstanceId added_ = 0;
  bool started_ = false;
};

class Victims final : public Market {
 public:
  Victims(std::unique_ptr<Market> market, Random random) : market_(std::move(market)), random_(random) {}

  Nanos Extend(std::vector<MarketEvent>& events) override {
    const size_t first = events.size();
    const Nanos known = market_->Extend(events);
    for (MarketEvent& event : std::span(events).subspan(first)) {
      if (event.kind == Kind::kAdd) live_.push_back(event.subject);
      if (event.kind != Kind::kRemove) continue;
      event.subject = std::exchange(live_[random_.Below(std::ssize(live_))], live_.back());
      live_.pop_back();
    }
    return known;
  }

 private:
  const std::unique_ptr<Market> market_;
  Random random_;
  std::vector<InstanceId> live_;
};

class Hourly final : public Market {
 public:
  Hourly(int capacity, const HourlyDraws& draws, Random random)
      : capacity_(capacity), start_hour_(draws.start_hour), random_(random) {
    for (int hour = 0; hour < 24; ++hour) {
      const bool early_morning = hour >= 3 && hour <= 5;
      const bool busy = hour >= 15 && hour <= 22;
      addition_[hour] = draws.random_addition_probabilities ? random_.Uniform() : early_morning ? 0.5 : busy ? 0 : 0.05;
      removal_[hour] = draws.removal_probability.value_or(early_morning ? 0.01 : busy ? 0.25 : 0.05);
    }
  }

  Nanos Extend(std::vector<MarketEvent>& events) override {
    const auto hour_of_day = (start_hour_ + hours_) % 24;
    const double addition = addition_[hour_of_day];
    const double removal = removal_[hour_of_day];
    for (int place = 0; hours_ == 0 && place < capacity_; ++place) {
      if (random_.Chance(addition)) events.push_back({0, Kind::kAdd, staying_.emplace_back(added_++)});
    }
    auto live = std::ssize(staying_);
    size_t kept = 0;
    for (const InstanceId id : staying_) {
      if (!TryRemoval(id, removal, 0)) staying_[kept++] = id;
    }
    staying_.resize(kept);
    additions_.clear();
    for (auto place = std::ssize(staying_); place < capacity_; ++place) {
      if (random_.Chance(addition)) additions_.push_back(DrawTime());
    }
    std::ranges::sort(additions_);
    for (const Nanos time : additions_) {
      live -= RemoveBefore(time, events);
      if (live == capacity_) continue;
      ++live;
      const InstanceId id = added_++;
      events.push_back({time, Kind::kAdd, id});
      if (!TryRemoval(id, removal, time)) staying_.push_back(id);
    }
    RemoveBefore(kNever, events);
    return ++hours_ * kHour;
  }

 private:
  Nanos DrawTime() { return hours_ * kHour + random_.Below(3600) * kSecond; }

  bool TryRemoval(InstanceId id, double probability, Nanos earliest) {
    if (!random_.Chance(probability)) return false;
    const Nanos time = DrawTime();
    if (time < earliest) return false;
    removals_.emplace_back(time, id);
    std::ranges::push_heap(removals_, std::greater());
    return true;
  }

  int RemoveBefore(Nanos time, std::vector<MarketEvent>& events) {
    int removed = 0;
    for (; !removals_.empty() && removals_.front().first < time; ++removed) {
      events.push_back({removals_.front().first, Kind::kRemove, removals_.front().second});
      std::ranges::pop_heap(removals_, std::greater());
      removals_.pop_back();
    }
    return removed;
  }

  const int capacity_;
  const int start_hour_;
  Random random_;
  std::array<double, 24> addition_;
  std::array<double, 24> removal_;
  int64_t hours_ = 0;
  InstanceId added_ = 0;
  std::vector<InstanceId> staying_;  // live at the end of the hour
  std::vector<Nanos> additions_;
  std::vector<std::pair<Nanos, InstanceId>> removals_;  // a heap, earliest first
};

class Lifetimes final : public Market {
 public:
  Lifetimes(int capacity, Nanos mean_lifetime, Random random)
      : capacity_(capacity), mean_gap_(static_cast<double>(mean_lifetime) / capacity), random_(random) {}

  Nanos Extend(std::vector<MarketEvent>& events) override {
    constexpr int kFailuresAtATime = 16;
    while (added_ < capacity_) events.push_back({0, Kind::kAdd, live_.emplace_back(added_++)});
    for (int i = 0; i < kFailuresAtATime; ++i) {
      const double gap = random_.Exponential(mean_gap_);
      if (gap > static_cast<double>(kLongestRun - now_)) return kNever;
      now_ += std::llround(gap);
      InstanceId& victim = live_[random_.Below(capacity_)];
      events.push_back({now_, Kind::kRemove, victim});
      events.push_back({now_, Kind::kAdd, victim = added_++});
    }
    return now_;
  }

 private:
  const int capacity_;
  const double mean_gap_;
  Random random_;
  Nanos now_ = 0;
  InstanceId added_ = 0;
  std::vector<InstanceId> live_;
};

}  // namespace

std::unique_ptr<Market> ReplayTrace(const Trace& trace, Nanos offset, bool loop) {
  return std::make_unique<Replay>(trace, offset, loop);
}

std::unique_ptr<Market> DrawVictims(std::unique_ptr<Market> market, Random random) {
  return std::make_unique<Victims>(std::move(market), random);
}

std::unique_ptr<Market> DrawHourly(int capacity, const HourlyDraws& draws, Random random) {
  return std::make_unique<Hourly>(capacity, draws, random);
}

std::unique_ptr<Market> DrawLifetimes(int capacity, Nanos mean_lifetime, Random random) {
  return std::make_unique<Lifetimes>(capacity, mean_lifetime, random);
}

}  // namespace orrery::spot
