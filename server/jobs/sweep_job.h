// Runs each point of a sweep as a job of its own, and returns the serialised JobResult. Rows are kept in `folder` as
// they come, and those that are there already are not run again. A sweep whose points all fail is an error.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "server/jobs/job_runner.h"

namespace orrery::v1 {
class SweepRequest;
}

namespace orrery::server {

absl::Status CheckSweep(const v1::SweepRequest& sweep);

// On this process's threads, or on Slurm, whose tasks check each server_path against `allowed_roots` again.
absl::StatusOr<std::string> RunSweepJob(const JobRunner& runner, const v1::JobRequest& request, const Path& folder,
                                        const std::vector<Path>& allowed_roots, const JobContext& context);

// Runs a request in a child process: a whole sweep if `sweep_folder` is set.
using ChildRunner = absl::FunctionRef<absl::StatusOr<std::string>(const v1::JobRequest& request,
                                                                  const Path& sweep_folder, const JobContext& context)>;

// All points share a child, since a process costs more than most points do. If that dies or outgrows its memory, the
// points that it had begun run in a child each, and then the rest go on together. So a bad point costs only its row.
absl::StatusOr<std::string> RunSweepApart(ChildRunner run_in_child, const v1::JobRequest& request, const Path& folder,
                                          const JobContext& context);

}  // namespace orrery::server
