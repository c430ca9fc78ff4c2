// The layouts that a plan chooses among.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "engine/training/training.h"

namespace orrery::planning {

// Every layout that agrees with `fixed` and that the framework can run, simplest first. If it can run none because of
// what is fixed, every valid one. There is at least one.
absl::StatusOr<std::vector<training::Layout>> Candidates(const v1::Layout& fixed, const training::Setup& setup);

}  // namespace orrery::planning
