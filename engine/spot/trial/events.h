// What happens in a spot market.
#pragma once

#include <cstdint>
#include <vector>

#include "base/units.h"

namespace orrery::spot {

// Instances are numbered from 0 in the order of their adds.
using InstanceId = int32_t;

struct MarketEvent {
  enum class Kind : int32_t { kAdd, kRemove, kPrice };

  Nanos time;
  Kind kind;
  int32_t subject;  // an InstanceId, or an index into Trace::prices

  friend bool operator==(const MarketEvent&, const MarketEvent&) = default;
};

struct Trace {
  std::vector<MarketEvent> events;  // by time; equal times in file order
  std::vector<double> prices;       // dollars an hour
  Nanos length = 0;
  int instances = 0;  // ever added
  int peak = 0;       // the most live at once
  // Whether it gave only counts, and so does not say which instances were lost.
  bool counted = false;
  // False if repeating it would add nothing but a false loss of its instances at each turn.
  bool loops = false;
};

}  // namespace orrery::spot
