// A child process reports its progress to the server through a pipe, in lines of the form "0.25 stage", and its
// plan as "plan text".
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "base/units.h"
#include "engine/core/job_context.h"
#include "server/limits.h"

namespace orrery::server {

using Progress = std::function<void(std::string_view stage, double fraction)>;
using Announce = std::function<void(std::string_view plan)>;

inline constexpr int kProgressFd = 3;

// How a child is kept from crowding out the server.
struct Confinement {
  int niceness = 0;           // Added to the server's.
  Bytes memory = kUnlimited;  // Counts only what no file backs.
  absl::Status past_memory;   // The error of a child that takes more.

  // Hears the child's use of that about 50 times a second. It may request the stop.
  std::function<void(Bytes used)> report_memory = [](Bytes) {};
};

struct StartedChild {
  pid_t pid = 0;
  UniqueFd input;  // its stdin
  UniqueFd progress;
};

// The child has the pipe as its kProgressFd, and `more_fds` after that.
absl::StatusOr<StartedChild> StartReportingChild(const std::vector<std::string>& argv,
                                                 const std::vector<int>& more_fds);

// Returns the child's status as waitpid(2) gives it. A stop kills the child and gives kCancelled. It is a Shortage() if
// the child says so, or if the kernel killed it for memory that others had taken.
absl::StatusOr<int> AwaitReportingChild(const StartedChild& started, const JobContext& context,
                                        const Confinement& confinement);

// Reports each whole line of `pending`, and takes it out.
void TakeProgressLines(std::string& pending, const Progress& progress, const Announce& announce);

// A line of /proc/`process`/status, such as "RssAnon:"; 0 if there is none.
Bytes MemoryOf(std::string_view process, std::string_view field);

// The child's side, which is thread-safe. From now on the process exits as soon as the pipe loses its reader.
void ReportThrough(int fd, JobContext& context);

// Tells the server that the job should wait, and why.
[[noreturn]] void ExitForShortage(int fd, const absl::Status& shortage);

// If memory runs out, the kernel should end this process and not the server.
void VolunteerForOomKill();

}  // namespace orrery::server
