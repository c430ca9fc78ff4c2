#include "server/execution/job_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "orrery/v1/input.pb.h"

namespace orrery::server {
namespace {

class SharedContent final : public FileContent {
 public:
  explicit SharedContent(SharedBytes bytes) : bytes_(std::move(bytes)) {}
  std::string_view bytes() const override { return bytes_.view(); }
  void Release(size_t count) const override { bytes_.Release(count); }

 private:
  SharedBytes bytes_;
};

// Takes each ".." whether or not the folder before it exists, which opening "/elsewhere/../root/a" would tell.
Path WithoutTurns(const Path& path) {
  Path so_far;
  for (const Path& step : path) {
    std::error_code unreadable;
    const Path real = step == ".." ? std::filesystem::weakly_canonical(so_far, unreadable) : Path();
    so_far = step == ".." ? (unreadable ? so_far : real).parent_path() : so_far / step;
  }
  return so_far;
}

std::string_view NameOf(const v1::InputFile& file) {
  return file.name().empty() ? std::string_view("a file without a name") : file.name();
}

absl::StatusOr<v1::FileStamp> StampOf(const Path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return SystemError("examine", path.native());
  const auto nanos = [](timespec time) {  // Wraps for dates after 2262, which only need to differ.
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  v1::FileStamp stamp;
  stamp.set_size_bytes(info.st_size);
  stamp.set_modify_time_ns(nanos(info.st_mtim));
  stamp.set_change_time_ns(nanos(info.st_ctim));
  stamp.set_inode(info.st_ino);
  return stamp;
}

bool SameWrite(const v1::FileStamp& a, const v1::FileStamp& b) {
  return a.size_bytes() == b.size_bytes() && a.modify_time_ns() == b.modify_time_ns();
}

absl::Status FileChanged(const v1::InputFile& file) {
  return absl::FailedPreconditionError(
      absl::StrCat(NameOf(file), ": the file has changed since the job was submitted; submit it again"));
}

}  // namespace

absl::StatusOr<SharedBytes> JobFiles::Read(const v1::InputFile& file) const {
  const std::string_view name = NameOf(file);
  switch (file.source_case()) {
    case v1::InputFile::kSha256:
      return At(name, read_blob_(file.sha256()));
    case v1::InputFile::kContent:
      return SharedBytes(file.content());
    case v1::InputFile::kServerPath: {
      ASSIGN_OR_RETURN(const UniqueFd pinned, Pin(file));
      return At(name, SharedBytes::Read(PathOf(pinned.get())));
    }
    case v1::InputFile::SOURCE_NOT_SET:
      break;
  }
  return BadInput(name, ": one of sha256, content and server_path must be set");
}

absl::StatusOr<std::unique_ptr<FileContent>> JobFiles::Open(const v1::InputFile& file) {
  ASSIGN_OR_RETURN(SharedBytes bytes, Read(file));
  return std::make_unique<SharedContent>(std::move(bytes));
}

absl::Status JobFiles::Stamp(v1::InputFile& file) const {
  ASSIGN_OR_RETURN(const UniqueFd pinned, Pin(file));
  if (file.has_stamp()) return absl::OkStatus();
  ASSIGN_OR_RETURN(*file.mutable_stamp(), StampOf(PathOf(pinned.get())));
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> JobFiles::Pin(const v1::InputFile& file) const {
  ASSIGN_OR_RETURN(UniqueFd pinned, At(NameOf(file), PinPath(file.server_path())));
  if (!file.has_stamp()) return pinned;
  ASSIGN_OR_RETURN(const v1::FileStamp now, StampOf(PathOf(pinned.get())));
  if (!SameWrite(now, file.stamp()) || now.change_time_ns() != file.stamp().change_time_ns()) return FileChanged(file);
  return pinned;
}

absl::StatusOr<UniqueFd> JobFiles::PinPath(const Path& path) const {
  if (!path.is_absolute() || path.native().find('\0') != std::string::npos) {
    return BadInput("the server_path ", Quoted(path.native()), " is not an absolute path");
  }
  // What is checked is the file that was opened, so a link that changes meanwhile cannot lead elsewhere.
  const Path direct = WithoutTurns(path);
  UniqueFd file(open(direct.c_str(), O_PATH | O_CLOEXEC));
  if (!file.valid()) {
    if (absl::Status failure = SystemError("open", path.native()); IsShortage(failure)) return failure;
  }
  std::error_code error;
  const Path real = file.valid() ? std::filesystem::read_symlink(PathOf(file.get()), error)
                                 : std::filesystem::weakly_canonical(direct, error);
  // The answer must not tell whether a file outside the roots exists.
  if (!IsBelowAny(allowed_roots_, real)) {
    return absl::PermissionDeniedError(absl::StrCat(
        path.native(), " is not below a folder that this server allows (--allow-root); upload it instead"));
  }
  if (!IsFile(PathOf(file.get()))) return BadInput(path.native(), " is not a file on the server");
  if (access(PathOf(file.get()).c_str(), R_OK) != 0) return BadInput(SystemError("read", path.native()).message());
  return file;
}

Path JobFiles::PathOf(int pinned_fd) { return absl::StrCat("/proc/self/fd/", pinned_fd); }

absl::Status CheckNotRewritten(const google::protobuf::Message& request) {
  for (const v1::InputFile* file : PartsOf<v1::InputFile>(request)) {
    if (!file->has_server_path() || !file->has_stamp()) continue;
    ASSIGN_OR_RETURN(const bool present, IsPresent(file->server_path()));
    if (!present) continue;
    ASSIGN_OR_RETURN(const v1::FileStamp now, StampOf(file->server_path()));
    if (now.inode() == file->stamp().inode() && !SameWrite(now, file->stamp())) return FileChanged(*file);
  }
  return absl::OkStatus();
}

bool IsBelowAny(const std::vector<Path>& roots, const Path& path) {
  return std::ranges::any_of(roots,
                             [&](const Path& root) { return std::ranges::mismatch(root, path).in1 == root.end(); });
}

absl::Status CheckArtifactName(std::string_view name) {
  if (StaysBelow(name) && ToValidUtf8(name) == name) return absl::OkStatus();
  return BadInput(Quoted(name), " cannot be the name of an output file");
}

}  // namespace orrery::server
