#include "engine/planning/planning.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kPlanRow("plan", [] { return EngineKind(planning::Plan); });

}  // namespace orrery::server
