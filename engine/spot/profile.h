// Profiles: the built-in ones, files, and layers of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"

namespace orrery::v1 {
class SpotProfile;
class SpotProfileSource;
}  // namespace orrery::v1

namespace orrery::spot {

// Reads YAML or JSON. Any key may be left out. Errors start with `name` and the line.
absl::StatusOr<v1::SpotProfile> ReadProfile(std::string_view name, std::string_view text);

// Each key of `upper` replaces that of `profile`.
void Overlay(const v1::SpotProfile& upper, v1::SpotProfile& profile);

// All layers of `source`; empty if it has none. The capacity of a built-in profile is the size of Bamboo's drawn
// market, so it is left out `beside_trace`.
absl::StatusOr<v1::SpotProfile> ResolveProfile(const v1::SpotProfileSource& source, FileSource& files,
                                               bool beside_trace = false);

// The keys that have no default and that `profile` lacks.
std::vector<std::string_view> MissingKeys(const v1::SpotProfile& profile);

}  // namespace orrery::spot
