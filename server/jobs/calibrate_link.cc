#include "engine/simulate/simulate.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kCalibrateLinkRow("calibrate_link", [] { return EngineKind(simulate::CalibrateLink); });

}  // namespace orrery::server
