#include "base/os/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_split.h"
#include "base/status.h"

namespace orrery {
namespace {

// Below this size, copying is cheaper than mapping.
constexpr off_t kSmallestMappedFile = 1 << 18;

absl::Status SyncFolder(const Path& path) {
  ASSIGN_OR_RETURN(const UniqueFd folder, OpenFile(path, O_RDONLY | O_DIRECTORY));
  // Some network file systems cannot flush a folder, and need not.
  return fsync(folder.get()) == 0 || errno == EINVAL ? absl::OkStatus() : SystemError("flush", path.native());
}

}  // namespace

UniqueFd::~UniqueFd() {
  if (valid()) close(fd_);
}

absl::Status SystemError(std::string_view action, std::string_view subject) {
  constexpr std::array kShortages = {EMFILE, ENFILE, ENOMEM, ENOSPC, EDQUOT, EAGAIN};
  const int error = errno;
  const std::string text = absl::StrCat("cannot ", action, " ", subject, ": ", std::generic_category().message(error));
  return std::ranges::count(kShortages, error) > 0 ? Shortage(text) : absl::FailedPreconditionError(text);
}

absl::StatusOr<UniqueFd> OpenFile(const Path& path, int flags, mode_t mode) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.valid()) return SystemError((flags & O_CREAT) != 0 ? "write" : "read", path.native());
  return fd;
}

SharedBytes::SharedBytes(std::string bytes) {
  auto text = std::make_shared<const std::string>(std::move(bytes));
  view_ = *text;
  owner_ = std::move(text);
}

absl::StatusOr<SharedBytes> SharedBytes::Read(const Path& path) {
  const absl::StatusOr<UniqueFd> fd = OpenFile(path, O_RDONLY);
  if (!fd.ok()) return AsBadInput(fd.status());
  struct stat info{};
  if (fstat(fd->get(), &info) == 0 && S_ISREG(info.st_mode) && info.st_size >= kSmallestMappedFile) {
    const size_t size = info.st_size;
    if (void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd->get(), 0); start != MAP_FAILED) {
      SharedBytes mapped;
      mapped.owner_ = std::shared_ptr<void>(start, [size](void* address) { munmap(address, size); });
      mapped.view_ = {static_cast<const char*>(start), size};
      mapped.mapped_ = true;
      return mapped;
    }
  }
  absl::StatusOr<std::string> bytes = ReadToEnd(fd->get(), path.native());
  if (!bytes.ok()) return AsBadInput(bytes.status());
  return SharedBytes(*std::move(bytes));
}

void SharedBytes::Release(size_t count) const {
  if (mapped_) madvise(const_cast<char*>(view_.data()), count - count % getpagesize(), MADV_DONTNEED);
}

absl::StatusOr<std::string> ReadToEnd(int fd, std::string_view name) {
  // A device such as /dev/zero has no end.
  constexpr size_t kLongestStream = size_t{1} << 30;
  std::string bytes;
  std::array<char, 1 << 16> buffer;
  while (bytes.size() <= kLongestStream) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) return bytes;
    if (count > 0) bytes.append(buffer.data(), count);
    if (count < 0 && errno != EINTR) return SystemError("read", name);
  }
  return OverLimit(name, ": input that is not a plain file may hold at most 1 GiB");
}

absl::Status WriteAll(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return SystemError("write", name);
    if (count > 0) bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> CreateFile(const Path& path) {
  if (path.has_parent_path()) RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  return OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC);
}

absl::Status WriteFile(const Path& path, std::string_view bytes) {
  ASSIGN_OR_RETURN(const UniqueFd fd, CreateFile(path));
  return WriteAll(fd.get(), bytes, path.native());
}

absl::Status MakeFolders(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  errno = error.value();
  return error ? SystemError("make the folder", path.native()) : absl::OkStatus();
}

absl::Status MakePrivateFolder(const Path& path) {
  RETURN_IF_ERROR(MakeFolders(path));
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return SystemError("examine", path.native());
  if (info.st_uid != geteuid()) return absl::FailedPreconditionError(path.native() + " belongs to another user");
  const bool open_to_others = (info.st_mode & (S_IRWXG | S_IRWXO)) != 0;
  return open_to_others && chmod(path.c_str(), S_IRWXU) != 0 ? SystemError("protect", path.native()) : absl::OkStatus();
}

absl::Status CommitFile(int fd, const Path& from, const Path& to) {
  if (fsync(fd) != 0) return SystemError("write", from.native());
  const Path folder = to.parent_path();
  if (!IsFolder(folder)) {
    RETURN_IF_ERROR(MakeFolders(folder));
    RETURN_IF_ERROR(SyncFolder(folder.parent_path()));
  }
  if (rename(from.c_str(), to.c_str()) != 0) return SystemError("write", to.native());
  return SyncFolder(folder);
}

bool IsFile(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool IsFolder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

absl::StatusOr<bool> IsPresent(const Path& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) == 0) return true;
  if (errno == ENOENT || errno == ENOTDIR) return false;
  return SystemError("examine", path.native());
}

absl::StatusOr<std::vector<std::string>> ListFolder(const Path& path) {
  std::vector<std::string> names;
  ASSIGN_OR_RETURN(const bool present, IsPresent(path));
  if (!present) return names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  errno = error.value();
  if (error) return SystemError("list", path.native());
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::vector<Path>> ListTree(const Path& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  std::vector<Path> files;
  for (const Path name : names) {
    struct stat info{};
    if (stat((folder / name).c_str(), &info) != 0) return SystemError("examine", (folder / name).native());
    if (!S_ISDIR(info.st_mode)) {
      files.push_back(name);
      continue;
    }
    ASSIGN_OR_RETURN(const std::vector<Path> below, ListTree(folder / name));
    for (const Path& file : below) files.push_back(name / file);
  }
  return files;
}

absl::StatusOr<uint64_t> SizeOfFile(const Path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return SystemError("examine", path.native());
  return info.st_size;
}

absl::StatusOr<uint64_t> SizeOfTree(const Path& folder) {
  ASSIGN_OR_RETURN(const std::vector<Path> files, ListTree(folder));
  uint64_t total = 0;
  for (const Path& file : files) {
    ASSIGN_OR_RETURN(const uint64_t size, SizeOfFile(folder / file));
    total += size;
  }
  return total;
}

void RemoveTree(const Path& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

bool StaysBelow(std::string_view relative_path) {
  for (const std::string_view part : absl::StrSplit(relative_path, '/')) {
    if (part.empty() || part == "." || part == ".." || part.find('\0') != std::string_view::npos) return false;
  }
  return true;
}

}  // namespace orrery
