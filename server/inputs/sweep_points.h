#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace orrery::v1 {
class SweepPoint;
class SweepRequest;
}  // namespace orrery::v1

namespace orrery::server {

// Turns `vary` and `command` into axes and points, of which the last axis changes fastest. `complete` is called for
// each point. Bad input, from there too, becomes the point's error, unless every point has one.
absl::Status AddPoints(v1::SweepRequest& sweep, absl::FunctionRef<absl::Status(v1::SweepPoint&)> complete);

}  // namespace orrery::server
