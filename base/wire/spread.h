// What the engines and the CLI must say alike about a step's spread over seeds.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery {

// Two designs whose ranges overlap cannot be told apart: some draw of each beats some draw of the other.
inline bool Overlap(const v1::Spread& a, const v1::Spread& b) {
  return a.min_ms() <= b.max_ms() && b.min_ms() <= a.max_ms();
}

inline std::string RangeText(const v1::Spread& spread) {
  return FormatMillis(spread.min_ms()) + " to " + FormatMillis(spread.max_ms());
}

inline std::string SpreadText(const v1::Spread& spread) {
  if (spread.step_ms_size() == 1) return "one draw; --seeds 5 shows how much others differ";
  return absl::StrCat("mean ", FormatMillis(spread.mean_ms()), ", ", RangeText(spread), " over ", spread.step_ms_size(),
                      " seeds");
}

}  // namespace orrery
