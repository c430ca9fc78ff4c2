// Byte strings of any size under a database key. Small ones live in the database, where thousands share one flush
// of its log. Large ones are files, which can be mapped, and which give their space back as soon as they are deleted.
#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "base/units.h"
#include "storage/clock.h"
#include "storage/database.h"

namespace orrery::storage {

// Left to the database, so that jobs can still end, and be deleted, when their data has filled the disk.
inline constexpr Bytes kDiskReserve = 64 * kMiB;

// Thread-safe.
class ContentStore {
 public:
  // Collects one byte string. Dropped without Commit(), it leaves nothing behind. Not thread-safe.
  class Writer {
   public:
    explicit Writer(ContentStore& store) : store_(store) {}
    Writer(const Writer&) = delete;
    ~Writer();

    absl::Status Append(std::string_view bytes);

    // `file` is where large content goes, relative to the store's folder. Call it once.
    absl::Status Commit(const std::string& key, const Path& file);

   private:
    ContentStore& store_;
    uint64_t size_ = 0;
    std::string buffer_;
    Path spill_path_;
    UniqueFd spill_;
  };

  ContentStore(Database& database, const StoreClock& clock, Path root)
      : database_(database), clock_(clock), root_(std::move(root)) {}

  absl::StatusOr<std::optional<SharedBytes>> Read(std::string_view key) const;

  // A name that nothing else uses, in a folder that is emptied whenever the store opens.
  Path NewScratchPath() { return scratch_folder() / std::to_string(++scratch_names_); }

  // Takes a file or a folder away at once, and frees its space in the background, which can take seconds a gigabyte.
  void Discard(const Path& path);

  // The same, but the space is free when it returns.
  void Remove(const Path& path);

  // Moves a folder that the database knows nothing of into lost+found/, for a person to look at.
  absl::Status SetAside(const Path& path);

  // While the lock is held, Discard() and Remove() wait.
  std::unique_lock<std::shared_mutex> HoldFiles() { return std::unique_lock(discarding_); }

  Bytes FreeBytes() const;

  // Refuses new data that would eat into kDiskReserve.
  absl::Status CheckRoom(uint64_t bytes) const;

  // Waits until the space of all that was discarded is free.
  void AwaitDiscards();

  const StoreClock& clock() const { return clock_; }
  const Path& root() const { return root_; }
  // Random, since a job's process can outlive a killed server for a moment, and must not write into another job's path.
  static uint64_t FirstScratchName();

  Path scratch_folder() const { return root_ / "scratch"; }

 private:
  Database& database_;
  const StoreClock& clock_;
  const Path root_;
  std::atomic<uint64_t> scratch_names_ = FirstScratchName();
  std::shared_mutex discarding_;
  std::mutex mutex_;
  std::vector<std::shared_future<void>> discards_;
};

}  // namespace orrery::storage
