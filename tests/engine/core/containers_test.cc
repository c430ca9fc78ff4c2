#include <gtest/gtest.h>

#include <algorithm>

#include "engine/core/random.h"
#include "engine/core/tournament.h"

namespace orrery {
namespace {

TEST(Tournament, AgreesWithALinearSearch) {
  Random random(2);
  for (const uint32_t players : {1, 2, 5, 16, 33}) {
    Tournament tournament(players);
    std::vector<int64_t> times(players, tournament.never());
    for (int i = 0; i < 2000; ++i) {
      const auto player = static_cast<uint32_t>(random.Below(players));
      times[player] = random.Below(40);
      tournament.Set(player, times[player]);
      const auto earliest = std::ranges::min_element(times);
      ASSERT_EQ(tournament.earliest(), *earliest);
      ASSERT_EQ(tournament.winner(), earliest - times.begin());
    }
  }
}

}  // namespace
}  // namespace orrery
