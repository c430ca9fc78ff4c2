#include "server/execution/progress_pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "absl/strings/numbers.h"
#include "base/os/cgroup.h"
#include "base/os/process.h"
#include "base/status.h"

namespace orrery::server {
namespace {

constexpr std::chrono::milliseconds kMemoryInterval{20};
constexpr std::string_view kPlanWord = "plan";

// A pipe takes a write this short in one piece, so lines of different threads never mix.
void WriteProgressLine(int fd, const absl::AlphaNum& first_word, std::string_view text) {
  constexpr size_t kLongestText = 400;
  WriteAll(fd, absl::StrCat(first_word, " ", text.substr(0, kLongestText), "\n"), "progress").IgnoreError();
}

// The number after `field` in a file of /proc; 0 if there is none.
int64_t ProcField(const Path& file, std::string_view field) {
  const absl::StatusOr<SharedBytes> text = SharedBytes::Read(file);
  const size_t at = text.ok() ? text->view().find(field) : std::string_view::npos;
  return at == std::string_view::npos ? 0 : std::strtoll(&text->view()[at + field.size()], nullptr, 10);
}

int64_t OomKills() { return ProcField("/proc/vmstat", "oom_kill "); }

// False if it should be tried again.
bool LowerPriority(pid_t child, int niceness) {
  constexpr int kLowest = 19;
  if (niceness == 0) return true;
  const int nice = std::min(getpriority(PRIO_PROCESS, 0) + niceness, kLowest);
  setpriority(PRIO_PROCESS, child, nice);
  // Where the kernel shares the processors out by session, only the niceness of the child's session counts. It
  // takes ten such changes a second from ordinary users.
  const UniqueFd group(open(absl::StrCat("/proc/", child, "/autogroup").c_str(), O_WRONLY | O_CLOEXEC));
  const std::string text = absl::StrCat(nice);
  return !group.valid() || write(group.get(), text.data(), text.size()) >= 0 || errno != EAGAIN;
}

// Calls `tick` at every kMemoryInterval, and returns when the child closes its end.
void Relay(int fd, const Progress& progress, const Announce& announce, const std::function<void()>& tick) {
  std::string pending;
  std::array<char, 4096> buffer;
  for (auto last_tick = std::chrono::steady_clock::now();;) {
    if (const auto now = std::chrono::steady_clock::now(); now - last_tick >= kMemoryInterval) {
      last_tick = now;
      tick();
    }
    if (pollfd news = {.fd = fd, .events = POLLIN}; poll(&news, 1, kMemoryInterval.count()) <= 0) continue;
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return;
    pending.append(buffer.data(), count);
    TakeProgressLines(pending, progress, announce);
  }
}

}  // namespace

void TakeProgressLines(std::string& pending, const Progress& progress, const Announce& announce) {
  for (size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1)) {
    const std::string_view line(pending.data(), end);
    const size_t space = line.find(' ');
    if (space == std::string_view::npos) continue;
    if (line.substr(0, space) == kPlanWord) announce(line.substr(space + 1));
    if (double done = 0; absl::SimpleAtod(line.substr(0, space), &done)) progress(line.substr(space + 1), done);
  }
}

absl::StatusOr<StartedChild> StartReportingChild(const std::vector<std::string>& argv,
                                                 const std::vector<int>& more_fds) {
  ASSIGN_OR_RETURN(Pipe input, MakePipe());
  ASSIGN_OR_RETURN(Pipe progress, MakePipe());
  std::vector<int> fds = {input.read.get(), STDERR_FILENO, STDERR_FILENO, progress.write.get()};
  fds.insert(fds.end(), more_fds.begin(), more_fds.end());
  ASSIGN_OR_RETURN(const pid_t child, Spawn(argv, fds));
  return StartedChild{child, std::move(input.write), std::move(progress.read)};
}

absl::StatusOr<int> AwaitReportingChild(const StartedChild& started, const JobContext& context,
                                        const Confinement& confinement) {
  const pid_t child = started.pid;
  const int64_t earlier_oom_kills = OomKills();
  bool lowered = LowerPriority(child, confinement.niceness);
  Bytes peak = 0;
  const auto tick = [&] {
    lowered = lowered || LowerPriority(child, confinement.niceness);
    const Bytes used = MemoryOf(absl::StrCat(child), "RssAnon:");
    peak = std::max(peak, used);
    if (peak > confinement.memory) {
      kill(child, SIGKILL);
    } else {
      confinement.report_memory(used);
    }
  };
  std::string last_stage;
  const auto relay = [&](std::string_view stage, double fraction) {
    if (fraction >= 0) context.progress(stage, fraction);
    last_stage = stage;
  };
  {
    const std::stop_callback on_stop(context.stop, [child] { kill(child, SIGKILL); });
    Relay(started.progress.get(), relay, context.announce, tick);
  }
  const int wait_status = Reap(child);
  if (context.stop.stop_requested()) return absl::CancelledError("stopped");
  if (peak > confinement.memory) return confinement.past_memory;
  if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == EX_TEMPFAIL) return Shortage(last_stage);
  // One that held much of the memory itself would only be killed again.
  if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL && OomKills() > earlier_oom_kills &&
      peak < AvailableMemory() / 2) {
    return Shortage("the machine ran out of memory");
  }
  return wait_status;
}

Bytes MemoryOf(std::string_view process, std::string_view field) {
  return ProcField(absl::StrCat("/proc/", process, "/status"), field) * kKiB;
}

void ReportThrough(int fd, JobContext& context) {
  std::thread([fd] {
    pollfd end = {.fd = fd, .events = 0};
    while (poll(&end, 1, -1) <= 0) {
    }
    _exit(1);
  }).detach();
  context.progress = [fd](std::string_view stage, double fraction) { WriteProgressLine(fd, fraction, stage); };
  context.announce = [fd](std::string_view plan) { WriteProgressLine(fd, kPlanWord, plan); };
}

void ExitForShortage(int fd, const absl::Status& shortage) {
  WriteProgressLine(fd, -1, shortage.message());
  _exit(EX_TEMPFAIL);
}

void VolunteerForOomKill() { WriteFile("/proc/self/oom_score_adj", "1000").IgnoreError(); }

}  // namespace orrery::server
