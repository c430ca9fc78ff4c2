#include "engine/spot/spot.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kSpotFitRow("spot_fit", [] { return EngineKind(spot::Fit); });

}  // namespace orrery::server
