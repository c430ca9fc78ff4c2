#include "server/queue/job_queue.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire/messages.h"
#include "server/log.h"
#include "server/queue/job_states.h"

namespace orrery::server {
namespace {

using std::chrono::steady_clock;

constexpr auto kProgressInterval = std::chrono::milliseconds(50);
constexpr size_t kLongestStage = 200;
constexpr std::chrono::milliseconds kFirstBackoff{500};
constexpr std::chrono::milliseconds kLongestBackoff{60'000};
constexpr int kJobNiceness = 10;
constexpr int kBackgroundNiceness = 15;
// Changes wake a watcher at once. This only bounds how long the thread of one that has left lingers.
constexpr auto kWatcherCheckInterval = std::chrono::seconds(1);

absl::Status OutOfMemory(const Limits& limits) {
  return OverLimit("the job needs more memory than this server's limit of ",
                   FormatBytes(std::min(limits.job_memory, limits.memory)),
                   limits.job_memory <= limits.memory ? " (--max-job-memory)" : ", which is most of this machine's");
}

absl::Status OutOfTime(const Limits& limits) {
  return OverLimit("the job ran longer than this server's limit of ",
                   FormatNanos(static_cast<double>(limits.job_time.value_or(std::chrono::nanoseconds()).count())),
                   " (--max-job-time)");
}

}  // namespace

struct JobQueue::Entry {
  void Announce() {
    ++version;
    changed.notify_all();
  }

  storage::JobRecord record;

  // Of the present attempt.
  std::stop_source stop;
  steady_clock::time_point started;
  bool out_of_time = false;  // It was stopped for good.
  bool displaced = false;    // It was stopped to wait for memory.

  // After a shortage.
  std::optional<steady_clock::time_point> held_until;
  std::chrono::milliseconds backoff = kFirstBackoff;

  bool ending = false;      // Its final record is on the way to the disk, and nothing may replace that.
  bool unrecorded = false;  // It has ended without success, but the store refused the record.
  steady_clock::time_point last_progress;
  uint64_t version = 0;
  std::condition_variable changed;
};

JobQueue::JobQueue(storage::JobStore& store, JobExecutor& executor, Metrics& metrics, const Limits& limits)
    : store_(store), executor_(executor), metrics_(metrics), limits_(limits), schedule_(limits) {}

JobQueue::~JobQueue() { Close(); }

absl::Status JobQueue::Recover() {
  ASSIGN_OR_RETURN(std::vector<storage::JobRecord> unfinished, store_.Unfinished());
  for (storage::JobRecord& record : unfinished) RETURN_IF_ERROR(TakeUp(std::move(record)));
  return absl::OkStatus();
}

void JobQueue::StartWorkers() {
  for (int i = 0; i < schedule_.places(); ++i) workers_.emplace_back([this] { Work(); });
}

absl::Status JobQueue::TakeUp(storage::JobRecord record) {
  if (record.job().state() == v1::JOB_STATE_RUNNING) {
    Log(absl::StrCat("job ", record.job().id(), " was running when the last server died"));
    metrics_.JobRecovered();
    MarkQueued(*record.mutable_job());
  }
  if (record.cancel_requested()) {
    MarkEnded(record, absl::CancelledError(), store_.Now());
    RETURN_IF_ERROR(store_.DropOutputs(record.job().id()));
  }
  RETURN_IF_ERROR(store_.Update(record));
  if (!HasEnded(record.job())) Enqueue(std::move(record));
  return absl::OkStatus();
}

void JobQueue::Enqueue(storage::JobRecord record) {
  const auto entry = std::make_shared<Entry>();
  entry->record = std::move(record);
  live_[entry->record.job().id()] = entry;
  schedule_.Add({.id = entry->record.job().id(),
                 .in_background = executor_.InBackground(entry->record.job().kind()),
                 .runs_elsewhere = entry->record.runs_elsewhere(),
                 .reserved = static_cast<Bytes>(entry->record.memory_bytes())});
  PublishLoad();
  work_changed_.notify_one();
}

absl::StatusOr<v1::Job> JobQueue::Submit(NewJob job) {
  std::unique_lock lock(mutex_);
  if (closed_) return absl::UnavailableError("the server is stopping");
  ASSIGN_OR_RETURN(const std::optional<std::string> earlier, store_.FindByRequestId(job.request_id));
  if (earlier) return absl::AlreadyExistsError(absl::StrCat("job ", *earlier, " has this request_id"));
  if (std::cmp_greater_equal(schedule_.waiting(), limits_.queued_jobs)) {
    return OverLimit("the queue is full, with ", schedule_.waiting(), " jobs (--max-queued); submit this one later");
  }
  if (job.memory > limits_.job_memory) {
    return OverLimit("the job's budget is ", FormatBytes(job.memory), ", and this server allows a job ",
                     FormatBytes(limits_.job_memory), " (--max-job-memory); give a smaller `memory_bytes`");
  }
  storage::JobRecord record;
  record.set_memory_bytes(job.memory);
  record.set_runs_elsewhere(job.runs_elsewhere);
  record.set_request_id(job.request_id);
  v1::Job& accepted = *record.mutable_job();
  accepted.set_kind(job.kind);
  accepted.set_description(job.description);
  SetToNow(*accepted.mutable_create_time());
  MarkQueued(accepted);
  RETURN_IF_ERROR(store_.Create(record, std::move(job.request)));
  metrics_.JobSubmitted(job.kind);
  Enqueue(record);
  lock.unlock();
  // A worker starts meanwhile, so a short job is done by the time the disk is.
  RETURN_IF_ERROR(store_.Sync());
  return accepted;
}

absl::StatusOr<std::optional<v1::Job>> JobQueue::FindSubmitted(const std::string& request_id) {
  ASSIGN_OR_RETURN(const std::optional<std::string> id, store_.FindByRequestId(request_id));
  if (!id) return std::nullopt;
  RETURN_IF_ERROR(store_.Sync());
  return Get(*id);
}

absl::StatusOr<v1::Job> JobQueue::GetLocked(const std::string& id) const {
  if (const auto found = live_.find(id); found != live_.end()) return found->second->record.job();
  ASSIGN_OR_RETURN(const storage::JobRecord record, store_.Get(id));
  return record.job();
}

absl::StatusOr<v1::Job> JobQueue::Get(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  return GetLocked(id);
}

absl::StatusOr<std::vector<v1::Job>> JobQueue::List(const std::string& newest, size_t limit) const {
  const std::scoped_lock lock(mutex_);
  ASSIGN_OR_RETURN(const std::vector<storage::JobRecord> records, store_.List(newest, limit));
  std::vector<v1::Job> jobs;
  for (const storage::JobRecord& record : records) {
    const auto live = live_.find(record.job().id());
    jobs.push_back(live != live_.end() ? live->second->record.job() : record.job());
  }
  return jobs;
}

absl::StatusOr<v1::Job> JobQueue::Cancel(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto found = live_.find(id);
  if (found == live_.end() || found->second->ending) return GetLocked(id);
  const EntryPtr entry = found->second;
  entry->record.set_cancel_requested(true);
  if (schedule_.Withdraw(id)) {
    work_changed_.notify_one();
    End(lock, *entry, absl::CancelledError()).IgnoreError();
    PublishLoad();
    return entry->record.job();
  }
  entry->stop.request_stop();
  RETURN_IF_ERROR(store_.Update(entry->record));
  v1::Job job = entry->record.job();
  lock.unlock();
  RETURN_IF_ERROR(store_.Sync());
  return job;
}

absl::Status JobQueue::Delete(const std::string& id) {
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(const v1::Job job, GetLocked(id));
  if (!HasEnded(job)) {
    return absl::FailedPreconditionError(absl::StrCat("job ", id, " is still ", StateName(job), "; cancel it first"));
  }
  if (live_.contains(id)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the store has yet to record the end of job ", id, "; is its disk full?"));
  }
  lock.unlock();
  ASSIGN_OR_RETURN(const storage::JobRecord record, store_.Get(id));
  RETURN_IF_ERROR(store_.Delete(record));
  return store_.Sync();
}

absl::Status JobQueue::Watch(const std::string& id, const std::function<void(const v1::Job&)>& send,
                             const std::function<bool()>& watcher_left) const {
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(v1::Job job, GetLocked(id));
  const EntryPtr entry = live_.contains(id) ? live_.at(id) : nullptr;
  while (true) {
    const uint64_t seen = entry ? entry->version : 0;
    lock.unlock();
    send(job);
    if (!entry || HasEnded(job)) return absl::OkStatus();
    if (watcher_left()) return absl::CancelledError();
    lock.lock();
    while (!entry->changed.wait_for(lock, kWatcherCheckInterval, [&] { return closed_ || entry->version != seen; })) {
      if (watcher_left()) return absl::CancelledError();
    }
    job = entry->record.job();
    if (closed_ && !HasEnded(job)) {
      return absl::AbortedError(absl::StrCat("the server was stopped; job ", id, " resumes when it starts again"));
    }
  }
}

JobQueue::Load JobQueue::load() const {
  const std::scoped_lock lock(mutex_);
  return {schedule_.waiting(), schedule_.running()};
}

void JobQueue::Tend() {
  std::unique_lock lock(mutex_);
  store_failed_ = false;
  work_changed_.notify_one();  // A job may also fit now that another has shrunk.
  std::vector<std::string> recorded;
  for (const auto& [id, entry] : live_) {
    if (limits_.job_time && entry->record.job().state() == v1::JOB_STATE_RUNNING &&
        steady_clock::now() - entry->started > *limits_.job_time) {
      entry->out_of_time = true;
      entry->stop.request_stop();
    }
    if (entry->held_until && steady_clock::now() >= *entry->held_until) {
      entry->held_until.reset();
      schedule_.SetHeld(id, false);
    }
    if (entry->unrecorded && store_.Update(entry->record).ok()) recorded.push_back(id);
  }
  if (recorded.empty()) return;
  lock.unlock();
  for (const std::string& id : recorded) store_.DropOutputs(id).IgnoreError();
  if (!store_.Sync().ok()) return;
  lock.lock();
  for (const std::string& id : recorded) live_.erase(id);
}

void JobQueue::PublishLoad() { metrics_.SetLoad(schedule_.waiting(), schedule_.running(), schedule_.charged()); }

void JobQueue::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  for (const auto& [id, entry] : live_) {
    if (!entry->ending && entry->record.job().state() == v1::JOB_STATE_RUNNING) {
      // Written now, so that it holds even if the engine is slow to stop and the process leaves without it.
      MarkQueued(*entry->record.mutable_job());
      store_.Update(entry->record).IgnoreError();
      entry->stop.request_stop();
    }
    entry->Announce();
  }
  work_changed_.notify_all();
}

bool JobQueue::CloseIfIdle() {
  const std::scoped_lock lock(mutex_);
  if (schedule_.running() + schedule_.waiting() > 0) return false;
  closed_ = true;
  work_changed_.notify_all();
  return true;
}

JobQueue::EntryPtr JobQueue::TakeNext(std::unique_lock<std::mutex>& lock) {
  std::optional<std::string> id;
  work_changed_.wait(lock, [&] {
    if (closed_ || store_failed_) return closed_;
    id = schedule_.Start();
    if (!id) Displace(schedule_.MakeRoom());
    return id.has_value();
  });
  if (!id) return nullptr;
  if (schedule_.waiting() > 0) work_changed_.notify_one();
  return live_.at(*id);
}

// A full disk must not fail the whole queue, one job after another.
bool JobQueue::Start(Entry& entry) {
  storage::JobRecord record = entry.record;
  v1::Job& job = *record.mutable_job();
  job.set_state(v1::JOB_STATE_RUNNING);
  job.clear_stage();
  job.set_attempts(job.attempts() + 1);
  SetToNow(*job.mutable_start_time());
  store_failed_ = !store_.HasRoom() || !store_.Update(record).ok();
  if (store_failed_) {
    entry.record.mutable_job()->set_stage("waiting until the store can be written");
    schedule_.PutBack(job.id());
  } else {
    metrics_.JobStarted(SecondsBetween(job.create_time(), job.start_time()));
    entry.record = std::move(record);
    entry.stop = {};
    entry.started = steady_clock::now();
    entry.displaced = false;
  }
  PublishLoad();
  entry.Announce();
  return !store_failed_;
}

void JobQueue::Work() {
  std::unique_lock lock(mutex_);
  while (const EntryPtr entry = TakeNext(lock)) {
    if (!Start(*entry)) continue;
    const v1::Job& job = entry->record.job();
    const int niceness = executor_.InBackground(job.kind()) ? kBackgroundNiceness : kJobNiceness;
    const Attempt attempt = {
        .job_id = job.id(),
        .confinement = {.niceness = limits_.lower_priority ? niceness : 0,
                        .memory = std::min(limits_.job_memory, limits_.memory),
                        .past_memory = OutOfMemory(limits_),
                        .report_memory = [&](Bytes used) { ReportMemory(*entry, used); }},
        .stop = entry->stop.get_token(),
        .progress = [&](std::string_view stage, double fraction) { ReportProgress(*entry, stage, fraction); },
        .announce = [&](std::string_view plan) { ReportPlan(*entry, plan); }};
    lock.unlock();
    const absl::Status outcome = executor_.Run(attempt);
    // What it has written may be what fills the disk.
    if (IsShortage(outcome)) store_.DropOutputs(attempt.job_id).IgnoreError();
    lock.lock();
    Settle(lock, *entry, outcome);
    PublishLoad();
  }
}

void JobQueue::Settle(std::unique_lock<std::mutex>& lock, Entry& entry, const absl::Status& outcome) {
  const std::string id = entry.record.job().id();
  const bool may_go_on = !outcome.ok() && !entry.out_of_time && !entry.record.cancel_requested();
  if (may_go_on && entry.displaced) return Requeue(entry, "waiting for memory");
  if (may_go_on && IsShortage(outcome)) return Postpone(entry, outcome);
  if (outcome.ok() || !closed_) {
    const absl::Status unrecorded = End(lock, entry, !outcome.ok() && entry.out_of_time ? OutOfTime(limits_) : outcome);
    if (!unrecorded.ok()) return Postpone(entry, unrecorded);
  }
  schedule_.Finish(id);
}

void JobQueue::Requeue(Entry& entry, std::string_view stage) {
  v1::Job& job = *entry.record.mutable_job();
  MarkQueued(job);
  store_.Update(entry.record).IgnoreError();
  job.set_stage(Abridged(stage, kLongestStage));
  schedule_.PutBack(job.id());
  entry.Announce();
}

void JobQueue::Postpone(Entry& entry, const absl::Status& shortage) {
  const std::string& id = entry.record.job().id();
  Log(absl::StrCat("job ", id, " goes back to the queue: ", shortage.message()));
  Requeue(entry, absl::StrCat("waiting: ", shortage.message()));
  schedule_.SetHeld(id, true);
  entry.held_until = steady_clock::now() + entry.backoff;
  entry.backoff = std::min(2 * entry.backoff, kLongestBackoff);
}

void JobQueue::ReportMemory(Entry& entry, Bytes used) {
  const std::scoped_lock lock(mutex_);
  Displace(schedule_.Charge(entry.record.job().id(), used));
  PublishLoad();
}

void JobQueue::Displace(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    Log(absl::StrCat("job ", id, " goes back to the queue, since other jobs need its share of --memory"));
    metrics_.JobDisplaced();
    Entry& leaver = *live_.at(id);
    leaver.displaced = true;
    leaver.stop.request_stop();
  }
}

void JobQueue::ReportProgress(Entry& entry, std::string_view stage, double fraction) {
  const steady_clock::time_point now = steady_clock::now();
  const std::scoped_lock lock(mutex_);
  v1::Job& job = *entry.record.mutable_job();
  schedule_.Progressed(job.id());
  const bool new_stage = stage != job.stage();
  if (new_stage) job.set_stage(Abridged(stage, kLongestStage));
  job.set_fraction(fraction > 0 ? std::min(fraction, 1.0) : 0);
  if (!new_stage && now - entry.last_progress < kProgressInterval) return;
  entry.last_progress = now;
  entry.Announce();
}

void JobQueue::ReportPlan(Entry& entry, std::string_view plan) {
  const std::scoped_lock lock(mutex_);
  entry.record.mutable_job()->set_plan(ToValidUtf8(plan));
  entry.Announce();
}

// Nobody hears of a success until it is on disk. If a shortage prevents that, it is returned and the job has not ended.
absl::Status JobQueue::End(std::unique_lock<std::mutex>& lock, Entry& entry, const absl::Status& outcome) {
  entry.ending = true;
  storage::JobRecord record = entry.record;
  const v1::Job& job = record.job();
  lock.unlock();
  MarkEnded(record, outcome, store_.Now());
  absl::Status stored = outcome.ok() ? absl::OkStatus() : store_.DropOutputs(job.id());
  if (stored.ok()) stored = store_.Update(record);
  if (stored.ok()) stored = store_.Sync();
  if (outcome.ok() && IsShortage(stored) && !record.cancel_requested()) {
    lock.lock();
    entry.ending = false;
    return stored;
  }
  if (!stored.ok()) {
    Log(absl::StrCat("cannot record the end of job ", job.id(), ": ", stored.message()));
    if (outcome.ok()) MarkEnded(record, stored, store_.Now());
  }
  const double ran_s = job.attempts() > 0 ? SecondsBetween(job.start_time(), job.end_time()) : 0;
  metrics_.JobEnded(job.kind(), StateName(job), ran_s);
  Log(absl::StrCat("job ", job.id(), " (", job.kind(), ") ", StateName(job), " after ", FormatNanos(ran_s * 1e9)));
  lock.lock();
  entry.record = record;
  entry.Announce();
  entry.unrecorded = !stored.ok();
  if (stored.ok()) live_.erase(job.id());
  return absl::OkStatus();
}

}  // namespace orrery::server
