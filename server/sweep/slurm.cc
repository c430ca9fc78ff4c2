#include "server/sweep/slurm.h"

#include <algorithm>
#include <charconv>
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
  // A user's own filters would hide our arrays, and a waiting sbatch could not be stopped.
  const std::vector<std::string_view> withheld = {"SQUEUE_", "SCANCEL_", "SBATCH_WAIT=", "SBATCH_ARRAY_INX="};
  ASSIGN_OR_RETURN(const pid_t child,
                   At("--executor slurm", Spawn(argv, {kDevNull, out.write.get(), errors.get()}, withheld)));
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

size_t LargestArray(std::string_view config) {
  constexpr size_t kDefaultMaxArraySize = 1001;
  const auto setting = [&](std::string_view name, size_t absent) -> size_t {
    const size_t at = config.find(name);
    if (at == std::string_view::npos) return absent;
    const std::string_view rest =
        config.substr(std::min(config.find_first_not_of(" =", at + name.size()), config.size()));
    std::from_chars(rest.data(), rest.data() + rest.size(), absent);
    return absent;
  };
  return std::min(setting("\nMaxArraySize", kDefaultMaxArraySize), setting("max_array_tasks", SIZE_MAX));
}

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
  // A site that hides its settings gets the default, and sbatch says if that is too large.
  const absl::StatusOr<std::string> config = Call({"scontrol", "show", "config"}, folder_);
  if (IsShortage(config.status())) return config.status();
  const size_t largest = LargestArray(config.value_or(""));
  while (!tasks.empty()) {
    const size_t count = std::clamp<size_t>(largest, 1, tasks.size());
    RETURN_IF_ERROR(SubmitOne(tasks.first(count), /*as_array=*/largest > 1));
    tasks = tasks.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status SlurmArrays::SubmitOne(std::span<const int> tasks, bool as_array) const {
  const Path script = folder_ / "task.sh";
  RETURN_IF_ERROR(WriteFile(
      script,
      absl::StrCat("#!/bin/sh\nset -- ", absl::StrJoin(tasks, " "), as_array ? "\nshift \"$SLURM_ARRAY_TASK_ID\"" : "",
                   "\ncd ", ShellWord(folder_.native()), "/\"$1\" || exit\nexec ",
                   ShellWord(SiblingProgram("orreryd").native()), roots_, " --run-job \"$PWD\" > log 2>&1\n")));
  std::vector<std::string> argv = {"sbatch", "--job-name=" + name_, "--requeue", "--chdir=/", "--output=/dev/null"};
  if (as_array) argv.push_back(absl::StrCat("--array=0-", tasks.size() - 1));
  argv.insert(argv.end(), options_.begin(), options_.end());
  argv.push_back(script.native());
  return Call(argv, folder_).status();
}

absl::Status SlurmArrays::Await(const std::stop_token& stop, const std::function<absl::Status()>& tick) const {
  // A controller may be away for a while, and does not like to be asked often.
  constexpr int kMostFailuresInARow = 20;
  constexpr milliseconds kLongestPause{10'000};
  absl::Status status;
  int failures = 0;
  for (milliseconds pause{200}; !stop.stop_requested() && failures < kMostFailuresInARow;
       pause = std::min(pause * 11 / 10, kLongestPause)) {
    const absl::StatusOr<std::string> queue =
        Call({"squeue", "--noheader", "--all", "--name=" + name_, "--format=%i"}, folder_);
    RETURN_IF_ERROR(tick());
    if (queue.ok() && queue->empty()) return absl::OkStatus();
    status = queue.status();
    failures = queue.ok() ? 0 : failures + 1;
    Sleep(pause, stop);
  }
  return stop.stop_requested() ? absl::CancelledError("cancelled") : status;
}

void SlurmArrays::Cancel() const { Call({"scancel", "--name=" + name_}, folder_).IgnoreError(); }

std::string SlurmArrays::LogOf(int task) const {
  const absl::StatusOr<SharedBytes> log = SharedBytes::Read(folder_ / absl::StrCat(task) / "log");
  if (!log.ok()) return absl::StrCat("it never started; the nodes must see ", folder_.native());
  const std::string_view text = absl::StripAsciiWhitespace(log->view());
  return text.empty() ? "it was killed, as by a limit on time or memory" : Abridged(text, kLongestMessage);
}

}  // namespace orrery::server
