#include "engine/spot/spot.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kSpotRow("spot", [] { return EngineKind(spot::Simulate); });

}  // namespace orrery::server
