#pragma once

#include "server/execution/job_kind.h"

namespace orrery::server {

// All of orreryd but its engines: parses the flags, serves until told to stop, and exits the process.
[[noreturn]] void DaemonMain(int argc, char** argv, const JobKinds& kinds);

}  // namespace orrery::server
