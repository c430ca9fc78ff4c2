#include "engine/simulate/simulate.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kCalibrateStepRow("calibrate_step", [] { return EngineKind(simulate::CalibrateStep); });

}  // namespace orrery::server
