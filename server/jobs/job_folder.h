// A job as a folder, which another process can run with no store:
//
//   request    the serialised JobRequest       result      the serialised JobResult, or
//   inputs/    its uploads, named by SHA-256   error       the serialised JobError
//                                              artifacts/
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "server/jobs/job_runner.h"
#include "server/jobs/progress_pipe.h"

namespace orrery::server {

// Calls the runner and returns the serialised result. An exception is an error, and so is an input that changed.
absl::StatusOr<std::string> RunHere(const JobRunner& runner, const v1::JobRequest& request, const JobContext& context);

struct ChildJob {
  std::vector<Path> allowed_roots;  // The child checks each server_path again.
  Path sweep_folder;                // If set, the request is a whole sweep, which keeps its rows there.
};

// Does the same in a copy of this program, which works in `folder`. If the child dies, that is the job's error.
absl::StatusOr<std::string> RunInChild(const Path& folder, const v1::JobRequest& request, const JobContext& context,
                                       const ChildJob& job, const Confinement& confinement);

// Writes the request, and those of its uploads that are not there yet.
absl::Status WriteJobFolder(const Path& folder, const v1::JobRequest& request, FileSource& files);

// The child's side: `--run-job FOLDER`. Reports progress to `progress_fd`, and dies when that loses its reader.
absl::Status RunJobFolder(const JobRunner& runner, const Path& folder, const ChildJob& job, int progress_fd);

}  // namespace orrery::server
