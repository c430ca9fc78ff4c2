#include "server/job_files.h"

#include <fcntl.h>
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

}  // namespace

absl::StatusOr<SharedBytes> JobFiles::Read(const v1::InputFile& file) const {
  const std::string_view name = file.name().empty() ? std::string_view("a file without a name") : file.name();
  switch (file.source_case()) {
    case v1::InputFile::kSha256:
      return At(name, read_blob_(file.sha256()));
    case v1::InputFile::kContent:
      return SharedBytes(file.content());
    case v1::InputFile::kServerPath:
      return At(name, ReadServerPath(file.server_path()));
    case v1::InputFile::SOURCE_NOT_SET:
      break;
  }
  return BadInput(name, ": one of sha256, content and server_path must be set");
}

absl::StatusOr<std::unique_ptr<FileContent>> JobFiles::Open(const v1::InputFile& file) {
  ASSIGN_OR_RETURN(SharedBytes bytes, Read(file));
  return std::make_unique<SharedContent>(std::move(bytes));
}

absl::StatusOr<UniqueFd> JobFiles::Pin(const Path& path) const {
  if (!path.is_absolute() || path.native().find('\0') != std::string::npos) {
    return BadInput("the server_path ", Quoted(path.native()), " is not an absolute path");
  }
  // What is checked is the file that was opened, so a link that changes meanwhile cannot lead elsewhere.
  const Path direct = WithoutTurns(path);
  UniqueFd file(open(direct.c_str(), O_PATH | O_CLOEXEC));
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

absl::StatusOr<SharedBytes> JobFiles::ReadServerPath(const Path& path) const {
  ASSIGN_OR_RETURN(const UniqueFd file, Pin(path));
  return SharedBytes::Read(PathOf(file.get()));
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
