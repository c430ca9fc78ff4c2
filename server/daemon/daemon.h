#pragma once

#include "server/jobs/job_runner.h"

namespace orrery::server {

// All of orreryd but its engines: parses the flags, serves until told to stop, and exits the process.
[[noreturn]] void DaemonMain(int argc, char** argv, const JobRunner& runner);

}  // namespace orrery::server
