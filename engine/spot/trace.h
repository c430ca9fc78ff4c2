// Recorded histories of a spot market: event CSVs, SkyPilot's JSON and count logs.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "engine/core/warnings.h"
#include "engine/spot/trial/events.h"

namespace orrery::spot {

// Tells the format by content. `text` comes from ReadText().
absl::StatusOr<Trace> ReadTrace(std::string_view name, std::string_view text, Warnings& warnings);

// The trace of a job that holds at most `capacity` instances. Those beyond it are not taken until a place is free, and
// then the oldest that is still on offer is.
Trace Capped(const Trace& trace, int capacity);

}  // namespace orrery::spot
