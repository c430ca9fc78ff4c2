#include "server/slurm.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/os/identity.h"
#include "base/os/process.h"
#include "base/os/sha256.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::server {
namespace {

using std::chrono::milliseconds;

constexpr size_t kLongestMessage = 1000;

// Returns its standard output. A failure carries its standard error.
absl::StatusOr<std::string> Call(const std::vector<std::string>& argv, const Path& folder) {
  const Path complaints = folder / "slurm-errors";
  ASSIGN_OR_RETURN(const UniqueFd errors, CreateFile(complaints));
  ASSIGN_OR_RETURN(Pipe out, MakePipe());
  ASSIGN_OR_RETURN(const pid_t child, At("--executor slurm", Spawn(argv, {kDevNull, out.write.get(), errors.get()})));
  out.write = UniqueFd();
  absl::StatusOr<std::string> text = ReadToEnd(out.read.get(), argv[0]);
  const int wait_status = Reap(child);
  if (wait_status == 0) return text;
  ASSIGN_OR_RETURN(const SharedBytes said, SharedBytes::Read(complaints));
  return absl::FailedPreconditionError(
      absl::StrCat(argv[0], " ", DescribeExit(wait_status), ": ",
                   Abridged(absl::StripAsciiWhitespace(said.view()), kLongestMessage)));
}

void Sleep(milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

SlurmArrays::SlurmArrays(Path folder, const v1::SlurmOptions& options, std::span<const Path> allowed_roots)
    : folder_(std::move(folder)),
      name_(absl::StrCat("orrery-", folder_.filename().native(), "-",
                         Sha256::Of(HostName() + folder_.native()).substr(0, 8))) {
  const std::pair<std::string_view, std::string_view> given[] = {{"--partition=", options.partition()},
                                                                 {"--account=", options.account()},
                                                                 {"--time=", options.time_limit()},
                                                                 {"--mem=", options.memory()}};
  for (const auto& [flag, value] : given) {
    if (!value.empty()) options_.push_back(absl::StrCat(flag, value));
  }
  for (const Path& root : allowed_roots) absl::StrAppend(&roots_, " --allow-root ", ShellWord(root.native()));
}

absl::Status SlurmArrays::Submit(std::span<const int> tasks) const {
  const Path script = folder_ / "task.sh";
  RETURN_IF_ERROR(WriteFile(
      script, absl::StrCat("#!/bin/sh\nset -- ", absl::StrJoin(tasks, " "), "\nshift \"$SLURM_ARRAY_TASK_ID\"\ncd ",
                           ShellWord(folder_.native()), "/\"$1\" || exit\nexec ",
                           ShellWord(SiblingProgram("orreryd").native()), roots_, " --run-job \"$PWD\" > log 2>&1\n")));
  std::vector<std::string> argv = {"sbatch",    "--job-name=" + name_, absl::StrCat("--array=0-", tasks.size() - 1),
                                   "--requeue", "--chdir=/",           "--output=/dev/null"};
  argv.insert(argv.end(), options_.begin(), options_.end());
  argv.push_back(script.native());
  return Call(argv, folder_).status();
}

absl::Status SlurmArrays::Await(const std::stop_token& stop, const std::function<void()>& tick) const {
  // A controller may be away for a while, and does not like to be asked often.
  constexpr int kMostFailuresInARow = 20;
  constexpr milliseconds kLongestPause{10'000};
  absl::Status status;
  int failures = 0;
  for (milliseconds pause{200}; !stop.stop_requested() && failures < kMostFailuresInARow;
       pause = std::min(pause * 11 / 10, kLongestPause)) {
    const absl::StatusOr<std::string> queue =
        Call({"squeue", "--noheader", "--all", "--name=" + name_, "--format=%i"}, folder_);
    if (queue.ok() && queue->empty()) return absl::OkStatus();
    status = queue.status();
    failures = queue.ok() ? 0 : failures + 1;
    tick();
    Sleep(pause, stop);
  }
  Call({"scancel", "--name=" + name_}, folder_).IgnoreError();
  return stop.stop_requested() ? absl::CancelledError("cancelled") : status;
}

std::string SlurmArrays::LogOf(int task) const {
  const absl::StatusOr<SharedBytes> log = SharedBytes::Read(folder_ / absl::StrCat(task) / "log");
  if (!log.ok()) return absl::StrCat("it never started; the nodes must see ", folder_.native());
  const std::string_view text = absl::StripAsciiWhitespace(log->view());
  return text.empty() ? "it was killed, as by a limit on time or memory" : Abridged(text, kLongestMessage);
}

}  // namespace orrery::server
