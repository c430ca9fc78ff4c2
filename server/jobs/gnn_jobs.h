// Runs a job on a graph in a worker process, and publishes what it makes.
//
// The job's work folder outlasts the worker and the server, so an inference carries on from its last finished layer,
// with the graph and the model that it started with.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "server/jobs/embedding_sets.h"
#include "server/jobs/job_files.h"
#include "storage/store.h"

namespace orrery::v1 {
class JobRequest;
}

namespace orrery::server {

struct Attempt;

// A job fails once this many workers have died under one server.
inline constexpr int kMostWorkerDeaths = 3;

bool IsGnnJob(const v1::JobRequest& request);

// The memory that the worker will keep within; 0 for another kind of job.
Bytes GnnBudget(const v1::JobRequest& request);

// What can be refused before a request becomes a job.
absl::Status CheckGnnJob(const v1::JobRequest& request);

// Returns the serialised JobResult. Running a job again after it has published gives its result and changes nothing.
absl::StatusOr<std::string> RunGnnJob(storage::Store& store, const JobFiles& files, EmbeddingSets& sets,
                                      const v1::JobRequest& request, const Attempt& attempt);

}  // namespace orrery::server
