#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace orrery::v1 {
class JobRequest;
}

namespace orrery::options {

// Moves a request's `options` into its fields. `notes` gets those that have no effect.
absl::Status ApplyOptions(v1::JobRequest& request, std::vector<std::string>& notes);

}  // namespace orrery::options
