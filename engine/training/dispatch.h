// How many copies of a token travel to its experts.
#pragma once

#include <cstdint>

#include "engine/training/recipe.h"

namespace orrery::training {

// Of `places` that each hold an equal run of the experts, how many hold one of a token's, on average.
double PlacesReached(const Experts& experts, int64_t places);

// As the size of an all-to-all among the expert-parallel ranks that loads their slowest links alike. Plain all-to-alls
// send a copy for each expert. DeepEP sends one to each NVLink domain, and there passes one on to each GPU.
double CopiesSent(const Experts& experts, const Recipe& recipe);

}  // namespace orrery::training
