// A recorded history of the spot price, which repeats after its end.
#pragma once

#include <algorithm>
#include <vector>

#include "engine/spot/trial/limits.h"

namespace orrery::spot {

class PriceCurve {
 public:
  // Each price holds until the next. The first time is 0, and each further one is later.
  void Append(Nanos time, double per_hour) { points_.push_back({time, per_hour, points_.empty() ? 0 : Within(time)}); }
  // Later than the last price.
  void Close(Nanos length) { length_ = length; }

  Nanos length() const { return length_; }
  double At(Nanos time) const { return PointAt(time % length_).per_hour; }

  // For one instance.
  double Dollars(Nanos from, Nanos to) const {
    const Nanos turns = to / length_ - from / length_;
    return static_cast<double>(turns) * Within(length_) + Within(to % length_) - Within(from % length_);
  }

 private:
  struct Point {
    Nanos time;
    double per_hour;
    double dollars_before;
  };

  const Point& PointAt(Nanos time) const { return *(std::ranges::upper_bound(points_, time, {}, &Point::time) - 1); }

  double Within(Nanos time) const {
    const Point& point = PointAt(time);
    return point.dollars_before + point.per_hour * ToHours(time - point.time);
  }

  std::vector<Point> points_;
  Nanos length_ = 1;
};

}  // namespace orrery::spot
