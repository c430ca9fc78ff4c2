#include "server/daemon/store_keeper.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "server/log.h"
#include "server/queue/retention.h"
#include "storage/durable_file.h"

namespace orrery::server {

absl::StatusOr<std::chrono::seconds> ReadRetention(const DataDir& dir) {
  ASSIGN_OR_RETURN(const bool present, IsPresent(dir.retention()));
  if (!present) return std::chrono::seconds(0);
  ASSIGN_OR_RETURN(const SharedBytes text, SharedBytes::Read(dir.retention()));
  uint32_t seconds = 0;
  if (absl::SimpleAtoi(text.view(), &seconds)) return std::chrono::seconds(seconds);
  return BadInput(dir.retention().native(), " holds no number of seconds; delete it, and use `orrery admin retention`");
}

absl::Status WriteRetention(const DataDir& dir, std::chrono::seconds retention) {
  return storage::WriteDurably(dir.retention(), absl::StrCat(retention.count(), "\n"));
}

StoreKeeper::StoreKeeper(storage::Store& store, Metrics& metrics, std::chrono::seconds retention)
    : store_(store),
      metrics_(metrics),
      retention_(retention),
      thread_([this](const std::stop_token& stop) { Keep(stop); }) {}

std::chrono::seconds StoreKeeper::retention() const {
  const std::scoped_lock lock(mutex_);
  return retention_;
}

void StoreKeeper::SetRetention(std::chrono::seconds retention) {
  const std::scoped_lock lock(mutex_);
  retention_ = retention;
  next_expiry_ = {};
  woken_ = true;
  changed_.notify_all();
}

uint64_t StoreKeeper::size() const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(50), [&] { return size_.has_value(); });
  return size_.value_or(0);
}

void StoreKeeper::MeasureAgain() {
  const std::scoped_lock lock(mutex_);
  size_.reset();
  woken_ = true;
  changed_.notify_all();
}

void StoreKeeper::Keep(const std::stop_token& stop) {
  using std::chrono::milliseconds;
  constexpr milliseconds kLongestRound = std::chrono::minutes(1);
  constexpr milliseconds kLongestBetweenExpiries = std::chrono::hours(1);
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    woken_ = false;
    const std::chrono::seconds retention = retention_;
    const bool expires = retention.count() > 0;
    const milliseconds between_expiries = std::min(milliseconds(retention) / 4, kLongestBetweenExpiries);
    const bool due = expires && std::chrono::steady_clock::now() >= next_expiry_;
    if (due) next_expiry_ = std::chrono::steady_clock::now() + between_expiries;
    lock.unlock();
    if (due) Expire(retention, stop);
    const absl::StatusOr<uint64_t> size = store_.SizeOfJobs();
    lock.lock();
    if (!woken_) size_ = size.value_or(size_.value_or(0));
    changed_.notify_all();
    changed_.wait_for(lock, stop, expires ? std::min(between_expiries, kLongestRound) : kLongestRound,
                      [&] { return woken_; });
    store_.clock().Save().IgnoreError();  // It only falls behind.
  }
}

void StoreKeeper::Expire(std::chrono::seconds retention, const std::stop_token& stop) {
  const int64_t cutoff_s = store_.clock().Now() - retention.count();
  const absl::StatusOr<Collected> collected = Collect(store_, {cutoff_s, cutoff_s}, stop);
  if (!collected.ok()) {
    Log(absl::StrCat("cannot delete what is past the retention: ", collected.status().message()));
  } else if (collected->jobs + collected->uploads > 0) {
    metrics_.Expired(collected->jobs, collected->uploads);
    Log(absl::StrCat("deleted what was past the retention: jobs ", collected->jobs, ", uploads ", collected->uploads));
  }
}

}  // namespace orrery::server
