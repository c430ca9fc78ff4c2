// The row of a job that is one call of an engine's front door.
#pragma once

#include "base/status.h"
#include "orrery/v1/jobs.pb.h"
#include "server/execution/job_kind.h"

namespace orrery::server {

// Refuses a simulation, a fabric or a spot scenario that is past a limit by its numbers alone.
absl::Status CheckSizes(const v1::JobRequest& request, const Limits& limits);

const google::protobuf::Message& BodyOf(const v1::JobRequest& request);

// The field of `result` that answers `request`.
google::protobuf::Message& AnswerIn(v1::JobResult& result, const v1::JobRequest& request);

template <typename Request, typename Result>
JobKind EngineKind(absl::StatusOr<Result> (*engine)(const Request&, const JobContext&)) {
  return {
      .check = CheckSizes,
      .compute = [engine](const v1::JobRequest& request, const JobContext& context) -> absl::StatusOr<v1::JobResult> {
        using google::protobuf::DynamicCastMessage;
        v1::JobResult result;
        ASSIGN_OR_RETURN(DynamicCastMessage<Result>(AnswerIn(result, request)),
                         engine(DynamicCastMessage<Request>(BodyOf(request)), context));
        return result;
      }};
}

}  // namespace orrery::server
