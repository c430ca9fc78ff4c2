#include "engine/calibration/calibration.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kCalibrateNetworkRow("calibrate_network", [] { return EngineKind(calibration::CalibrateNetwork); });

}  // namespace orrery::server
