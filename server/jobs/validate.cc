#include "engine/calibration/calibration.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kValidateRow("validate", [] { return EngineKind(calibration::Validate); });

}  // namespace orrery::server
