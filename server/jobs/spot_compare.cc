#include "engine/spot/spot.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kSpotCompareRow("spot_compare", [] { return EngineKind(spot::Compare); });

}  // namespace orrery::server
