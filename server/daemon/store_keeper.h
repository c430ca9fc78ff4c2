// The upkeep of a store, on a thread of its own: saves its clock, measures it, and deletes what is past the retention.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/status/statusor.h"
#include "base/os/data_dir.h"
#include "server/metrics.h"
#include "storage/store.h"

namespace orrery::server {

// A retention of zero keeps everything.
absl::StatusOr<std::chrono::seconds> ReadRetention(const DataDir& dir);
absl::Status WriteRetention(const DataDir& dir, std::chrono::seconds retention);

// Thread-safe.
class StoreKeeper {
 public:
  StoreKeeper(storage::Store& store, Metrics& metrics, std::chrono::seconds retention);

  std::chrono::seconds retention() const;
  void SetRetention(std::chrono::seconds retention);

  // Of jobs and uploads, at most a minute ago. It waits a moment for a measurement that is under way, and else is 0.
  uint64_t size() const;
  void MeasureAgain();

 private:
  void Keep(const std::stop_token& stop);
  void Expire(std::chrono::seconds retention, const std::stop_token& stop);

  storage::Store& store_;
  Metrics& metrics_;

  mutable std::mutex mutex_;  // Guards the next four.
  mutable std::condition_variable_any changed_;
  std::chrono::seconds retention_;
  std::chrono::steady_clock::time_point next_expiry_;
  std::optional<uint64_t> size_;
  bool woken_ = false;

  std::jthread thread_;
};

}  // namespace orrery::server
