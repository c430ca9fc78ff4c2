// How a job's record changes with its state.
#pragma once

#include "absl/status/status.h"
#include "storage/job_store.h"

namespace orrery::server {

void MarkQueued(v1::Job& job);

// A job that was asked to stop is cancelled, unless it succeeded all the same.
void MarkEnded(storage::JobRecord& record, const absl::Status& outcome, int64_t store_clock_s);

void SetToNow(google::protobuf::Timestamp& time);
double SecondsBetween(const google::protobuf::Timestamp& from, const google::protobuf::Timestamp& to);

}  // namespace orrery::server
