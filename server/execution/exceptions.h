// Libraries throw, and a job's outcome is a status.
#pragma once

#include <exception>

#include "absl/status/status.h"

namespace orrery::server {

// A Shortage() if the machine had no thread or memory to spare, and else kInternal.
absl::Status StatusOfException(const std::exception& error);

}  // namespace orrery::server
