// Files, with errors that name the path and the cause.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace orrery {

using Path = std::filesystem::path;

// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// "cannot `action` `subject`: " and the text of errno. A Shortage() if errno tells of one.
absl::Status SystemError(std::string_view action, std::string_view subject);

// open(2), closed on exec.
absl::StatusOr<UniqueFd> OpenFile(const Path& path, int flags, mode_t mode = 0666);

// Read-only bytes, cheap to copy: a string, or a large file that is mapped.
class SharedBytes {
 public:
  explicit SharedBytes(std::string bytes = "");

  // Also reads pipes. A file that cannot be read is kInvalidArgument, or a Shortage().
  static absl::StatusOr<SharedBytes> Read(const Path& path);

  std::string_view view() const { return view_; }

  // Takes the first `count` bytes of a mapped file out of the process's memory. They can still be read.
  void Release(size_t count) const;

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
  bool mapped_ = false;
};

absl::StatusOr<std::string> ReadToEnd(int fd, std::string_view name);
absl::Status WriteAll(int fd, std::string_view bytes, std::string_view name);

// Both make the folders above the file.
absl::StatusOr<UniqueFd> CreateFile(const Path& path);
absl::Status WriteFile(const Path& path, std::string_view bytes);

absl::Status MakeFolders(const Path& path);

// Leaves a folder at `path` that no other user can enter, whether or not there was one. Another user's is refused.
absl::Status MakePrivateFolder(const Path& path);

// Flushes `fd`, which is open on `from`, then renames it to `to` such that a power cut keeps it.
absl::Status CommitFile(int fd, const Path& from, const Path& to);

// False for what does not exist or cannot be examined. To create, delete or skip anything, ask IsPresent().
bool IsFile(const Path& path);
bool IsFolder(const Path& path);

// False only if it is certain that nothing has this name.
absl::StatusOr<bool> IsPresent(const Path& path);

// The names in a folder, sorted. A folder that does not exist has none; one that cannot be read is an error.
absl::StatusOr<std::vector<std::string>> ListFolder(const Path& path);

// All below a folder but folders, as sorted paths that start from it. Errors are ListFolder()'s.
absl::StatusOr<std::vector<Path>> ListTree(const Path& folder);

absl::StatusOr<uint64_t> SizeOfFile(const Path& path);
absl::StatusOr<uint64_t> SizeOfTree(const Path& folder);

// Removes a file or a folder with all in it, as far as it can.
void RemoveTree(const Path& path);

// True for a path such as "out/a.csv", which stays below any folder that it is joined to.
bool StaysBelow(std::string_view relative_path);

}  // namespace orrery
