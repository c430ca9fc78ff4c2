#pragma once

#include <string>

namespace orrery::v1 {
class SpotProfile;
}

namespace orrery::cli {

// YAML that `orrery spot --profile` reads back as the same profile.
std::string ProfileText(const v1::SpotProfile& profile);

}  // namespace orrery::cli
