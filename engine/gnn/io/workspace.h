// What a graph job may use: a folder, a memory budget and some threads.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/os/file.h"
#include "base/units.h"

namespace orrery::gnn {

inline constexpr Bytes kDefaultBudget = kGiB;

// The part of every budget that is not planned: the libraries' code and tables, thread stacks and stream buffers.
inline constexpr Bytes kProcessBytes = 100 * kMiB;

// A user's file.
struct Input {
  std::string name;  // For messages.
  Path path;
};

struct DiskSpace {
  Bytes free = 0;  // What an unprivileged user can still write.
  Bytes size = 0;
};

// Of the file system that holds `folder`.
DiskSpace DiskSpaceAt(const Path& folder);

struct Workspace {
  // Each refuses a job that needs more than there is, and says how much it needs. A lack of disk is a Shortage(),
  // unless the whole disk is too small.
  absl::Status RequireMemory(Bytes minimum, std::string_view job) const;
  absl::Status RequireDisk(Bytes bytes, std::string_view job) const;

  Path folder;  // Whoever made it removes it, with all that a failed job has left there.
  Bytes memory = kDefaultBudget;
  int threads = 1;
  std::function<void(std::string_view stage, double fraction)> progress = [](std::string_view, double) {};
  std::function<void(std::string_view plan)> announce = [](std::string_view) {};
  std::function<DiskSpace(const Path&)> disk_space = DiskSpaceAt;

  std::atomic<Bytes> read_bytes = 0;
  std::atomic<Bytes> written_bytes = 0;
};

}  // namespace orrery::gnn
