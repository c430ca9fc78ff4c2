#include "server/execution/spare_child.h"

#include <csignal>
#include <utility>

#include "base/os/identity.h"
#include "base/os/process.h"
#include "base/status.h"

namespace orrery::server {
namespace {

void Dismiss(const StartedChild& child) {
  kill(child.pid, SIGKILL);
  Reap(child.pid);
}

}  // namespace

SpareChild::SpareChild(const std::vector<Path>& allowed_roots)
    : argv_{kThisProgram, "--run-job", kFolderOnStdin, "--progress-fd", absl::StrCat(kProgressFd)} {
  for (const Path& root : allowed_roots) argv_.insert(argv_.end(), {"--allow-root", root});
}

SpareChild::~SpareChild() {
  if (spare_) Dismiss(*spare_);
}

absl::StatusOr<StartedChild> SpareChild::Take(const Path& folder) {
  const auto hand_over = [&](StartedChild child) -> absl::StatusOr<StartedChild> {
    absl::Status told = WriteAll(child.input.get(), folder.native(), "the job's process");
    child.input = UniqueFd();
    if (told.ok()) return child;
    Dismiss(child);
    return told;
  };
  std::unique_lock lock(mutex_);
  std::optional<StartedChild> spare = std::exchange(spare_, std::nullopt);
  lock.unlock();
  if (spare) {
    // It may have been killed while it waited.
    if (absl::StatusOr<StartedChild> child = hand_over(*std::move(spare)); child.ok()) return child;
  }
  ASSIGN_OR_RETURN(StartedChild fresh, StartReportingChild(argv_, {}));
  return hand_over(std::move(fresh));
}

void SpareChild::Refill() {
  const std::scoped_lock lock(mutex_);
  if (spare_) return;
  if (absl::StatusOr<StartedChild> child = StartReportingChild(argv_, {}); child.ok()) spare_ = *std::move(child);
}

}  // namespace orrery::server
