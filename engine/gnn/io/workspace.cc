#include "engine/gnn/io/workspace.h"

#include <sys/statvfs.h>

#include <limits>

#include "base/status.h"
#include "engine/gnn/io/array.h"

namespace orrery::gnn {

DiskSpace DiskSpaceAt(const Path& folder) {
  constexpr Bytes kUnknown = std::numeric_limits<Bytes>::max();
  struct statvfs disk = {};
  // Some network file systems report no size at all. A write that fails is still a clear error.
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return {kUnknown, kUnknown};
  return {static_cast<Bytes>(disk.f_bavail * disk.f_frsize), static_cast<Bytes>(disk.f_blocks * disk.f_frsize)};
}

absl::Status Workspace::RequireMemory(Bytes minimum, std::string_view job) const {
  if (memory >= minimum) return absl::OkStatus();
  return BadInput("a memory budget of ", FormatBytes(memory), " is too small to ", job,
                  "; the minimum is `memory_bytes` ", CeilDiv(minimum, kMiB), "MiB");
}

absl::Status Workspace::RequireDisk(Bytes bytes, std::string_view job) const {
  const DiskSpace disk = disk_space(folder);
  if (bytes <= disk.free) return absl::OkStatus();
  const std::string text = absl::StrCat("too little disk space to ", job, ": it needs ", FormatBytes(bytes),
                                        ", and the data directory has ", FormatBytes(disk.free), " free");
  if (bytes <= disk.size) return Shortage(text);
  return absl::FailedPreconditionError(absl::StrCat(text, " on a disk of ", FormatBytes(disk.size)));
}

}  // namespace orrery::gnn
