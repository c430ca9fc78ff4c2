#include "server/queue/job_states.h"

#include <chrono>

#include "base/wire/messages.h"

namespace orrery::server {

void SetToNow(google::protobuf::Timestamp& time) {
  const int64_t nanos = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  time.set_seconds(nanos / 1'000'000'000);
  time.set_nanos(static_cast<int32_t>(nanos % 1'000'000'000));
}

double SecondsBetween(const google::protobuf::Timestamp& from, const google::protobuf::Timestamp& to) {
  return static_cast<double>(to.seconds() - from.seconds()) + (to.nanos() - from.nanos()) * 1e-9;
}

void MarkQueued(v1::Job& job) {
  job.set_state(v1::JOB_STATE_QUEUED);
  job.clear_stage();
  job.clear_fraction();
}

void MarkEnded(storage::JobRecord& record, const absl::Status& outcome, int64_t store_clock_s) {
  v1::Job& job = *record.mutable_job();
  job.clear_stage();
  job.clear_fraction();
  SetToNow(*job.mutable_end_time());
  record.set_end_clock_s(store_clock_s);
  if (outcome.ok()) {
    job.set_state(v1::JOB_STATE_SUCCEEDED);
  } else if (record.cancel_requested()) {
    job.set_state(v1::JOB_STATE_CANCELLED);
  } else {
    job.set_state(v1::JOB_STATE_FAILED);
    *job.mutable_error() = ToJobError(outcome);
  }
}

}  // namespace orrery::server
