// The table of job kinds. Each file of server/jobs/ adds its row, and the queue and the executor know none by name.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "server/limits.h"

namespace orrery::v1 {
class JobRequest;
class JobResult;
}  // namespace orrery::v1

namespace orrery::server {

class Execution;

using Compute = std::function<absl::StatusOr<v1::JobResult>(const v1::JobRequest&, const JobContext&)>;

struct Demand {
  Bytes memory = 0;             // 0 if it is not known
  bool runs_elsewhere = false;  // and so needs none of this machine's
};

// Every member may be left out but one of `run` and `compute`.
struct JobKind {
  // What can be refused at once, so that a request need not wait in the queue to hear it.
  std::function<absl::Status(const v1::JobRequest&, const Limits&)> check;
  std::function<Demand(const v1::JobRequest&)> demand;

  // The server's side, which gives the serialised JobResult. By default, Execution::ComputeAndStore().
  std::function<absl::StatusOr<std::string>(const Execution&)> run;

  // The child's side. It has no store, and its working directory is the job's folder.
  Compute compute;

  // Such jobs have a lane of their own and a low priority, and must keep their work when they are stopped.
  bool in_background = false;
};

// By the name of the kind's field in JobRequest and JobResult.
using JobKinds = std::map<std::string, JobKind, std::less<>>;

absl::StatusOr<const JobKind*> KindIn(const JobKinds& kinds, const v1::JobRequest& request);

// Those that this program's JobKindRow constants have added.
JobKinds& LinkedKinds();

struct JobKindRow {
  JobKindRow(const char* name, JobKind (*make)()) noexcept { LinkedKinds().emplace(name, make()); }
};

}  // namespace orrery::server
