// The one way in which a job reaches another process, be that a child of the server, the GNN worker or a Slurm task.
// `PROGRAM --run-job FOLDER` works in a folder, with no store:
//
//   request    the serialised JobRequest       result      the serialised JobResult, or
//   inputs/    its uploads, named by SHA-256   error       the serialised JobError
//                                              artifacts/
//
// All else in the folder belongs to the kind of job.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "server/execution/job_kind.h"
#include "server/execution/progress_pipe.h"

namespace orrery::server {

inline constexpr const char* kRequestFile = "request";
inline constexpr const char* kResultFile = "result";
inline constexpr const char* kErrorFile = "error";
inline constexpr const char* kInputsFolder = "inputs";

// Writes the request, and those of its uploads that are not there yet.
absl::Status WriteJobFolder(const Path& folder, const v1::JobRequest& request, FileSource& files);

// Has the child that `start` gives run the folder's request, and returns the serialised result. If the child dies, that
// is the error.
absl::StatusOr<std::string> RunChild(const Path& folder, absl::FunctionRef<absl::StatusOr<StartedChild>()> start,
                                     const Confinement& confinement, const JobContext& context);

// The other side. It reports progress to `progress_fd`, if that is open, and dies when that loses its reader.
absl::Status RunJobFolder(const JobKinds& kinds, const Path& folder, const std::vector<Path>& allowed_roots,
                          int progress_fd);

// The serialised result. An exception is an error, and so is an input that changed.
absl::StatusOr<std::string> Computed(const Compute& compute, const v1::JobRequest& request, const JobContext& context);

}  // namespace orrery::server
