// Takes jobs from accepted to ended, in the order of a Schedule and within Limits, and keeps the store in step.
//
// A job that ran when a server died or stopped goes back to the queue. So does one that meets a Shortage(), which is
// tried again at growing intervals.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "server/execution/job_executor.h"
#include "server/metrics.h"
#include "server/queue/schedule.h"
#include "storage/job_store.h"

namespace orrery::server {

// Thread-safe.
class JobQueue {
 public:
  struct NewJob {
    std::string kind;
    std::string description;
    std::string request_id;
    std::string request;  // A serialised JobRequest.
    Bytes memory = 0;     // What it will use, if that is known.
    bool runs_elsewhere = false;
  };

  struct Load {
    int queued = 0;
    int running = 0;
  };

  JobQueue(storage::JobStore& store, JobExecutor& executor, Metrics& metrics, const Limits& limits);

  // Closes the queue and waits for the engines to stop.
  ~JobQueue();

  // Queues the store's unfinished jobs. Call it once, before all else.
  absl::Status Recover();
  void StartWorkers();

  // Returns once the job is on disk. A request_id that is in use is kAlreadyExists.
  absl::StatusOr<v1::Job> Submit(NewJob job);

  // The job that was submitted under this id, once it is on disk.
  absl::StatusOr<std::optional<v1::Job>> FindSubmitted(const std::string& request_id);

  absl::StatusOr<v1::Job> Get(const std::string& id) const;
  absl::StatusOr<std::vector<v1::Job>> List(const std::string& newest, size_t limit) const;
  absl::StatusOr<v1::Job> Cancel(const std::string& id);
  absl::Status Delete(const std::string& id);

  // Calls `send` with the job's state now and after each change, until the job has ended or the watcher has left.
  // Returns kAborted if the queue closes first.
  absl::Status Watch(const std::string& id, const std::function<void(const v1::Job&)>& send,
                     const std::function<bool()>& watcher_left) const;

  Load load() const;

  // Call it about twice a second. It stops jobs that are out of time, and tries again what had to wait.
  void Tend();

  // Accepts and starts no more jobs, and stops the running ones so that they resume at the next start.
  void Close();

  // Closes the queue, in one step with the check, unless a job is queued or running.
  bool CloseIfIdle();

 private:
  struct Entry;
  using EntryPtr = std::shared_ptr<Entry>;

  absl::Status TakeUp(storage::JobRecord record);
  void Enqueue(storage::JobRecord record);
  void Work();
  bool Start(Entry& entry);
  EntryPtr TakeNext(std::unique_lock<std::mutex>& lock);
  void ReportProgress(Entry& entry, std::string_view stage, double fraction);
  void ReportPlan(Entry& entry, std::string_view plan);
  void ReportMemory(Entry& entry, Bytes used);
  void Displace(const std::vector<std::string>& ids);
  void Settle(std::unique_lock<std::mutex>& lock, Entry& entry, const absl::Status& outcome);
  void Requeue(Entry& entry, std::string_view stage);
  void Postpone(Entry& entry, const absl::Status& shortage);
  absl::Status End(std::unique_lock<std::mutex>& lock, Entry& entry, const absl::Status& outcome);
  absl::StatusOr<v1::Job> GetLocked(const std::string& id) const;
  void PublishLoad();

  storage::JobStore& store_;
  JobExecutor& executor_;
  Metrics& metrics_;
  const Limits limits_;

  // Guards all below and every Entry. Never held while the disk is flushed.
  mutable std::mutex mutex_;
  std::condition_variable work_changed_;
  std::map<std::string, EntryPtr> live_;  // Jobs whose stored record may be behind.
  Schedule schedule_;
  bool store_failed_ = false;  // No job starts until the next Tend().
  bool closed_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace orrery::server
