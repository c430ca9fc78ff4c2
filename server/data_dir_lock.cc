#include "server/data_dir_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include "absl/strings/str_split.h"
#include "base/os/identity.h"
#include "base/status.h"

namespace orrery::server {
namespace {

using std::chrono::steady_clock;

constexpr const char* kLock = "lock";
constexpr const char* kOwner = "owner";
constexpr const char* kStepAside = "step-aside";

constexpr auto kTimeToAnswer = std::chrono::seconds(3);
constexpr auto kTimeToExit = std::chrono::seconds(12);

// Reading the folder makes an NFS client look afresh, where stat(2) may answer from its cache.
absl::StatusOr<bool> IsListed(const Path& folder, const char* name) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  return std::ranges::count(names, name) > 0;
}

struct Owner {
  std::string host;  // Empty if there is none.
  std::string description;
};

absl::StatusOr<Owner> ReadOwner(const Path& run) {
  const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(run / kOwner);
  ASSIGN_OR_RETURN(const bool listed, IsListed(run, kOwner));
  if (listed) RETURN_IF_ERROR(bytes.status());
  const SharedBytes text = listed ? *bytes : SharedBytes();
  const std::pair<std::string, std::string> lines = absl::StrSplit(text.view(), '\n');
  return Owner{lines.first, lines.second.empty() ? "another orreryd" : lines.second};
}

absl::Status WaitForTurn(const DataDir& dir, int lock) {
  const steady_clock::time_point start = steady_clock::now();
  for (bool asked = false;; asked = true) {
    const bool locked = flock(lock, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno != EWOULDBLOCK) return SystemError("lock", (dir.run() / kLock).native());
    ASSIGN_OR_RETURN(const bool unanswered, IsListed(dir.run(), kStepAside));
    const bool refused = asked && !unanswered;
    ASSIGN_OR_RETURN(const Owner owner, ReadOwner(dir.run()));
    const auto waited = steady_clock::now() - start;
    if (locked && (owner.host.empty() || owner.host == HostName() || (!refused && waited > kTimeToAnswer))) {
      return absl::OkStatus();
    }
    if (refused || waited > kTimeToExit) {
      RemoveTree(dir.run() / kStepAside);
      return absl::FailedPreconditionError(absl::StrCat(dir.root().native(), " is in use by ", owner.description,
                                                        ". Use that server, or choose another --data-dir"));
    }
    if (!asked) RETURN_IF_ERROR(WriteFile(dir.run() / kStepAside, ""));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataDirLock>> DataDirLock::Acquire(const DataDir& dir, const std::string& role) {
  RETURN_IF_ERROR(dir.Create());
  ASSIGN_OR_RETURN(UniqueFd lock, OpenFile(dir.run() / kLock, O_RDWR | O_CREAT));
  RETURN_IF_ERROR(WaitForTurn(dir, lock.get()));
  RETURN_IF_ERROR(WriteFile(dir.run() / kOwner, absl::StrCat(HostName(), "\norreryd (pid ", getpid(), " on host ",
                                                             HostName(), "), ", role, "\n")));
  RemoveTree(dir.run() / kStepAside);
  return std::unique_ptr<DataDirLock>(new DataDirLock(dir.run(), std::move(lock)));
}

DataDirLock::~DataDirLock() {
  if (!Lost()) RemoveTree(run_ / kOwner);
}

bool DataDirLock::AskedToStepAside() const { return IsListed(run_, kStepAside).value_or(false); }

void DataDirLock::RefuseToStepAside() const { RemoveTree(run_ / kStepAside); }

bool DataDirLock::Lost() const {
  struct stat held{};
  struct stat named{};
  if (stat((run_ / kLock).c_str(), &named) != 0) return errno == ENOENT;
  return fstat(lock_.get(), &held) == 0 && (held.st_ino != named.st_ino || held.st_dev != named.st_dev);
}

}  // namespace orrery::server
