#include "server/jobs/engine_kind.h"

#include "base/wire/messages.h"
#include "engine/simulate/simulate.h"
#include "engine/simulate/topology.h"
#include "engine/spot/spot.h"

namespace orrery::server {

absl::Status CheckSizes(const v1::JobRequest& request, const Limits&) {
  absl::Status status;
  for (const auto* run : PartsOf<v1::SimulateRequest>(request)) status.Update(simulate::CheckSize(*run));
  for (const auto* fabric : PartsOf<v1::FabricSource>(request)) status.Update(simulate::CheckSize(*fabric));
  for (const auto* scenario : PartsOf<v1::SpotRequest>(request)) status.Update(spot::CheckSize(*scenario));
  return status;
}

const google::protobuf::Message& BodyOf(const v1::JobRequest& request) {
  return v1::JobRequest::GetReflection()->GetMessage(request,
                                                     v1::JobRequest::descriptor()->FindFieldByName(KindOf(request)));
}

google::protobuf::Message& AnswerIn(v1::JobResult& result, const v1::JobRequest& request) {
  return *v1::JobResult::GetReflection()->MutableMessage(&result,
                                                         v1::JobResult::descriptor()->FindFieldByName(KindOf(request)));
}

}  // namespace orrery::server
