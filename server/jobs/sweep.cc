#include "server/sweep/sweep.h"
#include "engine/planning/planning.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kSweepRow("sweep", [] { return SweepKind(EngineKind(planning::Sweep).compute); });

}  // namespace orrery::server
