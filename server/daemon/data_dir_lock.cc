#include "server/daemon/data_dir_lock.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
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

constexpr auto kTimeToExit = std::chrono::seconds(12);

// Reading the folder makes an NFS client look afresh, where stat(2) may answer from its cache.
absl::StatusOr<bool> IsListed(const Path& folder, const char* name) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  return std::ranges::count(names, name) > 0;
}

bool IsOnLocalDisk(int fd) {
  constexpr int64_t kXfs = 0x58465342;
  constexpr int64_t kZfs = 0x2fc12fc1;
  constexpr int64_t kLocal[] = {EXT4_SUPER_MAGIC,      kXfs, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC,
                                OVERLAYFS_SUPER_MAGIC, kZfs};
  struct statfs info{};
  return fstatfs(fd, &info) == 0 && std::ranges::count(kLocal, info.f_type) > 0;
}

struct Owner {
  std::string host;  // Empty while the file is being written.
  std::string description;
};

absl::StatusOr<std::optional<Owner>> ReadOwner(const Path& run) {
  const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(run / kOwner);
  ASSIGN_OR_RETURN(const bool listed, IsListed(run, kOwner));
  if (!listed) return std::nullopt;
  if (IsShortage(bytes.status())) return bytes.status();
  const SharedBytes text = bytes.value_or(SharedBytes());
  const std::pair<std::string, std::string> lines = absl::StrSplit(text.view(), '\n');
  return Owner{lines.first, lines.second.empty() ? "another orreryd" : lines.second};
}

// For whoever holds the lock. On a local disk the lock's file names the host that held it last.
bool LockProvesDead(const Owner& owner, const Path& run, int lock) {
  if (owner.host == HostName()) return true;
  if (!IsOnLocalDisk(lock)) return false;
  const SharedBytes holder = SharedBytes::Read(run / kLock).value_or(SharedBytes());
  return !holder.view().empty() && (owner.host.empty() || holder.view() == owner.host);
}

// False if a server on another host was quicker.
absl::StatusOr<bool> Claim(const Path& run, int lock, bool replaces_owner, const std::string& role) {
  const std::string host = HostName();
  const std::string holder = IsOnLocalDisk(lock) ? host : "";
  if (pwrite(lock, holder.data(), holder.size(), 0) < 0 || ftruncate(lock, std::ssize(holder)) != 0) {
    return SystemError("write", (run / kLock).native());
  }
  const Path path = run / kOwner;
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (replaces_owner ? 0 : O_EXCL), 0600));
  if (!file.valid()) return errno == EEXIST ? absl::StatusOr<bool>(false) : SystemError("write", path.native());
  const std::string text = absl::StrCat(host, "\norreryd (pid ", getpid(), " on host ", host, "), ", role, "\n");
  absl::Status written = WriteAll(file.get(), text, path.native());
  // Flushed, so that other hosts see it.
  if (written.ok() &&
      (ftruncate(file.get(), std::ssize(text)) != 0 || (holder.empty() && fdatasync(file.get()) != 0))) {
    written = SystemError("write", path.native());
  }
  if (written.ok()) return true;
  RemoveTree(path);
  return written;
}

absl::Status WaitForTurn(const DataDir& dir, int lock, const std::string& role) {
  const steady_clock::time_point start = steady_clock::now();
  for (bool asked = false;; asked = true) {
    const bool locked = flock(lock, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno != EWOULDBLOCK) return SystemError("lock", (dir.run() / kLock).native());
    ASSIGN_OR_RETURN(const bool unanswered, IsListed(dir.run(), kStepAside));
    ASSIGN_OR_RETURN(const std::optional<Owner> owner, ReadOwner(dir.run()));
    if (locked && (!owner || LockProvesDead(*owner, dir.run(), lock))) {
      ASSIGN_OR_RETURN(const bool claimed, Claim(dir.run(), lock, owner.has_value(), role));
      if (claimed) return absl::OkStatus();
    }
    const bool refused = asked && !unanswered;
    if (refused || steady_clock::now() - start > kTimeToExit) {
      RemoveTree(dir.run() / kStepAside);
      const std::string in_use =
          absl::StrCat(dir.root().native(), " is in use by ", owner ? owner->description : "another orreryd");
      if (refused || !locked)
        return absl::FailedPreconditionError(in_use + ". Use that server, or choose another --data-dir");
      return absl::FailedPreconditionError(
          absl::StrCat(in_use,
                       ". It does not answer, but may only be paused. Run an orrery command on that host; or, if "
                       "you are sure that the server is gone, delete ",
                       dir.run().native()));
    }
    if (!asked) RETURN_IF_ERROR(WriteFile(dir.run() / kStepAside, ""));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataDirLock>> DataDirLock::Acquire(const DataDir& dir, const std::string& role) {
  RETURN_IF_ERROR(dir.Create());
  ASSIGN_OR_RETURN(UniqueFd lock, OpenFile(dir.run() / kLock, O_RDWR | O_CREAT));
  RETURN_IF_ERROR(WaitForTurn(dir, lock.get(), role));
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
  if (stat((run_ / kLock).c_str(), &named) != 0) return errno == ENOENT || errno == ESTALE;
  return fstat(lock_.get(), &held) == 0 && (held.st_ino != named.st_ino || held.st_dev != named.st_dev);
}

}  // namespace orrery::server
