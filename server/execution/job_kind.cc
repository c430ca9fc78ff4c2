#include "server/execution/job_kind.h"

#include "absl/base/no_destructor.h"
#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::server {

absl::StatusOr<const JobKind*> KindIn(const JobKinds& kinds, const v1::JobRequest& request) {
  const auto row = kinds.find(KindOf(request));
  if (row == kinds.end()) return absl::UnimplementedError("this server does not know that kind of job");
  return &row->second;
}

JobKinds& LinkedKinds() {
  static absl::NoDestructor<JobKinds> kinds;
  return *kinds;
}

}  // namespace orrery::server
