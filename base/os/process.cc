#include "base/os/process.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cmath>
#include <csignal>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "base/os/cgroup.h"
#include "base/status.h"

namespace orrery {

absl::StatusOr<Pipe> MakePipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("make", "a pipe");
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& argv, const std::vector<int>& fds,
                            const std::vector<std::string_view>& withheld) {
  const int count = static_cast<int>(fds.size());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup destroy_actions = [&] { posix_spawn_file_actions_destroy(&actions); };
  std::vector<UniqueFd> copies;  // Above the targets, so that placing one descriptor cannot replace another.
  for (int target = 0; target < count; ++target) {
    if (fds[target] == kDevNull) {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    } else {
      copies.emplace_back(fcntl(fds[target], F_DUPFD_CLOEXEC, count));
      if (!copies.back().valid()) return SystemError("run", argv[0]);
      posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
    }
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> open_fds, ListFolder("/proc/self/fd"));
  for (const std::string& name : open_fds) {
    if (int fd = 0; absl::SimpleAtoi(name, &fd) && fd >= count) posix_spawn_file_actions_addclose(&actions, fd);
  }

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> words;
  words.reserve(argv.size() + 1);
  for (const std::string& word : argv) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto starts_entry = [&](std::string_view prefix) { return std::string_view(*entry).starts_with(prefix); };
    if (std::ranges::none_of(withheld, starts_entry)) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, &attributes, words.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) return SystemError("run", argv[0]);
  return child;
}

int Reap(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::string DescribeExit(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return absl::StrCat("exited with status ", WEXITSTATUS(wait_status));
  return absl::StrCat("was killed by signal ", WTERMSIG(wait_status), " (", strsignal(WTERMSIG(wait_status)), ")");
}

bool HasExited(pid_t pid) {
  const Path folder = absl::StrCat("/proc/", pid);
  const absl::StatusOr<SharedBytes> stat = SharedBytes::Read(folder / "stat");
  if (!stat.ok()) return kill(pid, 0) != 0 && errno == ESRCH;
  // The first thread is a zombie as soon as it ends, while the others may still hold files open.
  const absl::StatusOr<std::vector<std::string>> threads = ListFolder(folder / "task");
  return stat->view().find(") Z ") != std::string_view::npos && threads.ok() && threads->size() <= 1;
}

int AvailableCores() {
  cpu_set_t cores;
  const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  static const std::optional<double> quota = ReadCgroupLimits().cores;
  return quota && *quota < count ? static_cast<int>(std::ceil(*quota)) : count;
}

int RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (const rlimit raised = {limit.rlim_max, limit.rlim_max}; setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

}  // namespace orrery
