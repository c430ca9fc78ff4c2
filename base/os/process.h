// Child processes.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace orrery {

struct Pipe {
  UniqueFd read;
  UniqueFd write;
};
absl::StatusOr<Pipe> MakePipe();

inline constexpr int kDevNull = -1;

// Starts the program `argv[0]` with default signal handling, in a session of its own, so that no terminal's Ctrl-C
// reaches it. Its descriptor i is our `fds[i]`, and it inherits no other. It gets our environment, less the entries
// "NAME=VALUE" that start with one of `withheld`.
absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& argv, const std::vector<int>& fds,
                            const std::vector<std::string_view>& withheld = {});

// Waits for a child to end, and returns its status as waitpid(2) gives it.
int Reap(pid_t child);

// "exited with status 1" or "was killed by signal 9 (Killed)".
std::string DescribeExit(int wait_status);

// True once any process of this host has ended, reaped or not.
bool HasExited(pid_t pid);

// The cores that this process may run on, or its cgroup's CPU quota, rounded up, if that is less.
int AvailableCores();

// Lets this process open as many descriptors as it may ask for, and returns that number.
int RaiseDescriptorLimit();

}  // namespace orrery
