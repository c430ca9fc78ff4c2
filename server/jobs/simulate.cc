#include "engine/simulate/simulate.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kSimulateRow("simulate", [] { return EngineKind(simulate::Simulate); });

}  // namespace orrery::server
