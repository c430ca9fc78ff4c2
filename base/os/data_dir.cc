#include "base/os/data_dir.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/identity.h"
#include "base/status.h"

namespace orrery {

absl::StatusOr<DataDir> DataDir::Find(const std::string& chosen) {
  Path root = chosen.empty() ? Environment("ORRERY_DATA_DIR") : chosen;
  if (const Path shared = Environment("XDG_DATA_HOME"); root.empty() && shared.is_absolute()) root = shared / "orrery";
  if (const Path home = Environment("HOME"); root.empty() && !home.empty()) root = home / ".local/share/orrery";
  if (root.empty()) return BadInput("HOME is not set, so there is no default data directory; pass --data-dir");
  std::error_code error;
  Path absolute = std::filesystem::absolute(root, error);
  if (error) return BadInput(root.native(), ": ", error.message());
  return DataDir(std::move(absolute));
}

absl::Status DataDir::Create() const {
  struct stat info{};
  if (stat(run().c_str(), &info) == 0 && info.st_uid != geteuid()) {
    return absl::FailedPreconditionError(
        absl::StrCat(root_.native(), " is another user's data directory; choose your own with --data-dir"));
  }
  RETURN_IF_ERROR(MakeFolders(root_));
  // A folder that holds other things, or is a volume of another owner, keeps its mode. What we put in it is private.
  if (std::error_code unknown; std::filesystem::is_empty(root_, unknown)) chmod(root_.c_str(), S_IRWXU);
  return MakePrivateFolder(run());
}

absl::StatusOr<ShortSocketPath> ShortSocketPath::To(const Path& socket) {
  ShortSocketPath result;
  ASSIGN_OR_RETURN(result.folder_, OpenFile(socket.parent_path(), O_PATH | O_DIRECTORY));
  result.path_ = absl::StrCat("/proc/self/fd/", result.folder_.get(), "/", socket.filename().native());
  return result;
}

}  // namespace orrery
