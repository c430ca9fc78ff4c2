#include "engine/planning/planning.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kReportRow("report", [] { return EngineKind(planning::Report); });

}  // namespace orrery::server
