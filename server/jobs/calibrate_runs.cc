#include "engine/calibration/calibration.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kCalibrateRunsRow("calibrate_runs", [] { return EngineKind(calibration::CalibrateRuns); });

}  // namespace orrery::server
