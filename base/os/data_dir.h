// The layout of a data directory, on which a CLI and its private server of any version must agree.
#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace orrery {

class DataDir {
 public:
  // `chosen` if it is not empty, else $ORRERY_DATA_DIR, $XDG_DATA_HOME/orrery or ~/.local/share/orrery.
  static absl::StatusOr<DataDir> Find(const std::string& chosen);

  // Makes the directory, and in it run(), which only this user may enter.
  absl::Status Create() const;

  const Path& root() const { return root_; }
  Path store() const { return root_ / "store"; }
  Path log() const { return root_ / "orreryd.log"; }
  Path token() const { return root_ / "token"; }
  Path retention() const { return root_ / "retention"; }
  Path run() const { return root_ / "run"; }
  Path socket() const { return run() / "orreryd.sock"; }

 private:
  explicit DataDir(Path root) : root_(std::move(root)) {}

  Path root_;
};

// A socket's address holds 107 bytes, and a data directory's path may be far longer. This reaches the socket
// through a descriptor of its folder instead. The path works within this process, while the object lives.
class ShortSocketPath {
 public:
  static absl::StatusOr<ShortSocketPath> To(const Path& socket);

  const std::string& path() const { return path_; }

 private:
  UniqueFd folder_;
  std::string path_;
};

// A private server writes this to the descriptor named by --ready-fd once it listens, or else its error.
inline constexpr std::string_view kServerIsReady = "ready\n";

// The file that completes a backup. It lists the others, as sha256sum(1) does.
inline constexpr const char* kBackupChecksums = "SHA256SUMS";

}  // namespace orrery
