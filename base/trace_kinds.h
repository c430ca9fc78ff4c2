// Tells kernels and files apart by what people and their tools call them.
#pragma once

#include <string_view>

#include "absl/status/status.h"

namespace orrery {

// Whether a kernel or node works on a rank's share of the optimizer's state, by its name.
bool IsOptimizerKernel(std::string_view name);

// An error that names the tool, if the file is the profile or workload of one that Orrery does not read. `head` is
// the start of its content, and may be empty.
absl::Status RefuseOtherProfile(std::string_view file, std::string_view head);

}  // namespace orrery
